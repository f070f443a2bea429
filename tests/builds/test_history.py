import itertools
import shutil
import socket
import subprocess

import pytest

from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit, Repository, clones
from scratch_repo import snapshot

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def ids(scratch):
    """Two release branches off main, and a merged topic between their branch points."""
    ids = {"base": scratch.commit({"VERSION_NUMBER": "1.1.0\n"})}
    scratch.git("switch", "-qc", "rel-1.1")
    ids["old"] = scratch.commit({"pick": "1"})
    scratch.git("tag", "-a", "v1.1.0", "-m", "Release")
    scratch.git("switch", "-qc", "topic", "main")
    ids["topic"] = scratch.commit({"topic": "1"})
    scratch.git("switch", "-q", "main")
    ids["main"] = scratch.commit({"VERSION_NUMBER": "1.2.0\n"}, "Bump (#12)")
    scratch.git("merge", "-q", "--no-ff", "topic", "-m", "Merge")
    ids["merge"] = scratch.git("rev-parse", "HEAD")
    scratch.git("switch", "-qc", "rel-1.2")
    ids["new"] = scratch.commit({"pick": "2"})
    scratch.git("tag", "v1.2.0")
    scratch.git("switch", "-q", "main")
    scratch.git("update-ref", "refs/pull/7/head", ids["topic"])
    return ids


@pytest.fixture(params=["folder", "url"])
def repo(request, ids, scratch, scratch_cache):
    return Repository.open(str(scratch.folder) if request.param == "folder" else scratch.serve(), scratch_cache)


def test_path_goes_back_to_the_branch_point_and_out_again(repo, ids):
    path = repo.path(repo.release_commit("1.1.0", None), repo.release_commit("1.2.0", None))
    assert [commit.id for commit in path] == [ids[name] for name in ("old", "base", "main", "merge", "new")]
    assert [repo.version_at(commit) for commit in (path[0], path[-1])] == ["1.1.0", "1.2.0"]


def test_neighbours_on_any_path_are_parent_and_child(ids, scratch, scratch_cache):
    repo = Repository.open(str(scratch.folder), scratch_cache)
    for older, newer in itertools.product(map(repo.resolve, ids.values()), repeat=2):
        path = repo.path(older, newer)
        assert (path[0], path[-1]) == (older, newer)
        assert all(a.id in b.parents or b.id in a.parents for a, b in itertools.pairwise(path))


def test_revisions_and_pull_requests_resolve(repo, ids):
    expected = {"main~1": "main", "rel-1.1": "old", "pr/7": "topic", "pr/12": "main", ids["new"][:9]: "new"}
    assert {revision: repo.resolve(revision).id for revision in expected} == {r: ids[n] for r, n in expected.items()}


@pytest.mark.parametrize("revision", ["nothing", "pr/99", "--all", "main:VERSION_NUMBER", "main~1..main", ""])
def test_what_names_no_commit_is_refused(ids, scratch, scratch_cache, revision):
    with pytest.raises(BadCandidate, match="not a release"):
        Repository.open(str(scratch.folder), scratch_cache).resolve(revision)


def test_a_release_without_a_tag_is_found_by_its_wheels_commit(repo, ids):
    assert repo.release_commit("1.3.0", ids["main"][:8]).id == ids["main"]
    with pytest.raises(Unavailable, match=r"no tag v1\.3\.0"):
        repo.release_commit("1.3.0", None)


def test_a_merge_is_compared_with_the_parent_on_the_path(repo, ids):
    through_topic = repo.path(repo.resolve(ids["topic"]), repo.resolve(ids["merge"]))
    assert repo.changed_paths(through_topic) == {ids["topic"]: ["topic"], ids["merge"]: ["VERSION_NUMBER"]}


def test_a_users_clone_without_blobs_is_only_read(ids, scratch, scratch_cache, tmp_path):
    theirs = tmp_path / "theirs"
    subprocess.run(["git", "clone", "-q", "--filter=blob:none", "--no-checkout", scratch.serve(), theirs], check=True)
    before = snapshot(theirs)
    repo = Repository.open(str(theirs), scratch_cache)
    assert repo.version_at(repo.resolve("pr/7")) == "1.1.0"
    assert repo.resolve("rel-1.2").id == ids["new"]
    assert snapshot(theirs) == before


def test_a_clone_is_brought_up_to_date_and_works_offline(ids, scratch, scratch_cache, tmp_path):
    url = scratch.serve()
    Repository.open(url, scratch_cache)
    later = scratch.commit({"later": "1"})
    assert Repository.open(url, scratch_cache).resolve("main").id == later
    scratch.folder.rename(tmp_path / "moved")
    offline = Repository.open(url, scratch_cache)
    assert offline.stale and offline.resolve("main").id == later


def test_a_silent_server_is_given_up_without_showing_the_password(scratch_cache, monkeypatch):
    monkeypatch.setattr(clones, "ANSWER_SECONDS", 1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(Unavailable, match="no answer") as raised:
        Repository.open(f"http://me:secret@127.0.0.1:{server.getsockname()[1]}/ort.git", scratch_cache)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("name", ["", "missing"])
def test_a_folder_that_is_no_repository_is_refused(tmp_path, scratch_cache, name):
    with pytest.raises(BadCandidate, match="--repo"):
        Repository.open(str(tmp_path / name), scratch_cache)


@pytest.mark.parametrize(
    ("subject", "body", "numbers"),
    [
        ("Cherry-picks for 1.2 (#50)", "- #41\n- microsoft/onnxruntime/pull/42\nFixes #9, onnx#3", [41, 42]),
        ("Round two (#50)", "* Speed up Conv (#41)\n\n* Mend Pad (#42)\n* Speed up Conv (#41)", [41, 42]),
        ("Speed up Conv (#50)", "Follows #41.", []),
    ],
)
def test_squashed_pull_requests_are_named(scratch, scratch_cache, subject, body, numbers):
    repo = Repository.open(str(scratch.folder), scratch_cache)
    assert repo.squashed_prs(Commit("0" * 40, subject, (), body)) == numbers
