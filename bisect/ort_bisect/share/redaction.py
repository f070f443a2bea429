"""Takes what is private out of the names and texts that a report cannot do without."""

import getpass
import os
import platform
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from ort_bisect.share.paths import private_span, without_paths
from ort_bisect.share.public_words import WORD, is_public, own_source, words_in
from ort_builds.credentials import without_credentials

HIDDEN = "(hidden)"

# What another program said follows a colon, or stands in brackets or quotes.
_QUOTATION = re.compile(r"""(?<=: )|(?<= )(?:\((?![^)]*\))|'(?![^']*')|"(?![^"]*"))|$""")
_HOME = re.compile(r"/(?:home|Users)/([\w.-]+)")


class Redactor:
    """One serves a whole report or bundle, so that a name gets the same alias in its run, profiles and models."""

    def __init__(self, secrets: Iterable[str] = (), errors: Iterable[str] = (), paths: str = "") -> None:
        """`secrets` go wherever they are repeated. `paths` is any text in which home folders may name more users."""
        self._local_names = {name for name in (*_local_names(), *_HOME.findall(paths)) if len(name) > 1}
        telling = _any_of(name for name in self._local_names if len(name) > 2 and not is_public(name))
        secret = _any_of(each for each in secrets if len(each) > 3 and not (is_public(each) or each in own_source()))
        self._private = re.compile(rf"(?<![^\W_])(?:{secret})(?![^\W_])|(?<![a-z])(?i:{telling})\d*(?![a-z])")
        said = (error.partition(": ")[2].rstrip(".") for error in errors if " hung: " not in error)
        self._quoted_error = re.compile(rf"(?<=: )(?:{_any_of(said)})(?!\w)")
        self._aliases: dict[str, str] = {}
        self._values: dict[str, list[str]] = {}
        self.renamed: dict[str, str] = {}

    def name(self, name: str) -> str:
        """Of a node, tensor or stage. Different names stay different."""
        safe = name
        if span := private_span(name):
            safe = name[: span[0]] + self._alias(name[span[0] : span[1]]) + name[span[1] :]
        safe = self._private.sub(lambda found: self._alias(found[0]), safe)
        if safe != name:
            self.renamed[name] = safe
        return safe

    def file_name(self, name: str, shared: str) -> str:
        """Files are often called after people. Only public words and those of the text `shared` stay."""
        known, local = words_in(shared), words_in(" ".join(self._local_names))

        def safe(word: str) -> str:
            stays = word.lower() in known or (is_public(word) and word.lower() not in local)
            return word if stays else self._alias(word)

        return WORD.sub(lambda word: safe(word[0]), self.name(name))

    def option_value(self, option: str, value: str) -> str:
        """Stands in for a private value, and still shows whether two sides had the same."""
        values = self._values.setdefault(option, [])
        values += [value] * (value not in values)
        return f"(hidden {values.index(value) + 1})" if values.index(value) else HIDDEN

    def text(self, text: str) -> str:
        text = without_paths(self._quoted_error.sub(HIDDEN, without_credentials(text)), HIDDEN)
        return self._private.sub(lambda found: self._alias(found[0]), text)

    def quoting_names(self, text: str) -> str:
        """A text that holds names which `name` has seen."""
        for name in sorted((name for name in self.renamed if name in text), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", self.renamed[name].replace("\\", r"\\"), text)
        return self.text(text)

    def own_words(self, text: str, shared: Collection[str]) -> str:
        """A verdict or note, which may quote anything. It ends where words start that are neither ours nor `shared`."""
        text = self.quoting_names(text)
        for word in WORD.finditer(text):
            if not (is_public(word[0]) or word[0].lower() in shared):
                quotation = _QUOTATION.search(text, 0, word.start())
                assert quotation
                return f"{text[: quotation.start()]}{HIDDEN}."
        return text

    def _alias(self, private: str) -> str:
        return self._aliases.setdefault(private, f"redacted{len(self._aliases) + 1}")


def candidate_name(name: str) -> str:
    return PurePosixPath(name).name if name.startswith(("/", ".", "~")) or name.endswith(".whl") else name


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(set(filter(None, texts)), key=len, reverse=True))) or "(?!)"


def _local_names() -> list[str]:
    names = [platform.node(), platform.node().partition(".")[0], PurePosixPath(os.environ.get("HOME", "")).name]
    with suppress(KeyError, OSError):
        names.append(getpass.getuser())
    return names + [os.environ.get(variable, "") for variable in ("USER", "LOGNAME", "SUDO_USER")]
