"""A service through the command line."""

import os
import zipfile

import pytest

from models import EXAMPLES, gaps

pytestmark = pytest.mark.wheels
SIDES = ("1.20.1", "1.21.0", "--python=3.10")


def test_the_example_is_slower_and_its_session_says_why(product):
    request = ("--request", "http://localhost:{port}/", "--threads=1", "--device=cpu", "--min-effect=15")
    result = product.json("compare", *SIDES, *request, "--", "python", EXAMPLES / "serve.py", status=1)
    assert gaps(result) == [("1.20.1", "1.21.0")]
    assert result["comparisons"][0]["rows"][0]["name"] == "time per request"
    assert "LRN" in result["findings"][0]["text"]
    assert {each["name"]: each["status"] for each in result["check_results"]}["outputs"] == "passed"


def test_a_changed_response_is_found_among_ids_and_is_not_shared(product, server):
    product.write("secret-name.json", '{"a": "secret-body"}')
    request = (
        "--request=localhost:{port}/secret-path",
        "--request-body=secret-name.json",
        "--request-header=K: secret",
    )
    result = product.json("compare", *SIDES, "--metric=output", *request, "--", *server("changing"), status=1)
    (finding,) = (each for each in result["findings"] if each["kind"] == "output-changed")
    assert finding["text"] == "The responses differ: 'secret-key' was 'secret' and is 'other-secret'."
    product("bundle", "bundle.zip")
    with zipfile.ZipFile(product.folder / "bundle.zip") as bundle:
        assert b"The responses differ." in bundle.read("report.html")
        assert not [name for name in bundle.namelist() if b"secret" in bundle.read(name)]


def test_a_server_that_answers_from_a_cache_earns_no_pass(product, server):
    done = product("compare", *SIDES, "--request=localhost:{port}", "--", *server("caching"), status=2)
    assert "without running a model" in done.stderr


def test_a_server_is_recorded(product, server, runtime_of):
    path = {"PATH": os.pathsep.join([str(runtime_of("1.21.0").python.parent), os.defpath])}
    recorded = product.json("record", "--out=out", "--request=localhost:{port}", "--", *server(), **path)
    assert [stage["name"] for stage in recorded["stages"]] == ["neg"]
