"""Places the wheels of `--wheels` between two candidates: by their commits where these are known, else by version."""

from packaging.version import Version

from ort_bisect.candidates.candidate import Candidate, Target
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.candidates.sources import Sources
from ort_builds.index.wheels import built_from

MOST_DOWNLOADS_TO_PLACE = 24


def prebuilt_between(sources: Sources, good: Target, bad: Target, path: CommitPath | None) -> list[Candidate]:
    wheels = sources.catalog.prebuilt(good.python) if sources.has_prebuilt else []
    in_range = [wheel for wheel in wheels if _may_lie_between(wheel.version, good.candidate, bad.candidate)]
    # A wheel's commit is inside it. A whole feed of nightlies is too much to download for that, and has dates.
    readable = [w for w in wheels if w.path or (w in in_range and len(in_range) <= MOST_DOWNLOADS_TO_PLACE)]
    carried = {wheel: built_from(sources.catalog.fetch(wheel)) for wheel in readable} if path else {}
    on_path = [
        next((wheel for wheel, start in carried.items() if start and commit.id.startswith(start)), None)
        for commit in (path.commits[1:-1] if path else [])
    ]
    placed = [wheel for wheel in on_path if wheel]
    dated = [wheel for wheel in in_range if wheel.version.is_prerelease and not carried.get(wheel)]
    return [Candidate.of_wheel(wheel) for wheel in placed or dated]


def _may_lie_between(version: Version, good: Candidate, bad: Candidate) -> bool:
    """A commit bears the number of the release that it leads up to, and so do that release's nightlies."""
    if not good.version or not bad.version:
        return False
    is_later = version.release >= good.version.release if good.commit else version > good.version
    return is_later and (version < bad.version or (bool(version.local) and version.release == bad.version.release))
