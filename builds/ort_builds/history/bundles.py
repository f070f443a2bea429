"""Carries commits to a machine that shares no disk with this one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ort_builds.cache.entries import Cache
from ort_builds.history import clones
from ort_builds.history.commands import GitFailed, query, run
from ort_builds.history.repository import Repository
from ort_common.scratch import scratch_folder


def source_url(repo: Repository) -> str | None:
    """Where another machine should clone from. A bundle would first have to fetch every blob that we lack."""
    return repo.url or next(iter(clones.blob_sources(repo.git_dir).values()), None)


def receiver(name: str, cache: Cache) -> Repository:
    git_dir = cache.entry("clones", f"received-{name}")
    with cache.lock(git_dir):
        if not git_dir.exists():
            clones.create(git_dir)
    return Repository(git_dir, git_dir, None, cache)


def tips_unless_present(repo: Repository, commit_id: str) -> list[str] | None:
    """The commits whose history a bundle may leave out, or None if the repository has `commit_id` already."""
    with suppress(GitFailed):
        if query(repo.git_dir, "for-each-ref", "--count=1", f"--contains={commit_id}"):
            return None
    return query(repo.git_dir, "for-each-ref", "--format=%(objectname)").split()


@contextmanager
def bundle(repo: Repository, commit_id: str, tips: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """A bundle of the commit, its history and the tags in it; and where that history is cut, if it is shallow."""
    with scratch_folder(repo.cache.entry("transfers", "")) as folder:
        git_dir = folder / "sender"
        clones.create(git_dir)
        clones.borrow(repo.git_dir, git_dir)
        clones.copy_tags(repo.names_dir, git_dir, commit_id)
        query(git_dir, "update-ref", f"refs/received/{commit_id}", commit_id)
        known = "".join(f"^{tip}\n" for tip in tips)
        create = ["bundle", "create", "--quiet", "out", "--ignore-missing", "--all", "--stdin"]
        run(git_dir, "--git-dir=.", *create, stdin=known)
        shallow = git_dir / "shallow"
        yield git_dir / "out", shallow.read_text("utf-8") if shallow.exists() else ""


def receive(repo: Repository, path: Path, shallow: str) -> None:
    with repo.cache.lock(repo.git_dir):
        clones.remove_stale_locks(repo.git_dir)
        if shallow:
            (repo.git_dir / "shallow").write_bytes(shallow.encode())
        refs = [line.split() for line in run(repo.git_dir, "--git-dir=.", "bundle", "unbundle", str(path)).splitlines()]
        updates = "".join(f"update {name} {target}\n" for target, name in refs)
        run(repo.git_dir, "--git-dir=.", "update-ref", "--stdin", stdin=updates)
