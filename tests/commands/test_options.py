from pathlib import Path

import click
import pytest

from ort_bisect.cli.app import app
from ort_bisect.options import Options


def parse(*options):
    return app.commands["run"].make_context("run", ["a", "b", *options]).params


def test_a_value_may_start_with_a_dash():
    given = parse("--build-flag", "--use_cache", "--range", "-1:1")
    assert (given["build_flags"], given["ranges"]) == (("--use_cache",), {"": (-1, 1)})


@pytest.mark.parametrize("options", [["--python"], ["--device", "tpu"]])
def test_a_missing_value_or_an_unknown_choice_is_refused(options):
    with pytest.raises(click.UsageError) as refused:
        parse(*options)
    assert options[0] in refused.value.format_message()


def test_in_python_a_text_may_stand_for_a_path_and_one_value_for_a_list():
    loose = Options(
        workload="m.onnx", db="a.db", patches=["a.patch"], repo=Path("ort"), wheels=Path("w"), fail_on="all"
    )
    assert (loose.workload, loose.db, loose.patches) == (Path("m.onnx"), Path("a.db"), [Path("a.patch")])
    assert (loose.repo, loose.wheels, loose.fail_on) == ("ort", ["w"], ["all"])
