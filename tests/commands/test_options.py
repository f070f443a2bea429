import click
import pytest

from ort_bisect.cli.app import app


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
