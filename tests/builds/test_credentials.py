"""No token or password stays in the cache, or in the folder that `build` hands on."""

import zipfile
from dataclasses import replace

import pytest

from ort_builds.errors import BadCandidate
from ort_builds.index.build_record import BuildRecord, read_record, stamp
from ort_builds.index.private_options import with_given_values
from ort_builds.source import BuildOutcome, carried
from ort_common.devices import CPU
from private_server import PASSWORD, files_with_the_password, private_server
from scratch_repo import PACK, contents


def test_a_build_keeps_neither_its_command_nor_the_passwords_that_it_prints(
    scratch, scratch_cache, new_builder, build, tmp_path
):
    sound, broken = scratch.commit({"sound": ""}), scratch.commit({"sound": None})
    fetch = 'echo "error: cannot fetch http://me:$TOKEN@127.0.0.1/x"'
    command = f"TOKEN={PASSWORD}; {fetch}; test -e sound && {PACK}"
    (out := tmp_path / "out").mkdir()
    with new_builder(command) as builder:
        outcomes = [build(builder, commit) for commit in (sound, broken)]
        wheel, failure = (carried.pack(each, builder.kind(), out) for each in outcomes)
    assert "cannot fetch http://127.0.0.1/x" in failure.read_text()
    assert PASSWORD not in repr([outcomes, read_record(wheel)])
    assert files_with_the_password(out) + files_with_the_password(scratch_cache.root) == []

    quoting = replace(outcomes[1], error=f"no such key as {PASSWORD}")
    assert "no such key as (hidden)" in carried.pack(quoting, "kind", out, [command]).read_text()
    options = read_record(wheel).options
    assert with_given_values(options, command, None, [])[-2:] == ["--build-command", command]
    with pytest.raises(BadCandidate, match="in place of"), new_builder(options[-1]):
        pass


def test_a_wheel_that_holds_private_options_is_still_used_and_is_handed_on_without_them(tmp_path):
    flags = ["--use_dnnl", f"--cmake_extra_defines=KEY={PASSWORD}"]
    options = ["--build-in", f"docker run -e KEY={PASSWORD}", *(f"--build-flag={flag}" for flag in flags)]
    record = BuildRecord("a" * 40, "kind", "cpu", {"CFLAGS": f"-DKEY={PASSWORD}"}, options)
    with zipfile.ZipFile(old := tmp_path / "any-0-py3-none-any.whl", "w") as archive:
        archive.writestr("code.py", "pass")
    stamp(old, record, None)
    new = carried.pack(BuildOutcome(record.commit, old, record), "kind", tmp_path)
    assert PASSWORD not in repr(read_record(new)) and contents(new) == contents(old)
    assert all(carried.unpack([wheel], CPU)["kind"].cached(record.commit) for wheel in (old, new))
    shown = read_record(new).options
    assert shown == ["--build-in", "(hidden)", "--build-flag=--use_dnnl", "--build-flag=(hidden)"]
    assert with_given_values(shown, None, options[1], flags) == options


@pytest.mark.parametrize("is_a_clone", [False, True])
def test_a_repositorys_password_is_used_and_not_cached(scratch, scratch_cache, new_builder, build, is_a_clone):
    scratch.serve()
    with private_server(scratch.folder) as server:
        location = url = f"{server}/.git"
        if is_a_clone:
            scratch.git("remote", "add", "origin", url)
            location = str(scratch.folder)
        for text in ("cloned", "fetched"):
            commit = scratch.commit({"file": text})
            with new_builder(PACK, location) as builder:
                assert contents(build(builder, commit).wheel) == {"file": text}
    assert files_with_the_password(scratch_cache.root) == []
