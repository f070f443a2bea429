"""Names commits, and lays a path between two of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.credentials import without_credentials
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import clones
from ort_builds.history.commands import GitFailed, lend_credentials, query, run, run_offline

UPSTREAM = "https://github.com/microsoft/onnxruntime.git"

_URL = re.compile(r"[^/]+:")
_MERGED_BY = re.compile(r"\(#([0-9]+)\)$")
_PULL_REQUEST = re.compile(r"pr/([0-9]+)")


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str
    parents: tuple[str, ...]
    body: str = ""


@dataclass(frozen=True)
class Repository:
    git_dir: Path
    """The cache's bare repository: a clone of the URL, or one that borrows the objects of the user's."""
    names_dir: Path
    """Where revisions are looked up. The user's own repository is only ever read."""
    url: str | None
    cache: Cache
    stale: str | None = None
    """Why an earlier clone could not be brought up to date, if so."""

    @classmethod
    def open(cls, location: str, cache: Cache) -> "Repository":
        folder = Path(location).expanduser()
        if folder.is_dir():
            return cls._open_folder(folder.resolve(), cache)
        if _URL.match(location):
            return cls._open_url(location, cache)
        raise BadCandidate(f"{location} is neither a folder nor a URL. Give --repo a clone of ONNX Runtime or its URL.")

    @classmethod
    def cached(cls, url: str, cache: Cache) -> "Repository | None":
        """An earlier clone as it is, with no fetch."""
        ours = cache.entry("clones", fingerprint(url))
        lend_credentials(url)
        return cls(ours, ours, url, cache) if ours.exists() else None

    @classmethod
    def _open_folder(cls, folder: Path, cache: Cache) -> "Repository":
        try:
            theirs = clones.find_git_dir(folder)
        except GitFailed as error:
            raise BadCandidate(f"{folder} is not a git repository ({error}). Give --repo a clone or a URL.") from None
        ours = cache.entry("clones", fingerprint(theirs))
        with cache.lock(ours):
            try:
                if not ours.exists():
                    clones.create(ours)
                clones.remove_stale_locks(ours)
                clones.borrow(theirs, ours)
            except GitFailed as error:
                raise Unavailable(f"cannot open {folder} in {ours}: {error}") from None
        return cls(ours, theirs, None, cache)

    @classmethod
    def _open_url(cls, url: str, cache: Cache) -> "Repository":
        ours = cache.entry("clones", fingerprint(url))
        with cache.lock(ours):
            try:
                if ours.exists():
                    clones.remove_stale_locks(ours)
                    clones.set_remote(ours, "origin", url)
                    clones.fetch(ours, "origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
                else:
                    clones.create(ours, url)
            except GitFailed as error:
                reason = f"cannot reach {without_credentials(url)}: {error}"
                if not ours.exists():
                    raise Unavailable(f"{reason.rstrip('.')}. Give --repo a clone on this machine.") from None
                return cls(ours, ours, url, cache, stale=reason)
        return cls(ours, ours, url, cache)

    def resolve(self, revision: str) -> Commit:
        pull_request = _PULL_REQUEST.fullmatch(revision)
        found = self._find(revision, f"origin/{revision}")
        if not found and self.url and revision.startswith("origin/"):
            found = self._find(revision.removeprefix("origin/"))
        if not found and pull_request:
            found = self._pull_request(int(pull_request[1]))
        if not found and self.stale:
            raise Unavailable(f"{revision} is not in the cached clone, and {self.stale}")
        if not found:
            raise BadCandidate(
                f"{revision} is not a release, a wheel file or a revision of the repository. "
                "Check its spelling, or fetch it into the clone that --repo names."
            )
        return found

    def release_commit(self, version: str, built_from: str | None) -> Commit:
        found = self._find(f"refs/tags/v{version}", *([built_from] if built_from else []))
        if not found:
            commit = f" and no commit {built_from}" if built_from else ""
            raise Unavailable(f"the repository has no tag v{version}{commit}. Run `git fetch --tags` in it.")
        return found

    def path(self, older: Commit, newer: Commit) -> list[Commit]:
        """From `older` back to the merge base, then forward to `newer`. Neighbours are parent and child.

        A merged branch counts as its one merge commit, unless an end lies on that branch.
        """
        try:
            (base,) = self._log("-1", query(self.git_dir, "merge-base", older.id, newer.id))
        except GitFailed:
            raise Unavailable(
                f"{older.id[:10]} and {newer.id[:10]} share no history. "
                "If the clone is shallow, run `git fetch --unshallow` in it."
            ) from None
        return [*self._descent(older, base), base, *reversed(self._descent(newer, base))]

    def pull_requests(self, commit: Commit) -> list[int]:
        """The numbers of the pull request that merged it, and of those that it squashes."""
        return [*map(int, _MERGED_BY.findall(commit.subject)), *self.squashed_prs(commit)]

    def squashed_prs(self, commit: Commit) -> list[int]:
        """The pull requests that a squashed cherry-pick lists, without the one that merged it."""
        message = f"{commit.subject}\n{commit.body}"
        if re.search(r"cherry.?pick|backport", message, re.IGNORECASE):
            without_issues = re.sub(r"(?i)\b(fix(es|ed)?|close[sd]?|resolve[sd]?|issue):? #\d+", "", message)
            numbers = re.findall(r"(?:(?<![\w/])#|onnxruntime/pull/)([0-9]+)", without_issues)
        else:
            numbers = re.findall(r"\(#([0-9]+)\)\s*$", commit.body, re.MULTILINE)
        own = _MERGED_BY.findall(commit.subject)
        return [int(number) for number in dict.fromkeys(numbers) if number not in own]

    def version_at(self, commit: Commit) -> str | None:
        return (self.read(commit.id, "VERSION_NUMBER") or "").strip() or None

    def read(self, commit_id: str, path: str) -> str | None:
        try:
            return self.git("cat-file", "blob", f"{commit_id}:{path}")
        except GitFailed:
            return None

    def changed_paths(self, commits: Sequence[Commit]) -> dict[str, list[str]]:
        """By commit id, against the parent that is among `commits`, or else the first. Needs no blobs."""
        changed: dict[str, list[str]] = {commit.id: [] for commit in commits}
        pairs = [[c.id, *sorted(c.parents, key=lambda parent: parent not in changed)[:1]] for c in commits]
        options = ["--stdin", "--root", "-r", "-z", "--name-only", "--no-renames"]
        paths: list[str] = []
        for word in self.git("diff-tree", *options, stdin="".join(" ".join(p) + "\n" for p in pairs)).split("\0"):
            if word in changed:
                paths = changed[word]
            elif word:
                paths.append(word)
        return changed

    def git(self, *arguments: str, stdin: str = "") -> str:
        """What git prints. A clone without blobs fetches those that the command reads."""
        runner = run if clones.is_partial(self.git_dir) else run_offline
        return runner(self.git_dir, "--git-dir=.", *arguments, stdin=stdin)

    def _find(self, *revisions: str, git_dir: Path | None = None) -> Commit | None:
        for revision in revisions:
            with suppress(GitFailed):
                names = git_dir or self.names_dir
                found = query(names, "rev-parse", "--verify", "--quiet", "--end-of-options", revision)
                if re.fullmatch("[0-9a-f]+", found):
                    return self._log("-1", f"{found}^{{commit}}")[0]
        return None

    def _pull_request(self, number: int) -> Commit | None:
        head = f"refs/pull/{number}/head"
        if self.url:
            return self._fetched(head) or self._merged(number)
        return self._find(head) or self._merged(number) or self._fetched(head)

    def _fetched(self, ref: str) -> Commit | None:
        with self.cache.lock(self.git_dir):
            # A fork's pull requests have other numbers than its upstream's.
            for remote in sorted(clones.remotes(self.git_dir), key=lambda name: name != "upstream"):
                with suppress(GitFailed):
                    clones.fetch(self.git_dir, remote, f"+{ref}:{ref}")
                    break
        return self._find(ref, git_dir=self.git_dir)

    def _merged(self, number: int) -> Commit | None:
        lines = query(self.names_dir, "log", "--all", "--reverse", "--format=%H %s", "-F", f"--grep=(#{number})")
        return self._find(*(line.split()[0] for line in lines.splitlines() if line.endswith(f"(#{number})")))

    def _descent(self, tip: Commit, base: Commit) -> list[Commit]:
        """From `tip` down to a child of `base`, by first parents wherever they lead there."""
        between = {commit.id: commit for commit in self._log("--ancestry-path", f"{base.id}..{tip.id}")}
        descent, at = [], tip.id
        while at != base.id:
            descent.append(between[at])
            at = next(parent for parent in between[at].parents if parent in between or parent == base.id)
        return descent

    def _log(self, *arguments: str) -> list[Commit]:
        options = ["-z", "--no-show-signature", "--encoding=UTF-8", "--format=%H%n%P%n%s%n%b"]
        records = [
            record.split("\n", 3) for record in query(self.git_dir, "log", *options, *arguments).split("\0")[:-1]
        ]
        return [Commit(id_, subject, tuple(parents.split()), body.strip()) for id_, parents, subject, body in records]
