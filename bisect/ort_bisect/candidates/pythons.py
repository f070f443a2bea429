"""Gives candidates one Python, or as few as can be."""

import sys
from collections.abc import Sequence

from ort_bisect.candidates.candidate import Candidate, Target
from ort_bisect.errors import BadRequest
from ort_builds.errors import Unavailable
from ort_builds.index.catalog import Catalog
from ort_builds.index.wheels import PYTHON_VERSIONS, PythonVersion
from ort_builds.installing.pythons import Python, chosen_python, find_python, require_own_processor
from ort_builds.user_packages.packages import UsersPackages


def dotted(version: PythonVersion) -> str:
    return f"{version[0]}.{version[1]}"


class PythonChoice:
    def __init__(
        self, catalog: Catalog, asked: str | None, preferred: set[PythonVersion], users: UsersPackages | None
    ) -> None:
        """`preferred` are those for which builds are at hand."""
        self._catalog, self._preferred, self._users = catalog, preferred, users
        self._own = users.environment.python if users and users.environment else None
        self._asked = self._own
        if asked and not (self._own and asked == dotted(self._own.version)):
            self._asked = chosen_python(asked, catalog.cache)
        if self._asked:
            require_own_processor(self._asked)
        self._found = {self._asked.version: self._asked} if self._asked else {}

    @property
    def settled(self) -> PythonVersion | None:
        """The version that `--python` or the environment of `--packages-from` has fixed."""
        return self._asked.version if self._asked else None

    def interpreter(self, version: PythonVersion) -> Python:
        if version not in self._found:
            self._found[version] = find_python(version, self._catalog.cache)
        return self._found[version]

    def for_comparing(self, candidates: Sequence[Candidate]) -> list[Target]:
        """One Python for all, or else each one's nearest to the others'."""
        supported = [self._supported(candidate) for candidate in candidates]
        if common := self._best(set.intersection(*supported)):
            return [Target(candidate, common) for candidate in candidates]
        oldest_limit = min(map(max, supported))
        return [
            Target(candidate, min(versions, key=lambda version: abs(version[1] - oldest_limit[1])))
            for candidate, versions in zip(candidates, supported, strict=True)
        ]

    def for_searching(self, good: Candidate, between: Sequence[Candidate], bad: Candidate) -> list[Target]:
        """The line from `good` to `bad`. Where no Python spans it, a release appears twice, once on each Python."""
        line: list[Target] = []
        rest = [good, *between, bad]
        while True:
            start = self._supported(rest[0])
            for reach in range(len(rest) - 1, 0, -1):
                runs_on = self._supported(bad) if reach == len(rest) - 1 else _wheel_pythons(rest[reach])
                if python := self._best(start & runs_on):
                    break
            else:
                raise BadRequest(f"{rest[0]} and {bad} share no Python. Give ends that were built for the same one.")
            part = [rest[0], *(each for each in rest[1:reach] if python in _wheel_pythons(each)), rest[reach]]
            line += [Target(candidate, python) for candidate in part]
            if reach == len(rest) - 1:
                return line
            rest = rest[reach:]

    def _supported(self, candidate: Candidate) -> set[PythonVersion]:
        if candidate.commit:
            return {self._asked.version} if self._asked else self._builds_with(candidate)
        versions = _wheel_pythons(candidate)
        if not versions:
            raise BadRequest(f"{candidate} runs with no Python of 3.8 or newer on this machine. Give another wheel.")
        if self._asked and self._asked.version not in versions:
            problem = f"{candidate} has no wheel for Python {dotted(self._asked.version)}"
            choices = ", ".join(map(dotted, sorted(versions)))
            if self._asked is self._own:
                advice = f"To install the same packages for another, give --python one of {choices}"
                raise BadRequest(f"{problem}, which your environment has. {advice}.")
            raise BadRequest(f"{problem}. Leave --python out, or choose from {choices}.")
        return {self._asked.version} if self._asked else versions

    def _builds_with(self, commit: Candidate) -> set[PythonVersion]:
        """The Pythons that a commit is taken to support: those of the release before it."""
        if not commit.version:
            return set(PYTHON_VERSIONS)
        before = [wheels for version, wheels in self._catalog.releases.items() if version < commit.version]
        known = {python for wheel in before[-1] for python in wheel.pythons} if before else set()
        return known | self._preferred if known else set(PYTHON_VERSIONS)

    def _best(self, versions: set[PythonVersion]) -> PythonVersion | None:
        """The newest that can be had."""
        versions = versions & self._preferred or versions
        if versions == set(PYTHON_VERSIONS):
            # Nothing is known to need one Python or another.
            return sys.version_info[:2]
        suited = self._users.suited(versions) if self._users and not self._asked else versions
        problem = None
        for version in sorted(versions, key=lambda version: (version in suited, version), reverse=True):
            try:
                return self.interpreter(version).version
            except Unavailable as error:
                problem = problem or error
        if problem:
            raise problem
        return None


def _wheel_pythons(candidate: Candidate) -> set[PythonVersion]:
    return {python for wheel in candidate.wheels for python in wheel.pythons}
