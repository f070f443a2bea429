"""Makes a git repository of ONNX Runtime 1.21 that builds without GitHub, from Debian 13's source packages.

The source is upstream's. Its list of dependencies names archives made from Debian's packages of them.
"""

import hashlib
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

SUITE = "trixie"
PACKAGES = {
    "abseil_cpp": "abseil",
    "cudnn_frontend": "nvidia-cudnn-frontend",
    "cutlass": "nvidia-cutlass",
    "date": "howardhinnant-date",
    "dlpack": "dlpack",
    "eigen": "eigen3",
    "flatbuffers": "flatbuffers",
    "json": "nlohmann-json3",
    "microsoft_gsl": "ms-gsl",
    "onnx": "onnx",
    "protobuf": "protobuf",
    "pybind11": "pybind11",
    "pytorch_cpuinfo": "cpuinfo",
    "re2": "re2",
    "safeint": "safeint",
}
BOOST = "libboost1.83-dev"
MP11_PROJECT = """cmake_minimum_required(VERSION 3.10)
project(boost_mp11 CXX)
add_library(boost_mp11 INTERFACE)
add_library(Boost::mp11 ALIAS boost_mp11)
target_include_directories(boost_mp11 INTERFACE include)
"""
# Debian's cuDNN frontend is newer than upstream's, and has another name for this option.
CUDA_DEFINES = ("CUDNN_FRONTEND_BUILD_TESTS=OFF",)
# Debian has Eigen 3.4.0, which is older than the commit that upstream pins.
EIGEN_PATCH = "debian/patches/disable-propagate-nan-in-eigen3.patch"


def git(repo: Path, *arguments: str) -> str:
    author = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    return subprocess.check_output(["git", "-C", str(repo), *author, *arguments], text=True).strip()


def repository(folder: Path) -> Path:
    """Its one commit has the tag `debian`."""
    repo = folder / "onnxruntime"
    if repo.exists():
        return repo
    downloads = _download(folder / "debian")
    draft = _unpack(downloads, "onnxruntime", folder / "draft")
    with tarfile.open(next(downloads.glob("onnxruntime_*.debian.tar.*"))) as packaging:
        subprocess.run(["patch", "-sp1"], cwd=draft, input=packaging.extractfile(EIGEN_PATCH).read(), check=True)
    listed = (draft / "cmake" / "deps.txt").read_text()
    for name, archive in _dependency_archives(downloads, folder / "dependencies").items():
        line = f"{name};{archive.as_uri()};{hashlib.sha1(archive.read_bytes()).hexdigest()}"
        listed = re.sub(rf"(?m)^{name};.*", line, listed)
    (draft / "cmake" / "deps.txt").write_text(listed)
    # Debian leaves out the example models, and the build fails if there is none to copy.
    (draft / "onnxruntime" / "python" / "datasets" / "mul_1.onnx").touch()
    git(draft, "init", "--quiet", "--initial-branch=main")
    git(draft, "add", "--all", "--force")
    git(draft, "commit", "--quiet", "--message=Import Debian's source")
    git(draft, "tag", "debian")
    return draft.rename(repo)


def _download(folder: Path) -> Path:
    """From the mirror that this machine's apt uses, with lists of its own."""
    targets = subprocess.check_output(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian"])
    mirror = next(uri for uri in targets.decode().split() if "security" not in uri)
    (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    (folder / "sources.list").write_text(
        "".join(f"{kind} {mirror} {SUITE} main contrib\n" for kind in ("deb", "deb-src"))
    )
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": ""}
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={folder / path}" for name, path in places.items())]
    sources = ["source", "--download-only", "--only-source", "onnxruntime", *PACKAGES.values()]
    for arguments in (["update"], sources, ["download", BOOST]):
        subprocess.run([*apt, *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder


def _unpack(downloads: Path, package: str, target: Path) -> Path:
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    archive = next(path for path in downloads.glob(f"{package}_*.orig.tar.*") if path.suffix != ".asc")
    subprocess.run(["tar", "-xf", archive, "--strip-components=1", "-C", target], check=True)
    return target


def _dependency_archives(downloads: Path, folder: Path) -> dict[str, Path]:
    trees = {name: _unpack(downloads, package, folder / name) for name, package in PACKAGES.items()}
    boost = folder / "boost"
    subprocess.run(["dpkg", "-x", next(downloads.glob(f"{BOOST}_*.deb")), boost], check=True)
    trees["mp11"] = folder / "mp11"
    shutil.copytree(boost / "usr/include/boost/mp11", trees["mp11"] / "include/boost/mp11", dirs_exist_ok=True)
    shutil.copy(boost / "usr/include/boost/mp11.hpp", trees["mp11"] / "include/boost")
    (trees["mp11"] / "CMakeLists.txt").write_text(MP11_PROJECT)
    # ONNX Runtime fetches this for newer versions of protobuf. This one does not use it.
    trees["utf8_range"] = folder / "utf8_range"
    trees["utf8_range"].mkdir(exist_ok=True)
    (trees["utf8_range"] / "CMakeLists.txt").touch()
    for unread in ("onnx/onnx/backend/test/data", "cutlass/docs", "cutlass/media", "cutlass/test", "json/docs"):
        shutil.rmtree(folder / unread, ignore_errors=True)
    archives = {name: Path(shutil.make_archive(str(tree), "zip", folder, name)) for name, tree in trees.items()}
    for tree in (*trees.values(), boost):
        shutil.rmtree(tree)
    return archives
