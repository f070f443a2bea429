"""Suspects by their lines, in a history whose source has ONNX Runtime's shape."""

import onnx
import pytest

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.suspects import Evidence, rank
from ort_bisect.suspects.nodes import attribute_words
from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_common.devices import CPU
from ort_common.system.files import remove_tree
from ort_profiles.records import Finding
from scratch_repo import ScratchRepo

KERNELS = "onnxruntime/core/providers/cpu"
MANY, RESIZE = f"{KERNELS}/math/element_wise_ops.cc", f"{KERNELS}/tensor/upsample.cc"
HELPER, GRAPH = f"{KERNELS}/math/spans.h", "onnxruntime/core/graph/graph.cc"
DEPS, LOGITS = "cmake/deps.txt", "onnxruntime/contrib_ops/cpu/transformers/logits_processor.cc"
NEON, AVX = "onnxruntime/core/mlas/lib/sgemm_neon.cpp", "onnxruntime/core/mlas/lib/sgemm_avx2.cpp"
FILES = {
    MANY: """#include "spans.h"
ONNX_CPU_OPERATOR_KERNEL(Log, 13, Log<float>);
ONNX_CPU_OPERATOR_KERNEL(Pow, 13, Pow);

Status Log<T>::Compute(Context* context) {
  EigenMap(y) = EigenMap(x).log(first, second);
}

void RaiseAll(Span x) {
  raise_each(x);
}

Status Pow::Compute(Context* context) {
  RaiseAll(SpanOf(context));
}
""",
    HELPER: "Span SpanOf(Context* context) {\n  return whole(context);\n}\nvoid Unused() {\n  idle();\n}\n",
    RESIZE: """ONNX_CPU_OPERATOR_KERNEL(Resize, 13, Upsample);
void UpsampleNearest() {
  pick();
}
void UpsampleBilinear() {
  blend();
}
void Upsample<MLFloat16>::Compute() {
  widen();
}
void Upsample<T>::Compute() {
  prepare();
  UpsampleNearest();
  UpsampleBilinear();
}
""",
    DEPS: "eigen;https://host/archive/aaa/eigen.zip;1\nonnx;https://host/archive/refs/tags/v1.12.0.zip;2\n",
    LOGITS: "void Process() {\n  sample();\n}\n",
    GRAPH: "void Resolve() {\n  sort();\n  infer();\n}\n",
    NEON: "void Kernel() {\n  multiply();\n}\n",
    AVX: "void Kernel() {\n  multiply();\n}\n",
}


