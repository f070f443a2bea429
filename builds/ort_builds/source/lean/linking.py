"""Rewrites the edges that link, for the objects that a lean build has."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ort_builds.source.steps.ninja import Edge
from ort_common.devices import DEVICES

MAIN = ""
_PROVIDER_LIBRARIES = {device.target for device in DEVICES.values() if device.has_own_library}
NO_UNDEFINED = "-Wl,--no-undefined,--ignore-unresolved-symbol=Provider_GetHost"
"""A provider gets that one function from a library that is loaded before it."""


def library_of(edge: Edge) -> str:
    """The library that its code ends in: that of a provider that is loaded at run time, or else the main one."""
    # Parts of a provider may be object libraries of their own, such as `onnxruntime_providers_cuda_llm`.
    return next((name for name in _PROVIDER_LIBRARIES if f"{edge.target}_".startswith(f"{name}_")), MAIN)


def link_edges(
    edges: Sequence[Edge],
    objects: Mapping[str, str | None],
    untimed: Collection[str],
    stand_ins: Mapping[str, list[str]],
) -> list[Edge]:
    """`objects` says which object takes the place of each of CMake's. `stand_ins` has more inputs by library.

    Of an inline function, the linker keeps the first copy that it meets. So optimised objects are linked before any
    others, or code that is timed could end up calling an unoptimised copy.
    """
    programs = {edge.output for edge in edges if "EXECUTABLE_LINKER" in edge.rule}
    rewritten, timed_archives, split_off = [], set(), {}
    for edge in edges:
        inputs = list(dict.fromkeys(filter(None, (objects.get(path, path) for path in edge.inputs))))
        if edge.output == "all":
            inputs = [path for path in inputs if path not in programs]
        if "STATIC_LIBRARY_LINKER" in edge.rule and (timed := [path for path in inputs if path not in untimed]):
            timed_archives.add(edge.output)
            if rest := [path for path in inputs if path in untimed]:
                split_off[edge.output] = name = edge.output.removesuffix(".a") + "-untimed.a"
                rewritten.append(
                    replace(edge, outputs=[name], inputs=rest, variables=edge.variables | {"TARGET_FILE": name})
                )
            inputs = timed
        rewritten.append(replace(edge, inputs=inputs))
    for index, edge in enumerate(rewritten):
        if "LINK_LIBRARIES" in edge.variables and re.search("_(SHARED|MODULE)_LIBRARY_LINKER", edge.rule):
            libraries = edge.variables["LINK_LIBRARIES"]
            own = list(dict.fromkeys(word for word in libraries.split() if word in timed_archives))
            more = [split_off[name] for name in own if name in split_off]
            is_linked = library_of(edge) != MAIN or "libonnxruntime_framework.a" in own
            extra = stand_ins.get(library_of(edge), []) if is_linked else []
            late = [path for path in edge.inputs if path in untimed]
            words = [*extra, *_group(own), *late, *_group([libraries, *more])]
            # Otherwise a provider that lacks a function would link, and fail only on a GPU.
            if library_of(edge) != MAIN:
                words.append(NO_UNDEFINED)
            variables = edge.variables | {"LINK_LIBRARIES": " ".join(words)}
            first, implicit = [path for path in edge.inputs if path not in late], [*edge.implicit, *late, *more, *extra]
            rewritten[index] = replace(edge, inputs=first, implicit=implicit, variables=variables)
    return rewritten


def _group(archives: list[str]) -> list[str]:
    return ["-Wl,--start-group", *archives, "-Wl,--end-group"] if archives else []
