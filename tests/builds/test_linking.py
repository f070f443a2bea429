from ort_builds.source.lean.linking import link_edges
from ort_builds.source.steps.ninja import Edge


def test_unoptimised_objects_are_linked_after_all_optimised_ones():
    archive = Edge(["run.a"], "CXX_STATIC_LIBRARY_LINKER", ["plan.o", "run.o"])
    module = Edge(["module.so"], "CXX_MODULE_LIBRARY_LINKER", ["schema.o", "state.o"])
    module.variables["LINK_LIBRARIES"] = "run.a"
    edges = {edge.output: edge for edge in link_edges([archive, module], {}, {"plan.o", "schema.o"}, {})}
    linked = edges["module.so"]
    words = [*linked.inputs, *linked.variables["LINK_LIBRARIES"].split()]
    objects = [name for word in words for name in (edges[word].inputs if word in edges else [word]) if ".o" in name]
    assert list(dict.fromkeys(objects)) == ["state.o", "run.o", "schema.o", "plan.o"]
    assert "schema.o" in linked.implicit
