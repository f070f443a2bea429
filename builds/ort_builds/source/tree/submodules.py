"""Checks out the submodules that a build may read."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ort_builds.history import Repository
from ort_builds.history.commands import GitFailed, query
from ort_builds.source.recipe import Recipe

# These serve tests, training, other platforms and other providers. Each comes if a build flag holds its word.
_ONLY_FOR = {
    "wasm": ("emsdk",),
    "test": ("googletest", "libprotobuf-mutator"),
    "benchmark": ("googlebenchmark",),
    "training": ("tensorboard", "cxxopts"),
    "xnnpack": ("XNNPACK", "pthreadpool", "FP16"),
    "tensorrt": ("onnx-tensorrt",),
    "tvm": ("tvm",),
    "coreml": ("coremltools",),
    "extensions": ("onnxruntime-extensions",),
    "mimalloc": ("mimalloc",),
    "rocm": ("composable_kernel",),
    "winml": ("wil",),
}


def update_submodules(git: Callable[..., str], source: Path, repo: Repository, recipe: Recipe) -> list[str]:
    """Returns an error for each that could not be fetched. The build may well do without it."""
    # Local submodules are as trusted as the build script that is about to run.
    update = ["-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--init", "--force"]
    problems = []
    for name, path in _wanted(git, source, repo, recipe).items():
        git("submodule", "--quiet", "sync", "--recursive", "--", path)
        if ((theirs := repo.names_dir / "modules" / name) / "objects").is_dir():
            with suppress(GitFailed):  # The user's copy saves a download where it holds the commit.
                git("-c", f"submodule.{name}.url={theirs}", *update, "--", path)
            git("submodule", "--quiet", "sync", "--", path)
        # The submodules of ORT's dependencies are for their own tests, except those of the TensorRT parser.
        nested = ["--recursive"] if recipe.build_command or path.endswith("tensorrt") else []
        try:
            git(*update, *nested, "--", path)
        except GitFailed as error:
            problems.append(f"the submodule {path} could not be fetched: {error}")
    git("submodule", "--quiet", "foreach", "--recursive", "git clean -ffdxq")
    return problems


def _wanted(git: Callable[..., str], source: Path, repo: Repository, recipe: Recipe) -> dict[str, str]:
    """Paths by name."""
    declared = _settings(git("config", "--null", "--list", "--file=.gitmodules"))
    settings = declared | _settings(query(repo.names_dir, "config", "--null", "--list"))
    unread = set() if recipe.build_command else _unread(source, recipe)
    present = {entry.partition("\t")[2] for entry in git("ls-files", "-sz").split("\0") if entry.startswith("160000")}
    return {
        name: path
        for (name, key), path in declared.items()
        if key == "path"
        and path in present
        and Path(path).name not in unread
        and settings.get((name, "update")) != "none"
        and settings.get((name, "active"), "").lower() not in ("false", "no", "off", "0")
    }


def _unread(source: Path, recipe: Recipe) -> set[str]:
    asked = " ".join([*(device.folder for device in recipe.device.chain), *recipe.flags]).lower()
    unread = {name for word, names in _ONLY_FOR.items() if word not in asked for name in names}
    listed = source / "cmake" / "deps.txt"
    downloaded = [line.partition(";")[0] for line in listed.read_text("utf-8").splitlines()] if listed.exists() else []
    return unread | set(downloaded)


def _settings(listing: str) -> dict[tuple[str, str], str]:
    """By submodule and key, the values in what `git config --null --list` printed."""
    settings = {}
    for entry in listing.split("\0"):
        if entry.startswith("submodule."):
            full_key, _, value = entry.removeprefix("submodule.").partition("\n")
            name, _, key = full_key.rpartition(".")
            settings[name, key] = value
    return settings