class History(ScratchRepo):
    def __init__(self, folder):
        super().__init__(folder / "repo")
        self.cache = Cache(folder / "cache")
        self.git("tag", "good", self.commit(FILES))

    def edit(self, subject, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        return self.commit({file: text.replace(old, new)}, subject)

    def path(self, location=None):
        repo = Repository.open(location or str(self.folder), self.cache)
        return CommitPath(repo, repo.path(repo.resolve("good"), repo.resolve("main")))

    def suspects(self, evidence):
        """By subject, those that the evidence points at, likeliest first."""
        ranked = sorted(rank(self.path(), CPU, evidence).suspects, key=lambda each: -each.weight)
        return {each.commit.subject: each.fit for each in ranked if each.fit.score}

    def release_with(self, *edits):
        """The good release gets these on a branch of its own."""
        self.git("checkout", "--quiet", "-b", "release")
        for edit in edits:
            self.edit(*edit)
        self.git("tag", "--force", "good")
        self.git("checkout", "--quiet", "main")

    def returns_of(self, step):
        path = self.path()
        places = path.returns_of(path.between(*path.commits[step : step + 2]), CPU)
        return [path.commits[place].subject for place in places]


@pytest.fixture
def history(tmp_path):
    return History(tmp_path)


def slower(operator, inputs="float[4]", attributes=()):
    return Evidence([Finding("slower-op", operator, "", figures={"inputs": inputs})], attributes={operator: attributes})


def test_only_the_hunks_of_the_operator_and_of_what_it_calls_count(history):
    history.edit("other kernel", MANY, ".log(", ".log2(")
    history.edit("helper", MANY, "raise_each(x)", "raise_slowly(x)")
    history.edit("header", HELPER, "whole(", "checked(")
    history.edit("unused", HELPER, "idle(", "rest(")
    found = history.suspects(slower("Pow"))
    assert {subject: fit.reason for subject, fit in found.items()} == {
        "helper": "changes Pow's kernel (element_wise_ops.cc)",
        "header": "changes code that Pow's kernel shares (spans.h)",
    }
    assert found["helper"].lines == [f"{MANY}: void RaiseAll(Span x) {{", "- raise_each(x);", "+ raise_slowly(x);"]


def test_reformatting_comments_and_a_file_of_a_like_name_are_no_reason(history):
    history.edit("wrap", MANY, "log(first, second);", "log(\n      first,\n      second);")
    history.edit("comment", MANY, "  EigenMap(y)", "  // The logarithm.\n  EigenMap(y)")
    history.edit("logits", LOGITS, "sample()", "draw()")
    assert history.suspects(slower("Log")) == {}
    assert rank(history.path(), CPU, slower("Log")).reaches_code is False


def test_lines_that_change_their_order_count(history):
    history.edit("swap", RESIZE, "  prepare();\n  UpsampleNearest();", "  UpsampleNearest();\n  prepare();")
    assert list(history.suspects(slower("Resize"))) == ["swap"]


def test_changes_that_both_releases_hold_or_that_are_reverted_do_not_count(history):
    history.release_with(("Pow: round 1", MANY, "RaiseAll(SpanOf", "RaiseAll(2 * SpanOf"))
    history.edit("Mend Pow", MANY, "RaiseAll(SpanOf", "RaiseAll(2 * SpanOf")
    history.edit("first coming", MANY, "raise_each", "raise_slowly")
    history.edit("going", MANY, "raise_slowly", "raise_each")
    history.edit("return", MANY, "raise_each", "raise_slowly")
    assert list(history.suspects(slower("Pow"))) == ["return"]


def test_a_line_that_is_later_rewritten_counts_for_less(history):
    history.edit("adds", MANY, "  raise_each(x);", "  wait(x);\n  raise_each(x);")
    history.edit("renames", MANY, "wait(x)", "pause(x)")
    assert list(history.suspects(slower("Pow"))) == ["renames", "adds"]


@pytest.mark.parametrize(
    ("inputs", "mode", "order"),
    [
        ("float[4]", "nearest", ["nearest", "all", "linear", "half"]),
        ("float[4]", "linear", ["linear", "all", "nearest", "half"]),
        ("float16[4]", "cubic", ["half", "all", "nearest", "linear"]),
    ],
)
def test_the_nodes_attributes_and_element_type_are_favoured(history, inputs, mode, order):
    for subject, call in {"all": "prepare", "nearest": "pick", "linear": "blend", "half": "widen"}.items():
        history.edit(subject, RESIZE, f"{call}()", f"{call}(2)")
    words = attribute_words([onnx.helper.make_node("Resize", [], [], mode=mode)])
    assert list(history.suspects(slower("Resize", inputs, words))) == order


def test_attributes_at_their_default_say_nothing_but_for_the_mode():
    nodes = [onnx.helper.make_node("MaxPool", [], [], ceil_mode=1, storage_order=0, kernel_shape=[2])]
    assert attribute_words([*nodes, onnx.helper.make_node("Resize", [], [])]) == ["ceil_mode", "nearest"]


@pytest.mark.parametrize(("machine", "order"), [("x86_64", [AVX, NEON]), ("aarch64", [NEON, AVX])])
def test_other_hardware_is_discounted(history, monkeypatch, machine, order):
    monkeypatch.setattr("platform.machine", lambda: machine)
    for file in (NEON, AVX):
        history.edit(file, file, "multiply()", "multiply(2)")
    assert list(history.suspects(slower("MatMul"))) == order


def test_an_operator_is_followed_to_the_dependencies_that_it_uses(history):
    history.edit("new eigen", DEPS, "aaa", "bbb")
    history.edit("same eigen, other host", DEPS, "eigen;https://host", "eigen;https://mirror")
    history.edit("new onnx", DEPS, "v1.12.0", "v1.13.0")
    inlined = Finding("graph-changed", "", "", figures={"added": ["Less", "Where"], "removed": ["Clip"]})
    (eigen,) = history.suspects(slower("Log")).items()
    assert (eigen[0], eigen[1].reason) == (
        "new eigen",
        "changes the version of Eigen, which Log's kernel uses (deps.txt)",
    )
    assert list(history.suspects(Evidence([inlined]))) == ["new onnx"]
    assert [rank(history.path(), CPU, slower(each)).reaches_code for each in ("Log", "Pow")] == [True, False]
    assert rank(history.path(), CPU, Evidence()).reaches_code is None


def test_an_error_points_at_the_commit_that_words_it(history):
    history.edit("same file", GRAPH, "sort()", "sort(nodes)")
    history.edit("check", GRAPH, "infer();", 'ORT_ENFORCE(is_sorted, "The nodes must be in order: ", name);')
    history.edit("elsewhere", LOGITS, "sample()", "draw()")
    error = "Fail: /src/onnxruntime/core/graph/graph.cc:12 is_sorted was false. The nodes must be in order: add_1"
    assert list(history.suspects(Evidence(error=error))) == ["check", "same file"]


def test_a_clone_without_blobs_fetches_all_that_it_reads_in_one_request(history, tmp_path):
    for number in range(4):
        history.edit(f"edit {number}", MANY, "raise_each(x", f"raise_each(x{number}")
    path = history.path(history.serve())
    assert all(each.fit.lines for each in rank(path, CPU, slower("Pow")).suspects)
    assert len(list(tmp_path.glob("cache/clones/*/objects/pack/*.promisor"))) == 2  # The clone, and one fetch.


def test_without_blobs_paths_still_count_and_claim_no_more(history):
    history.edit("kernel", RESIZE, "pick()", "pick(2)")
    history.edit("graph", GRAPH, "sort()", "sort(nodes)")
    path = history.path(history.serve())
    remove_tree(history.folder)
    ranking = rank(path, CPU, slower("Resize"))
    assert [each.fit.reason for each in ranking.suspects] == [
        "may change Resize's kernel (upsample.cc)",
        "can change the wheel",
    ]
    assert ranking.problem and ranking.reaches_code is None


def test_a_cherry_pick_that_names_no_pull_request_is_known_by_its_lines(history):
    history.release_with(("Round 1", MANY, "raise_each", "raise_quickly"))
    history.edit("Other", MANY, ".log(", ".log2(")
    history.edit("The fix", MANY, "raise_each", "raise_quickly")
    assert history.returns_of(0) == ["The fix"]


def test_a_commit_is_taken_back_when_its_lines_go_whatever_the_message_says(history):
    history.edit("Slow", MANY, "raise_each", "raise_slowly")
    history.edit("Lasting", MANY, ".log(", ".log2(")
    history.edit("Tidy up", MANY, "raise_slowly", "raise_quickly")
    assert (history.returns_of(0), history.returns_of(1)) == (["Tidy up"], [])


def test_the_same_line_in_another_kernel_undoes_nothing(history):
    history.commit({MANY: FILES[MANY].replace("  EigenMap(y)", "  wait();\n  EigenMap(y)")})
    history.git("tag", "--force", "good")
    history.edit("adds", MANY, "  raise_each(x);", "  wait();\n  raise_each(x);")
    history.edit("removes", MANY, "  wait();\n  EigenMap(y)", "  EigenMap(y)")
    assert list(history.suspects(slower("Pow"))) == ["adds"]


def test_a_fix_that_returns_within_a_part_does_not_return_beyond_it(history):
    history.release_with(("picked", MANY, "raise_each(x)", "raise_quickly(x)"))
    history.edit("original", MANY, "raise_each(x)", "raise_quickly(x)")
    history.edit("later", GRAPH, "sort()", "order()")
    path = history.path()
    assert path.returns_of(path.between(path.commits[0], path.commits[1]), CPU) == [2]
    assert path.returns_of(path.between(path.commits[0], path.commits[2]), CPU) == []


def test_a_kernel_whose_lines_change_their_order_is_not_called_unchanged(history):
    history.edit("reorder", RESIZE, "  prepare();\n  UpsampleNearest();\n", "  UpsampleNearest();\n  prepare();\n")
    assert rank(history.path(), CPU, slower("Resize")).reaches_code


def test_a_definition_that_moves_as_a_whole_is_no_change_of_its_kernel(history):
    definition = "void UpsampleNearest() {\n  pick();\n}\n"
    moved = FILES[RESIZE].replace(definition, "") + definition
    history.edit("move", RESIZE, FILES[RESIZE], moved)
    assert rank(history.path(), CPU, slower("Resize")).reaches_code is False
