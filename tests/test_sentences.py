"""Sentences as kinds with fields: how they are worded, and that every kind in the source can be shared."""

import ast
import copy
import json
import pickle
import re
from pathlib import Path

import pytest

from ort_bisect.share.redaction import Redactor
from ort_common.sentences import (
    NOTHING,
    Template,
    joined,
    listed,
    named,
    node_name,
    option_value,
    private,
    public,
    quoted,
    reason,
    say,
)
from ort_profiles.records import Result
from ort_profiles.result_json import result_as_json, result_from_json

ROOT = Path(__file__).parent.parent
PLACEHOLDER = re.compile(r"\{(\w+)(:[^{}]*)?\}")


def calls_of(*functions):
    packages = ROOT.glob("*/ort_*/")
    for path in sorted(path for package in packages for path in package.rglob("*.py") if path.name != "sentences.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in functions:
                yield f"{path.relative_to(ROOT)}:{node.lineno}", node


@pytest.fixture(scope="module")
def kinds():
    return list(calls_of("say", "Template"))


def test_every_template_and_separator_is_a_literal(kinds):
    """They are shared as they stand, and mypy cannot tell a literal from any other string."""
    texts = [(place, call.args[0]) for place, call in kinds]
    texts += [(place, text) for place, call in calls_of("joined") for text in (*call.args[1:], *call.keywords)]
    assert len(kinds) > 200
    assert [place for place, text in texts if not isinstance(getattr(text, "value", None), str)] == []


def test_every_sentence_is_given_the_fields_of_its_template(kinds):
    for place, call in kinds:
        if call.func.id == "say":
            wanted = {name for name, _ in PLACEHOLDER.findall(call.args[0].value)}
            assert {keyword.arg for keyword in call.keywords} == wanted, place


def test_every_kind_is_worded_from_its_shared_fields_and_keeps_no_private_one(kinds):
    for place, call in kinds:
        template = call.args[0].value
        fields = {name: 0.5 if spec else private("password") for name, spec in PLACEHOLDER.findall(template)}
        stored = json.dumps(result_as_json(Result("none", Redactor().sentence(Template(template)(**fields)))))
        assert "password" not in stored, place
        expected = PLACEHOLDER.sub(lambda field: format(0.5, field[2][1:]) if field[2] else "(hidden)", template)
        assert result_from_json(json.loads(stored) | {"summary": ""}).summary == expected, place


@pytest.mark.parametrize(
    ("field", "shared", "with_names_hidden"),
    [
        (public("1.5 ms"), "1.5 ms", "1.5 ms"),
        (named("password_stage"), "redacted1_stage", "redacted1_stage"),
        (node_name("/tank/acme/Conv_3"), "redacted1/Conv_3", "(hidden)"),
        (node_name("profiled"), "profiled", "node_1"),
        (quoted("Read /srv/acme/a.txt with password"), *["Read (hidden) with redacted1"] * 2),
        (option_value("use_tf32", 0), "0", "0"),
        (option_value("pin", 7), "(hidden)", "(hidden)"),
        (private("the model", instead="it"), "it", "it"),
        (reason(OSError("no such customer")), "(hidden)", "(hidden)"),
        (reason(OSError(say("it said {words}", words=private("no")))), "it said (hidden)", "it said (hidden)"),
        ("not declared", "(hidden)", "(hidden)"),
    ],
)
def test_a_field_is_shared_as_it_was_declared(field, shared, with_names_hidden):
    for hide_names, expected in ((False, shared), (True, with_names_hidden)):
        redactor = Redactor(["password"], hide_names=hide_names)
        redactor.number("profiled")
        assert redactor.sentence(say("[{field}]", field=field)) == f"[{expected}]"


def test_sentences_nest_and_join():
    names = listed(map(named, ["a" * 200, "b", "c"]), 2)
    sentence = joined([say("{share:.0%} of {names}, {share}.", share=0.25, names=names), NOTHING, say("So.")])
    assert sentence == f"25% of {'a' * 120}…, b and 1 more, 0.25. So."
    assert say("It said: {error}.", error=private("No.")) == "It said: No."
    assert copy.deepcopy(sentence).source == pickle.loads(pickle.dumps(sentence)).source == sentence.source


def test_a_field_is_never_read_as_a_template():
    assert say("{one} {other}", one=named("{other.__class__}{other}"), other=1) == "{other.__class__}{other} 1"
