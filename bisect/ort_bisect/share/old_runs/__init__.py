"""Reads runs that were stored before sentences had fields, and so hold only English.

This is frozen: it knows the wording of those releases, and `words.txt` lists their words. No new run comes here.
"""

import re
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Any

from ort_bisect.share.allowed import read_plans
from ort_bisect.share.known_words import WORD, is_among, is_known, words_in
from ort_bisect.share.redaction import Redactor, any_of
from ort_common.sentences import HIDDEN, Privacy, Sentence, joined, named, node_name, option_value, quoted, say
from ort_profiles.records import Finding, Result, Run, RunSetup
from ort_profiles.text import map_strings

# What another program said follows a colon, or stands in brackets or quotes.
_QUOTATION = re.compile(r"""(?<=: )|(?<= )(?:\((?![^)]*\))|'(?![^']*')|"(?![^"]*"))|$""")
_TYPED_COMMAND = re.compile(r"run `ort-bisect .*? (--metric [\w-]+)(?: -- .*)?`", re.DOTALL)
_PRINTED_OUTPUTS = ("printed text", "printed numbers")
_NODE_FIGURES = ("node", "tensor", "fused_nodes", "fused_tensors")
_FIRST_TO_DIFFER = " The first result that differs"


def is_old(result: Result) -> bool:
    return result.summary.privacy is Privacy.OLD_TEXT


def with_declared_fields(run: Run, result: Result, safe_setup: RunSetup, redactor: Redactor) -> Result:
    """The result of `run`, as a new run would hold it. What its English may quote is left out already."""
    reader = _OldEnglish(run, result, safe_setup, redactor)
    return replace(
        result,
        findings=[reader.finding(finding) for finding in result.findings],
        summary=reader.note(result.summary),
        notes=[reader.note(note) for note in result.notes],
        steps=[replace(step, note=reader.text(step.note)) for step in result.steps],
        remedies=[replace(remedy, text=reader.text(remedy.text)) for remedy in result.remedies],
    )


