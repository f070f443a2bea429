"""What is linked in place of the kernels that were left out. Each use of one is reported, so none goes unnoticed."""

from collections.abc import Collection
from pathlib import Path

from ort_builds.source.tree.edits import replace_in

REPORT_VARIABLE = "ORT_BISECT_LEFT_OUT"
"""Names a file, to which a process adds a line for each operator or function that it needed and the build lacks."""
REGISTRY = "onnxruntime/core/framework/kernel_registry.cc"

_REPORT = f"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
static void report(const char *name) {{
  const char *path = getenv("{REPORT_VARIABLE}");
  FILE *file = path ? fopen(path, "a") : NULL;
  if (file) {{ fprintf(file, "%s\\n", name); fclose(file); }}
  else fprintf(stderr, "ort-bisect: this lean build lacks %s, so it may not do what a full build does\\n", name);
}}
"""
_ON_LOOKUP = """
extern "C" void ort_bisect_looks_up(const char *name) {{
  static const char *const left_out[] = {{{names} NULL}};
  for (const char *const *each = left_out; *each; ++each)
    if (!strcmp(*each, name)) report(name);
}}
"""
_ASKED_IN_EVERY_SESSION = ("QLinearConv", "MaxPool", "AveragePool", "GlobalAveragePool")
"""`NhwcTransformer` asks for these by name. The answer matters only to nodes of that name, which ask for themselves."""


def watch_lookups(source: Path) -> bool:
    """Have the kernel registry say which operators it is asked for. False if it is written in an unknown way.

    Without its kernel, ONNX Runtime may fail, or silently pick another provider, expand the operator's function or
    skip a fusion or a constant folding. It asks the registry first in each case, with a node or with a name. So if it
    never asks for one that was left out, it does exactly what a full build does.
    """
    matters = " && ".join(rf'\1 != "{name}"' for name in _ASKED_IN_EVERY_SESSION)
    by_name = rf"GetMapKey(({matters} ? ort_bisect_looks_up(std::string(\1).c_str()) : void(), \1)"
    replace_in(source / REGISTRY, r"GetMapKey\(\s*(op_type|op_name)\b", by_name)
    lookup = r"GetMapKey\(\s*node\.OpType\(\)"
    watched = "GetMapKey((ort_bisect_looks_up(node.OpType().c_str()), node.OpType())"
    declaration = 'extern "C" void ort_bisect_looks_up(const char*);\n#line 1\n'
    return replace_in(source / REGISTRY, lookup, watched) and replace_in(source / REGISTRY, r"\A", declaration)


def code(operators: Collection[str], functions: Collection[str]) -> str:
    names = "".join(f'"{name}", ' for name in sorted(operators))
    traps = [
        f'void trap{number}() __asm__("{symbol}");\n'
        f'__attribute__((weak)) void trap{number}() {{ report("{symbol}"); _exit(70); }}\n'
        for number, symbol in enumerate(sorted(functions))
    ]
    return "".join([_REPORT, _ON_LOOKUP.format(names=names), *traps])


def linker_script(registrations: Collection[str], empty: str) -> str:
    """A script that makes each registration an alias of the empty one, which ONNX Runtime skips."""
    return "".join(f"PROVIDE_HIDDEN({symbol} = {empty});\n" for symbol in sorted(registrations)) or "\n"
