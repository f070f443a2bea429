"""A miniature of ONNX Runtime's source, with its layout and its way of registering kernels, that compiles in seconds.

Its wheel holds one library. `run(operator)` gives that kernel's number, or 0 where a real session would fall back.
"""

import subprocess
import sys
import zipfile

CPU = "onnxruntime/core/providers/cpu"
REGISTRY = "onnxruntime/core/framework/kernel_registry.cc"
HEADER = "include/core/framework/op_kernel.h"
OPERATORS = {"Relu": 1, "Conv": 2, "Softmax": 3, "MaxPool": 4}

SCRIPT = """
import argparse, pathlib, subprocess, zipfile
parser = argparse.ArgumentParser()
for flag in "--update --build --build_wheel --compile_no_warning_as_error".split():
    parser.add_argument(flag, action="store_true")
for flag in "--build_dir --config".split():
    parser.add_argument(flag)
parser.add_argument("--cmake_extra_defines", nargs="+")
args = parser.parse_args()
out = pathlib.Path(args.build_dir, args.config)
if args.update:
    defines = [f"-D{define}" for define in args.cmake_extra_defines]
    subprocess.check_call(["cmake", "-GNinja", "-Scmake", f"-B{out}", "-DCMAKE_BUILD_TYPE=Release", *defines])
if args.build:
    subprocess.check_call(["cmake", "--build", out])
    with zipfile.ZipFile(out / "onnxruntime-1-py3-none-any.whl", "w") as wheel:
        wheel.write(out / "libstate.so", "libstate.so")
"""
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(miniature CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CORE ${CMAKE_SOURCE_DIR}/../onnxruntime/core)
include_directories(../include ../onnxruntime)
foreach(part framework optimizer providers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CORE}/${part}/*.cc)
  add_library(onnxruntime_${part} STATIC ${sources})
endforeach()
add_library(state MODULE ../onnxruntime/python/module.cc)
target_link_libraries(state onnxruntime_optimizer onnxruntime_framework onnxruntime_providers -Wl,--no-undefined)
"""


def registration(operator):
    return f"BuildKernelCreateInfo<kCpuExecutionProvider_{operator}_kOnnxDomain_ver1>"


def kernel(operator, number, before=""):
    body = f"{before}\nONNX_CPU_OPERATOR_KERNEL({operator}, {number})"
    return f'#include "core/framework/op_kernel.h"\nnamespace onnxruntime {{\n{body}\n}}\n'


def optimiser(name, body):
    return f'#include "core/framework/op_kernel.h"\nnamespace onnxruntime {{\n{body}\nint {name}() {{ return Own(1); }}\n}}\n'


FILES = {
    "tools/ci_build/build.py": SCRIPT,
    "cmake/CMakeLists.txt": CMAKE,
    HEADER: """#pragma once
namespace onnxruntime {
bool Has(const char* name);
struct KernelCreateInfo { const char* name = nullptr; int (*run)() = nullptr; };
template <typename T> KernelCreateInfo BuildKernelCreateInfo();
#define ONNX_CPU_OPERATOR_KERNEL(name, value) \\
  template <> KernelCreateInfo BuildKernelCreateInfo<class kCpuExecutionProvider_##name##_kOnnxDomain_ver1>() { \\
    return {#name, [] { return value; }}; }
[[gnu::noinline]] inline int IsOptimised() {
#ifdef __OPTIMIZE__
  return 1;
#else
  return 0;
#endif
}
KernelCreateInfo Registered(int index);
int Run(const char* name), Unfold(int), OfferedToOtherProviders(), First(), Second(), Third(), Bridge(), Execute();
}
""",
    REGISTRY: """#include <string>
#include "core/framework/op_kernel.h"
namespace onnxruntime {
struct Node { std::string type; const std::string& OpType() const { return type; } };
static std::string GetMapKey(std::string_view type) { return std::string(type); }
bool Has(const char* name) { std::string_view op_type = name; return GetMapKey(op_type).size(); }
int Run(const char* name) {
  Node node{name};
  auto key = GetMapKey(node.OpType());
  for (int index = 0; index < 5; index++)
    if (auto info = Registered(index); info.name && key == info.name) return info.run();
  return 0;
}
}
""",
    f"{CPU}/cpu_execution_provider.cc": f"""#include "core/framework/op_kernel.h"
namespace onnxruntime {{
template <> KernelCreateInfo BuildKernelCreateInfo<void>() {{ return {{}}; }}
{"".join(f"class kCpuExecutionProvider_{operator}_kOnnxDomain_ver1;" for operator in OPERATORS)}
KernelCreateInfo Registered(int index) {{
  static KernelCreateInfo (*const table[])() = {{BuildKernelCreateInfo<void>, {", ".join(map(registration, OPERATORS))}}};
  return table[index]();
}}
}}
""",
    f"{CPU}/cpu_provider_shared.cc": '#include "core/framework/op_kernel.h"\nint onnxruntime::Bridge() { return OfferedToOtherProviders(); }\n',
    f"{CPU}/activation/activations.cc": kernel("Relu", 1),
    f"{CPU}/nn/conv.cc": "int Global();\n" + kernel("Conv", "Unfold(Global())"),
    f"{CPU}/nn/pool.cc": kernel("MaxPool", 4),
    f"{CPU}/nn/generic.cc": "int Global() { return 1; }\n",
    f"{CPU}/nn/helpers.cc": "namespace onnxruntime {\nint Unfold(int size) { return 2 * size; }\n}\n",
    f"{CPU}/math/softmax.cc": kernel("Softmax", 3, "int OfferedToOtherProviders() { return 7; }"),
    "onnxruntime/core/framework/executor.cc": '#include "core/framework/op_kernel.h"\nint onnxruntime::Execute() { return IsOptimised(); }\n',
    # Joined, the second would call the first's overload, and the third would clash with a name that hides in a macro.
    "onnxruntime/core/optimizer/a.cc": optimiser(
        "First", "  static int hidden;\nstatic int Own(int) { return 1 + hidden + (IsOptimised() > 1); }"
    ),
    "onnxruntime/core/optimizer/b.cc": optimiser("Second", "static int Own(long) { return 20; }"),
    "onnxruntime/core/optimizer/c.cc": optimiser(
        "Third", "  static int hidden;\n  static int Own(char) { return 300 + hidden; }"
    ),
    "onnxruntime/python/module.cc": """#include <cstring>
#include "core/framework/op_kernel.h"
using namespace onnxruntime;
extern "C" int run(const char* name) {
  if (!strcmp(name, "optimisers")) return First() + Second() + Third();
  if (*name == '?') return Has(name + 1);
  if (!strcmp(name, "optimised")) return Execute();
  return strcmp(name, "bridge") ? Run(name) : Bridge();
}
""",
    "docs/FAQ.md": "",
}


def run(wheel, folder, name):
    """What the library gives, or None if it ended the process; and what it reported as left out."""
    library, report = zipfile.ZipFile(wheel).extract("libstate.so", folder), folder / "left-out"
    report.write_text("")
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).run(sys.argv[2].encode()))"
    done = subprocess.run(
        [sys.executable, "-Sc", code, library, name], env={"ORT_BISECT_LEFT_OUT": str(report)}, capture_output=True
    )
    return None if done.returncode else int(done.stdout), report.read_text().split()
