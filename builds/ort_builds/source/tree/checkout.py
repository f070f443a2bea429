"""The cache's own work trees. Each keeps its path from build to build, which compiler caches depend on."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.history import Repository, clones
from ort_builds.history.commands import GitFailed, query, run
from ort_builds.source.recipe import Recipe
from ort_builds.source.tree.submodules import update_submodules
from ort_common.system.files import remove_tree

UNREAD_FOLDERS = ("csharp", "java", "js", "objectivec", "rust", "winml", "docs", "onnxruntime/test/testdata")
_FLAGS_THAT_READ_THEM = ("--build_csharp", "--build_nuget", "--build_java", "--build_nodejs", "--use_winml")
_READ_AFTER_ALL = ("/docs/Privacy.md", "/docs/python/README.rst")
_TEST_DATA = ("onnx", "ort", "pb", "bin", "npy", "npz", "mp3", "png", "jpg")


@dataclass(frozen=True)
class Checkout:
    root: Path
    recipe: Recipe

    @property
    def source(self) -> Path:
        return self.root / "source"

    @property
    def unread_folders(self) -> Sequence[str]:
        """The folders that are not checked out. A build command may read any, so it gets them all."""
        reads_all = self.recipe.build_command or set(self.recipe.flags) & set(_FLAGS_THAT_READ_THEM)
        return () if reads_all else UNREAD_FOLDERS

    def switch(self, repo: Repository, commit_id: str) -> list[str]:
        """Check out the commit's files that a build reads, and remove whatever the last build left.

        Returns what went wrong with submodules, which the build may do without.
        """
        if self.source.exists():
            with suppress(GitFailed, FileNotFoundError):
                return self._switch(repo, commit_id)
            remove_tree(self.source)
        return self._switch(repo, commit_id)

    def _switch(self, repo: Repository, commit_id: str) -> list[str]:
        git_dir = self.source / ".git"
        if not git_dir.exists():
            run(self.root, "init", "--quiet", self.source.name)
        clones.remove_stale_locks(git_dir)
        clones.borrow(repo.git_dir, git_dir)
        clones.copy_tags(repo.names_dir, git_dir, commit_id)
        if "origin" not in clones.remotes(git_dir):
            # Submodules may give their URL relative to this one.
            query(git_dir, "config", "remote.origin.url", str(repo.names_dir).removesuffix("/.git"))
        (git_dir / "info").mkdir(exist_ok=True)
        (git_dir / "info" / "sparse-checkout").write_bytes("".join(f"{line}\n" for line in self._patterns()).encode())
        settings = ["-c", "core.autocrlf=false"]
        settings += ["-c", "core.sparseCheckout=true", "-c", "core.sparseCheckoutCone=false"]
        self.git(*settings, "checkout", "--quiet", "--force", "--detach", commit_id)
        self.git("clean", "-ffdxq")
        if not (self.source / ".gitmodules").exists():
            return []
        return update_submodules(self.git, self.source, repo, self.recipe)

    def _patterns(self) -> list[str]:
        if not self.unread_folders:
            return ["/*"]
        test_data = [f"!/*/**/test/**/*.{ending}" for ending in _TEST_DATA]
        return ["/*", *(f"!/{folder}/**" for folder in self.unread_folders), *test_data, *_READ_AFTER_ALL]

    def git(self, *arguments: str) -> str:
        # Named outright, or git would climb from a damaged checkout into whatever repository holds the cache.
        return run(self.source, "--git-dir=.git", *arguments)


@contextmanager
def free_checkout(repo: Repository, recipe: Recipe, cache: Cache) -> Iterator[Checkout]:
    for number in itertools.count():
        root = cache.entry("checkouts", f"{fingerprint(repo.git_dir)}-{number}")
        try:
            held = cache.lock(root).acquire(blocking=False)
        except Timeout:
            continue
        with held:
            root.mkdir(exist_ok=True)
            # `build.py` resolves links, and the paths that the compiler reports must match ours.
            yield Checkout(root.resolve(), recipe)
        return
