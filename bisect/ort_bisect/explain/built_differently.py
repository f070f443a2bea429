"""The finding that two wheels were not compiled alike."""

from dataclasses import replace

from ort_bisect.candidates.sources import Sources
from ort_bisect.change import Change
from ort_builds.index.compilation import Compilation
from ort_common.sentences import NOTHING, Sentence, joined, named, public, say
from ort_profiles.findings.kinds.measured import BUILT_DIFFERENTLY
from ort_profiles.records import Finding

Compilations = tuple[Compilation, Compilation]


def differing_compilations(change: Change, sources: Sources) -> Compilations | None:
    """Those of its two sides. None if they are alike, or one is unknown."""
    good, bad = (sources.compilation(side.candidate, side.python) for side in (change.good, change.bad))
    return (good, bad) if good and bad and good != bad else None


def in_words(compilations: Compilations) -> tuple[Sentence, Sentence]:
    """What each has and the other has not, such as `GCC 12` and `GCC 14`."""
    good, bad = (joined((_aspects(each)[name] for name in _differing(compilations)), " and ") for each in compilations)
    return good, bad


def with_build_finding(change: Change, sources: Sources, *, leads: bool = False) -> Change:
    """The same change, with `built-differently` first or last among its findings if that applies."""
    if not (change.is_step and (compilations := differing_compilations(change, sources))):
        return change
    good_way, bad_way = in_words(compilations)
    text = say(
        "{good} was built with {good_way}, and {bad} with {bad_way}.",
        good=named(change.good.candidate),
        good_way=good_way,
        bad=named(change.bad.candidate),
        bad_way=bad_way,
    )
    share = change.share_of_build
    if share is None:
        outcome = say("That is the likeliest cause.") if leads else say("That may play a part.")
    elif share:
        outcome = say("One commit, built both ways, shows {share:.0%} of the change.", share=share)
    else:
        outcome = say("One commit, built both ways, does not show the change.")
    subject = public(", ".join(_differing(compilations)))
    figures = {"good": public(compilations[0]), "bad": public(compilations[1])}
    finding = Finding(BUILT_DIFFERENTLY.name, subject, joined([text, outcome]), NOTHING, share, figures)
    return replace(change, findings=[finding, *change.findings] if leads else [*change.findings, finding])


def _differing(compilations: Compilations) -> list[str]:
    good, bad = map(_aspects, compilations)
    return [name for name in good if good[name] != bad[name]]


def _aspects(compilation: Compilation) -> dict[str, Sentence]:
    return {
        "compiler": say("GCC {major}", major=compilation.gcc),
        "assertions": say("libstdc++'s assertions") if compilation.assertions else say("no assertions"),
        "glibc": say("a glibc before 2.27") if compilation.old_glibc else say("glibc 2.27 or later"),
    }
