"""Tells a mistyped release from a revision, so that a slip of the finger starts no clone."""

import bisect
import difflib
import re

from packaging.version import Version

from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.index.catalog import Catalog
from ort_common.devices import DEVICES

INSTALLED, LATEST = "installed", "latest"
OLDEST_RELEASE = Version("1.12.0")
_PACKAGES = "|".join(device.package.replace("-", "[-_]") for device in DEVICES.values())
RELEASE_NUMBER = re.compile(rf"(?:(?:{_PACKAGES})==)?[vV]?(\d+\.\d+(\.\d+)?)")
# Not `v1.21.0~3`, `v1.21.0-12-gabcdef0` or a commit's id.
_LIKE_A_RELEASE = re.compile(
    r"(?:(?:onnxruntime|ort)[-_a-z]*)?[=<>@ ]*v?\.?(\w?\d[.,][\w.,*+]*|\d{1,3}\.[\d.]*|\d)", re.I
)


def refuse_a_workload(text: str) -> None:
    if re.fullmatch(r".*\.(onnx|ort|toml)", text, re.IGNORECASE):
        raise BadCandidate(f"{text} is a workload, not a release or commit. Write -w before it.")
    if re.fullmatch(r"(.*/)?python[\d.]*|.*\.(py|sh)", text):
        raise BadCandidate(f"{text} is part of a command, not a release or commit. Write -- before the command.")


def is_meant_as_release(text: str) -> bool:
    return bool(RELEASE_NUMBER.fullmatch(text) or _LIKE_A_RELEASE.fullmatch(text) or _nearest_word(text))


def no_such_release(text: str, catalog: Catalog) -> Exception:
    if word := _nearest_word(text):
        return BadCandidate(f"'{text}' is no release. Did you mean `{word}`?")
    if number := RELEASE_NUMBER.fullmatch(text):
        version = Version(number[1])
        if catalog.offline:
            return Unavailable(
                f"{catalog.package} {version} is not in the cache, and the package index cannot be used "
                f"({catalog.offline}). Mend that, or put the wheel in a folder and name that with --wheels."
            )
        if version < OLDEST_RELEASE:
            return too_old(version)
        problem = f"the index has no release {version} of {catalog.package} for this machine"
    else:
        problem = f"'{text}' is no release"
    return BadCandidate(f"{problem}. Try {' or '.join(_nearest_releases(text, catalog)) or '--wheels'}.")


def too_old(version: Version) -> Exception:
    return BadCandidate(f"{version} is too old: ort-bisect supports {OLDEST_RELEASE} and newer. Start from there.")


def _nearest_word(text: str) -> str | None:
    return next(iter(difflib.get_close_matches(text.lower(), [INSTALLED, LATEST], cutoff=0.82)), None)


def _nearest_releases(text: str, catalog: Catalog) -> list[str]:
    """The neighbours of a number within their range. Otherwise the newest, and those that are spelt most like it."""
    releases = [each for each in catalog.releases if each >= OLDEST_RELEASE]
    number = RELEASE_NUMBER.fullmatch(text)
    at = bisect.bisect(releases, Version(number[1])) if number else len(releases)
    if at < len(releases):
        return [str(each) for each in releases[max(0, at - 1) : at + 1]]
    digits = re.sub(r"^\D*", "", text).lower().translate(str.maketrans("ol,", "01."))
    alike = difflib.get_close_matches(digits, list(map(str, releases)), n=2, cutoff=0.7)
    if releases and (number or not alike):
        alike.append(str(releases[-1]))
    return list(dict.fromkeys(alike))
