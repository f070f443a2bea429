"""Takes what is private out of the names and fields that a report cannot do without."""

import getpass
import os
import platform
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import assert_never

from ort_bisect.share.harmless_options import is_harmless_setting
from ort_bisect.share.known_words import WORD, is_known, words_in
from ort_bisect.share.paths import private_span, without_paths
from ort_builds.credentials import without_credentials
from ort_common.sentences import HIDDEN, Field, Privacy, Sentence, private

_HOME = re.compile(r"[/\\](?:home|[Uu]sers)[/\\]+((?:[\w.-]+ )*[\w.-]+(?=[/\\])|[\w.-]+)")
# TensorRT names a compiled subgraph after the model's graph. A finding may name one that no shared profile holds.
_COMPILED_OPERATOR = re.compile(r"\w*Kernel_graph_")


class Redactor:
    """One serves a whole report or bundle, so that a name gets the same alias in its run, profiles and models."""

    def __init__(
        self,
        secrets: Iterable[str] = (),
        paths: str = "",
        *,
        hide_names: bool = False,
        stages: Mapping[str, str] | None = None,
    ) -> None:
        """`secrets` go wherever a name repeats them. `paths` is any text in which home folders may name more users.

        `stages` gives the aliases of stages and workloads, which also stand wherever a name repeats them.
        """
        self._stages = stages or {}
        self._stage = re.compile(rf"(?<!\w)(?:{any_of(self._stages)})(?!\w)")
        self.hide_names = hide_names
        self.renamed: dict[str, str] = {}
        """The names that were changed so far, each with what is shared in its place."""
        names = [*_local_names(), *_HOME.findall(paths)]
        # On Windows, a user may be called Ada Lovelace.
        self._local_names = {each for name in names for each in (name, *name.split()) if len(each) > 1}
        telling = any_of(name for name in self._local_names if len(name) > 2 and not is_known(name))
        secret = any_of(each for each in secrets if _is_telling(each))
        self._private = re.compile(rf"(?<![^\W_])(?:{secret})(?![^\W_])|(?<![a-z])(?i:{telling})\d*(?![a-z])")
        self._aliases: dict[str, str] = {}
        self._numbers: dict[str, int] = {}
        self._values: dict[str, list[str]] = {}

    def sentence(self, text: str) -> Sentence:
        """It is worded anew from its cleaned fields. A plain string has declared nothing, so it is hidden."""
        return (text if isinstance(text, Sentence) else private(text)).with_fields(self._field)

    def name(self, name: str) -> str:
        """A name with aliases for the paths, secrets and people in it. Different names stay different."""
        if name in self.renamed:
            return self.renamed[name]
        safe = self._with_stage_aliases(name)
        if self.hide_names and _COMPILED_OPERATOR.match(name):
            safe = "Subgraph"
        elif span := private_span(safe):
            start, end = span
            safe = safe[:start] + self._alias(safe[start:end]) + safe[end:]
        safe = self._without_secrets(safe)
        if safe != name:
            self.renamed[name] = safe
        return safe

    def candidate(self, name: str) -> str:
        """A wheel is shared by its file's name alone."""
        is_file = bool(re.match(r"[/\\.~]|[A-Za-z]:[/\\]", name)) or name.endswith(".whl")
        return self.name(PureWindowsPath(name).name if is_file else name)

    def number(self, name: str) -> int:
        """What `--hide-names` calls a node or range. It is the same on every side, so that nodes still match."""
        return self._numbers.setdefault(name, len(self._numbers) + 1)

    def file_name(self, name: str, shared: str) -> str:
        """Files are often called after people. Only known words and those of the text `shared` stay."""
        shared_words, local_words = words_in(shared), words_in(" ".join(self._local_names))

        def safe(word: str) -> str:
            stays = word.lower() in shared_words or (is_known(word) and word.lower() not in local_words)
            return word if stays or word in self._aliases.values() else self._alias(word)

        return WORD.sub(lambda word: safe(word[0]), self.name(name))

    def hidden_value(self, option: str, value: str) -> str:
        """What stands in for an option's private value. It still shows whether two sides had the same."""
        values = self._values.setdefault(option, [])
        if value not in values:
            values.append(value)
        return HIDDEN if value == values[0] else f"(hidden {values.index(value) + 1})"

    def text(self, text: str) -> str:
        """Free text without its paths, secrets and people."""
        return self._without_secrets(self._with_stage_aliases(without_paths(without_credentials(text), HIDDEN)))

    def _field(self, field: Field) -> Field:
        return replace(field, text=field.text and self._shared_text(field), option=self.name(field.option))

    def _shared_text(self, field: Field) -> str:
        match field.privacy:
            case Privacy.PUBLIC:
                return field.text
            case Privacy.NODE if self.hide_names:
                return f"node_{self._numbers[field.text]}" if field.text in self._numbers else HIDDEN
            case Privacy.NAME | Privacy.NODE:
                return self.name(field.text)
            case Privacy.QUOTED:
                return self.text(field.text)
            case Privacy.OPTION_VALUE if is_harmless_setting(field.option, field.text, stages=[]):
                return self.name(field.text)
            case Privacy.OPTION_VALUE:
                return self.hidden_value(field.option, field.text)
            case Privacy.PRIVATE | Privacy.OLD_TEXT:
                return field.instead
        assert_never(field.privacy)

    def _with_stage_aliases(self, text: str) -> str:
        return self._stage.sub(lambda found: self._stages[found[0]], text)

    def _without_secrets(self, text: str) -> str:
        return self._private.sub(lambda found: self._alias(found[0]), text)

    def _alias(self, private: str) -> str:
        return self._aliases.setdefault(private, f"redacted{len(self._aliases) + 1}")


def any_of(texts: Iterable[str]) -> str:
    """A pattern that matches the longest of these texts."""
    return "|".join(map(re.escape, sorted(set(filter(None, texts)), key=len, reverse=True))) or "(?!)"


def _is_telling(secret: str) -> bool:
    """Whether a name that holds this would give it away. An imported run's secrets are hidden already."""
    return len(secret) > 3 and not is_known(secret) and not secret.startswith("(hidden")


def _local_names() -> list[str]:
    names = [platform.node(), platform.node().partition(".")[0]]
    names += [PureWindowsPath(os.environ.get(variable, "")).name for variable in ("HOME", "USERPROFILE")]
    with suppress(KeyError, OSError):
        names.append(getpass.getuser())
    return names + [
        os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER", "USERNAME", "USERDOMAIN")
    ]
