"""The shim declares ONNX Runtime's C API by hand, since wheels ship no header. Debian's package has the real one."""

import os
import platform
import re
import subprocess

import pytest

from ort_builds.native.shim_library import SOURCES

pytestmark = pytest.mark.wheels

PACKAGE, SUITE = "libonnxruntime-dev", "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
ENTRY = re.compile(r"X\((\d+), [^,]+, (\w+),[\s\\]*\(([^()]*)\)\)")
CUDA_OPTIONS = re.compile(r"typedef struct \{([^{}]*)\} CudaOptions;")


def output_of(*command, folder=None):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True, timeout=300).stdout


def configured_mirror():
    """Where apt gets this system's own packages."""
    codename = platform.freedesktop_os_release()["VERSION_CODENAME"]
    wanted = f"Release: {codename}", "Component: main"
    return output_of("apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)", *wanted).split()[0]


def download_header(folder):
    """With lists of its own, so that the system's apt is left as it is."""
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {configured_mirror()} {SUITE} main\n")
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": folder / "none",
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
        "Acquire::Languages": "none",
        "Acquire::Retries": 3,
    }
    (folder / "no-hooks.conf").write_text("#clear APT::Update;\n")
    apt = ["apt-get", "-c", folder / "no-hooks.conf", *(f"-o{key}={value}" for key, value in settings.items())]
    output_of(*apt, "update")
    output_of(*apt, "download", PACKAGE, folder=folder)
    output_of("dpkg-deb", "--extract", *folder.glob("*.deb"), folder / "files")
    return next(folder.rglob("onnxruntime_c_api.h"))


@pytest.fixture(scope="module")
def header(request, tmp_path_factory):
    kept = request.config.cache.mkdir("debian") / "onnxruntime_c_api.h"
    if not kept.exists():
        try:
            kept.write_bytes(download_header(tmp_path_factory.mktemp("apt")).read_bytes())
        except (OSError, LookupError, subprocess.SubprocessError) as error:
            problem = f"cannot get Debian's {PACKAGE}: {getattr(error, 'stderr', None) or error}"
            if os.environ.get("CI"):
                pytest.fail(problem)
            pytest.skip(problem)
    return kept


def evaluate(expressions, header, folder):
    """The value of each C expression, where both headers are included."""
    prints = "\n".join(f'printf("%zu\\n", (size_t)({expression}));' for expression in expressions)
    includes = "".join(f'#include "{path}"\n' for path in ("stdio.h", header, SOURCES / "api.h"))
    (folder / "probe.c").write_text(f"{includes}int main(void) {{ const OrtApi *api = NULL; {prints} }}")
    compiled = subprocess.run(["cc", "probe.c", "-o", "probe"], cwd=folder, capture_output=True, text=True)
    assert not compiled.returncode, compiled.stderr
    return list(map(int, output_of(folder / "probe").split()))


def test_each_function_has_its_slot_and_its_number_of_parameters(header, tmp_path):
    declared = (SOURCES / "api.h").read_text()
    entries = ENTRY.findall(declared)
    assert len(entries) == declared.count("    X(")
    minor, length = evaluate(["ORT_API_VERSION", "sizeof(OrtApi) / sizeof(void *)"], header, tmp_path)
    lengths = re.search(r"KNOWN_LENGTHS\[\] = \{(.*?)\}", (SOURCES / "table.c").read_text())[1].split(",")
    assert int(lengths[minor - 12]) == length

    # A function that is newer than the header must lie past the end of its table.
    known = set(re.findall(r"\w+", output_of("cc", "-E", header)))
    slots = {name: int(slot) for slot, name, _ in entries if name in known}
    assert all(int(slot) >= length for slot, name, _ in entries if name not in slots)
    real = evaluate([f"offsetof(OrtApi, {name}) / sizeof(void *)" for name in slots], header, tmp_path)
    assert slots == dict(zip(slots, real, strict=True))

    # The compiler refuses a call with another number of arguments.
    zeros = {name: ", ".join("0" for _ in parameters.split(",")) for _, name, parameters in entries if name in slots}
    evaluate([f"sizeof(api->{name}({arguments}), 0)" for name, arguments in zeros.items()], header, tmp_path)


def test_cudas_options_lie_where_the_shim_reads_them(header, tmp_path):
    fields = re.findall(r"(\w+)[,;]", CUDA_OPTIONS.search((SOURCES / "api.h").read_text())[1])
    ours, real = (
        evaluate([f"offsetof({struct}, {field})" for field in fields], header, tmp_path)
        for struct in ("CudaOptions", "OrtCUDAProviderOptions")
    )
    assert len(fields) == 8 and ours == real
