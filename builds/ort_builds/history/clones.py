"""The cache's own repositories. All writing happens in these."""

from contextlib import suppress
from pathlib import Path

from ort_builds.cache.files import replacing
from ort_builds.history.commands import GitFailed, lend_credentials, query, run, run_offline
from ort_common.system.files import remove_tree

ANSWER_SECONDS = 30


def find_git_dir(folder: Path) -> Path:
    return Path(run_offline(folder, "rev-parse", "--absolute-git-dir").removesuffix("\n"))


def remotes(git_dir: Path) -> dict[str, str]:
    return {name: query(git_dir, "remote", "get-url", name) for name in query(git_dir, "remote").split()}


def set_remote(git_dir: Path, name: str, url: str) -> None:
    """Its credentials stay out of the cache, which may be shared or uploaded."""
    query(git_dir, "config", f"remote.{name}.url", lend_credentials(url))


def borrow(lender: Path, git_dir: Path) -> None:
    """Let the repository at `git_dir` read the objects of `lender`, and fetch for itself those that it lacks."""
    common = Path(query(lender, "rev-parse", "--path-format=absolute", "--git-common-dir"))
    _write(git_dir / "objects" / "info" / "alternates", bytes(common / "objects") + b"\n")
    if (common / "shallow").exists():
        _write(git_dir / "shallow", (common / "shallow").read_bytes())
    else:
        (git_dir / "shallow").unlink(missing_ok=True)
    for name, url in remotes(lender).items():
        set_remote(git_dir, name, url)
        if _promises_blobs(lender, name):
            query(git_dir, "config", f"remote.{name}.promisor", "true")
            query(git_dir, "config", f"remote.{name}.partialclonefilter", "blob:none")


def copy_tags(lender: Path, git_dir: Path, commit_id: str) -> None:
    """The tags in the commit's history, for builds that call `git describe`."""
    with suppress(GitFailed):  # A fetched pull request is unknown to the lender.
        tags = query(lender, "for-each-ref", "--format=%(objectname) %(refname)", f"--merged={commit_id}", "refs/tags")
        _write(git_dir / "packed-refs", "".join(f"{line}\n" for line in tags.splitlines()).encode())


def blob_sources(git_dir: Path) -> dict[str, str]:
    """The remotes that hold the blobs which a partial clone lacks."""
    return {name: url for name, url in remotes(git_dir).items() if _promises_blobs(git_dir, name)}


def is_partial(git_dir: Path) -> bool:
    """Whether reading one of the cache's repositories may make git fetch blobs."""
    return b"promisor" in (git_dir / "config").read_bytes()


def create(git_dir: Path, url: str | None = None) -> None:
    """Make a bare repository, whole or not at all: an empty one, or a clone without blobs."""
    draft = git_dir.with_name(f"{git_dir.name}.draft")
    remove_tree(draft, ignore_errors=True)
    if url:
        url = lend_credentials(url)
        check_answers(git_dir.parent, url)
        run(
            git_dir.parent, "clone", "--bare", "--quiet", "--origin=origin", "--filter=blob:none", "--", url, draft.name
        )
    else:
        run(git_dir.parent, "init", "--bare", "--quiet", draft.name)
    draft.rename(git_dir)


def fetch(git_dir: Path, remote: str, *refspecs: str) -> None:
    check_answers(git_dir, remote)
    run(git_dir, "--git-dir=.", "fetch", "--quiet", "--prune", "--no-tags", "--", remote, *refspecs)


def check_answers(folder: Path, remote: str) -> None:
    """Raise `GitFailed` if the server is silent. A transfer itself can have no time limit."""
    own = ["--git-dir=."] if (folder / "HEAD").exists() else []
    run(folder, *own, "ls-remote", "--", remote, "HEAD", timeout=ANSWER_SECONDS)


def remove_stale_locks(git_dir: Path) -> None:
    """Remove the locks that git leaves when it is killed. The caller holds the cache's lock, so none is live."""
    for lock in git_dir.rglob("*.lock"):
        lock.unlink(missing_ok=True)


def _promises_blobs(git_dir: Path, remote: str) -> bool:
    with suppress(GitFailed):
        return query(git_dir, "config", "--type=bool", f"remote.{remote}.promisor") == "true"
    return False


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
