"""The cache's own work trees. Each keeps its path from build to build, which compiler caches depend on."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from ort_builds.cache import Cache, fingerprint
from ort_builds.history import Repository, clones
from ort_builds.history.commands import GitFailed, query, run


@dataclass(frozen=True)
class Checkout:
    root: Path

    @property
    def source(self) -> Path:
        return self.root / "source"

    def switch(self, repo: Repository, commit_id: str) -> None:
        """Leave exactly the commit's files and submodules, whatever the last build did or however it died."""
        if self.source.exists():
            with suppress(GitFailed, FileNotFoundError):
                return self._switch(repo, commit_id)
            shutil.rmtree(self.source)
        return self._switch(repo, commit_id)

    def _switch(self, repo: Repository, commit_id: str) -> None:
        git_dir = self.source / ".git"
        if not git_dir.exists():
            run(self.root, "init", "--quiet", self.source.name)
        clones.remove_stale_locks(git_dir)
        clones.borrow(repo.git_dir, git_dir)
        clones.copy_tags(repo.names_dir, git_dir, commit_id)
        if "origin" not in clones.remotes(git_dir):
            # Submodules may give their URL relative to this one.
            query(git_dir, "config", "remote.origin.url", str(repo.names_dir).removesuffix("/.git"))
        self._git("-c", "core.autocrlf=false", "checkout", "--quiet", "--force", "--detach", commit_id)
        self._git("clean", "-ffdxq")
        if (self.source / ".gitmodules").exists():
            self._update_submodules(repo)

    def _update_submodules(self, repo: Repository) -> None:
        # Local submodules are as trusted as the build script that is about to run.
        update = ["-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--init", "--force"]
        self._git("submodule", "--quiet", "sync", "--recursive")
        theirs = repo.names_dir / "modules"
        if local := [config.parent for config in theirs.rglob("config") if (config.parent / "objects").is_dir()]:
            urls = [word for path in local for word in ("-c", f"submodule.{path.relative_to(theirs)}.url={path}")]
            with suppress(GitFailed):  # The user's copies save a download where they hold the commit.
                self._git(*urls, *update)
            self._git("submodule", "--quiet", "sync")
        self._git(*update, "--recursive", "--jobs=4")
        self._git("submodule", "--quiet", "foreach", "--recursive", "git clean -ffdxq")

    def _git(self, *arguments: str) -> None:
        # Named outright, or git would climb from a damaged checkout into whatever repository holds the cache.
        run(self.source, "--git-dir=.git", *arguments)


@contextmanager
def free_checkout(repo: Repository, cache: Cache) -> Iterator[Checkout]:
    for number in itertools.count():
        root = cache.entry("checkouts", f"{fingerprint(repo.git_dir)}-{number}")
        try:
            held = cache.lock(root).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            root.mkdir(exist_ok=True)
            yield Checkout(root)
        return