class _OldEnglish:
    def __init__(self, run: Run, result: Result, safe_setup: RunSetup, redactor: Redactor) -> None:
        self._redactor = redactor
        errors = [sample.error for sample in run.samples] + [each.untestable for each in result.candidates]
        said = (error.partition(": ")[2].rstrip(".") for error in errors if error and " hung: " not in error)
        self._quoted_error = re.compile(rf"(?<=: )(?:{any_of(said)})(?!\w)")
        scripts = any_of(_program_name(plan.command) for plan in read_plans(run.setup) if plan.command)
        self._script = re.compile(rf"(?<= )(?:{scripts})(?![\w/-])")
        names = [run.setup.good, run.setup.bad, *(each.name for each in result.candidates)]
        names += {sample.candidate for sample in run.samples}
        names += [name for step in result.steps for name in (step.last_good, step.first_bad)]
        shared = [part for name in map(redactor.candidate, names) for part in (name, name[:10])]
        shared += [self.text(step.note) for step in result.steps] + [self.text(c.subject) for c in result.candidates]
        shared += [redactor.name(row.name) for table in result.comparisons for row in table.rows]
        self._shared_words = words_in(repr((shared, safe_setup)))

    def text(self, text: str) -> Sentence:
        """A text that may hold names which the redactor has seen."""
        renamed = self._redactor.renamed
        names = any_of(name for name in renamed if name in text)
        text = re.sub(rf"(?<!\w)(?:{names})(?!\w)", lambda name: renamed[name[0]], text)
        return quoted(self._redactor.text(self._quoted_error.sub(HIDDEN, text)))

    def note(self, stored: str) -> Sentence:
        """A verdict or note may quote anything. It ends where words start that are neither ours nor shared."""
        text = self.text(self._script.sub("the program", _TYPED_COMMAND.sub(r"use \1", stored)))
        for word in WORD.finditer(text):
            if not (is_among(word[0], _own_words()) or is_known(word[0]) or word[0].lower() in self._shared_words):
                quotation = _QUOTATION.search(text, 0, word.start())
                assert quotation
                return quoted(f"{text[: quotation.start()]}{HIDDEN}.")
        return text

    def finding(self, old: Finding) -> Finding:
        if old.figures.get("printed") or old.subject in _PRINTED_OUTPUTS:
            return Finding(old.kind, named(old.subject), say("What the program prints differs."))
        subject = self._declared("subject", old.subject)
        figures = {key: self._declared(key, value) for key, value in old.figures.items()}
        if old.kind == "changed-setting":
            option, good, bad = (str(old.figures.get(key, "")) for key in ("option", "good", "bad"))
            figures |= {"good": option_value(option, good), "bad": option_value(option, bad)}
            change = say("from {good} to {bad}", good=figures["good"], bad=figures["bad"])
            text = self._with_field(old.text, f"from {good} to {bad}", change)
            advice = self._with_field(old.advice, f"to {good} ", say("to {good} ", good=figures["good"]))
            return Finding(old.kind, subject, text, advice, old.share, figures)
        if old.kind == "output-changed" and self._redactor.hide_names:
            return self._output_without_names(old)
        if old.kind == "output-changed":
            names: list[str] = [old.subject]
            for key in _NODE_FIGURES:
                found = old.figures.get(key, [])
                names += [found] if isinstance(found, str) else found
            text, advice = self._with_node_names(old.text, names), self._with_node_names(old.advice, names)
            return Finding(old.kind, node_name(old.subject), text, advice, old.share, figures)
        node = old.figures.get("node")
        if node and old.kind in ("slower-op", "faster-op"):
            before = "node " if f"node {node}" in old.text else "most of all "
            text = self._with_field(old.text, f"{before}{node}", joined([quoted(before), node_name(node)], ""))
        else:
            text = self.text(old.text)
        return Finding(old.kind, subject, text, self.text(old.advice), old.share, figures)

    def _declared(self, key: str, figure: Any) -> Any:
        """A figure whose strings are names. The redactor sees each, so that `text` then finds it in a sentence."""

        def declared(_: str, name: str) -> str:
            self._redactor.name(name)
            return node_name(name) if key in _NODE_FIGURES else named(name)

        return map_strings(declared, figure)

    def _with_field(self, text: str, words: str, field: Sentence) -> Sentence:
        """`text` with `field` where `words` first stand. A short value or name can be found only by its place."""
        before, found, after = text.partition(words)
        return joined([self.text(before), field, self.text(after)], "") if found else self.text(text)

    def _with_node_names(self, text: str, names: list[str]) -> Sentence:
        """`text` with a field for each of these names that it quotes, so that an importer can still hide them."""
        parts = re.split(rf"(?<=')({any_of(names)})(?!\w)", text)
        return joined((node_name(part) if part in names else self.text(part) for part in parts), "")

    def _output_without_names(self, old: Finding) -> Finding:
        text = old.text.partition(_FIRST_TO_DIFFER)[0].replace(f"'{old.subject}", f"'{HIDDEN}", 1)
        if "op_type" in old.figures:
            text += f"{_FIRST_TO_DIFFER} is that of a {old.figures['op_type']} node."
        return Finding(old.kind, node_name(old.subject), self.text(text), self.text(old.advice))


def _program_name(command: list[str]) -> str:
    """What those releases called a program: its script, or else its executable."""
    names = [PurePosixPath(word).name for word in command]
    for before, name in zip(["", *names], names, strict=False):
        if re.fullmatch(r"\S+\.(py|sh)", name) or (before == "-m" and names[0].startswith("python")):
            return name
    return "" if re.fullmatch(r"python[\d.]*|(ba)?sh|env|\W.*", names[0]) else names[0]


@cache
def _own_words() -> set[str]:
    return set(files(__package__).joinpath("words.txt").read_text(encoding="utf-8").split())
