import pytest

from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.suspects import Evidence, rank
from ort_builds.cache.entries import Cache
from ort_builds.history import Repository
from ort_common.devices import DEVICES
from ort_profiles.records import Finding
from scratch_repo import ScratchRepo

CORE = "onnxruntime/core"
CHANGES = {
    "docs": {"docs/Guide.md": "Work();"},
    "test": {"onnxruntime/test/providers/cpu/tensor/resize_op_test.cc": "Work();"},
    "rocm": {f"{CORE}/providers/rocm/tensor/resize.cc": "Work();"},
    "upsample": {f"{CORE}/providers/cpu/tensor/upsample.cc": "void Resize() {}"},
    "registered": {
        f"{CORE}/providers/cpu/nn/misc.cc": "ONNX_CPU_OPERATOR_KERNEL(\n    Wobble,\n    13, Odd);\nvoid Odd() {}"
    },
    "table": {f"{CORE}/providers/cpu/cpu_execution_provider.cc": "class ONNX_KERNEL_CLASS_NAME(kCpu, 13, Wobble);"},
    "device function": {f"{CORE}/providers/cuda/math/odd_impl.cu": "__global__ void _SpinKernel(int n) {}"},
    "gelu pass": {f"{CORE}/optimizer/quick_gelu_fusion.cc": "Work();"},
    "rewriter": {f"{CORE}/optimizer/rewriter.cc": 'graph.AddNode("FusedConv");'},
    "transfer": {f"{CORE}/providers/cuda/gpu_data_transfer.cc": "Work();"},
    "threads": {f"{CORE}/common/threadpool.cc": "Work();"},
    "frame": {f"{CORE}/framework/execution_frame.cc": "Work();"},
    "partition": {f"{CORE}/framework/graph_partitioner.cc": "Work();"},
    "Tidy the Einsum planning": {f"{CORE}/util/plans.cc": "Work();"},
    "unknown layout": {"src/thing.c": "Work();"},
}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    scratch = ScratchRepo(tmp_path_factory.mktemp("suspects") / "repo")
    scratch.git("tag", "start", scratch.commit({}))
    for subject, files in CHANGES.items():
        scratch.commit(files, subject)
    return scratch


@pytest.fixture
def weights(scratch, tmp_path):
    def by_subject(device, *findings, location=str(scratch.folder), settings=None):
        repo = Repository.open(location, Cache(tmp_path))
        path = CommitPath(repo, repo.path(repo.resolve("start"), repo.resolve("main")))
        suspects = rank(path, DEVICES[device], Evidence(findings, [settings] if settings else [])).suspects
        assert [suspect.commit for suspect in suspects] == path.commits[1:]
        assert sum(suspect.weight for suspect in suspects) == pytest.approx(1)
        assert all(suspect.weight > 0 and suspect.fit.reason for suspect in suspects)
        return {suspect.commit.subject: suspect.weight for suspect in suspects}

    return by_subject


@pytest.mark.parametrize(
    ("device", "light"),
    [("cpu", {"docs", "test", "rocm", "device function", "transfer"}), ("cuda", {"docs", "test", "rocm"})],
)
def test_commits_that_cannot_reach_the_wheel_weigh_little(weights, device, light):
    found = weights(device)
    assert {subject for subject, weight in found.items() if weight < max(found.values()) / 10} == light


@pytest.mark.parametrize(
    ("device", "finding", "heaviest"),
    [
        ("cpu", Finding("slower-op", "Resize", ""), "upsample"),
        ("cpu", Finding("slower-op", "Wobble", ""), "registered"),
        ("cpu", Finding("slower-op", "Einsum", ""), "Tidy the Einsum planning"),
        ("cuda", Finding("slower-kernel", "void onnxruntime::cuda::_SpinKernel<float>(int)", ""), "device function"),
        ("cpu", Finding("graph-changed", "", "", figures={"added": ["QuickGelu"], "removed": ["Mul"]}), "gelu pass"),
        ("cpu", Finding("graph-changed", "", "", figures={"removed": ["FusedConv"]}), "rewriter"),
        ("cpu", Finding("faster-op", "Resize", ""), "upsample"),
        ("cpu", Finding("slower-overall", "item", "", figures={"between_ns": 10}), "frame"),
        ("cpu", Finding("output-changed", "y", "", figures={"op_type": "Wobble"}), "registered"),
        ("cpu", Finding("more-cpu", "spinning", ""), "threads"),
        ("cuda", Finding("lost-overlap", "uploads", ""), "transfer"),
        ("cpu", Finding("changed-setting", "intra_op_num_threads", ""), "threads"),
        ("cuda", Finding("provider-fallback", "infer", ""), "partition"),
    ],
)
def test_evidence_singles_out_a_commit(weights, device, finding, heaviest):
    found = weights(device, finding)
    assert found.pop(heaviest) > 2 * max(found.values())


@pytest.mark.parametrize(
    ("settings", "heaviest"),
    [
        ({"disabled_optimizers": ["QuickGeluFusion"]}, "gelu pass"),
        ({"disabled_optimizers": ["FusedConv"]}, "rewriter"),
        ({"config": {"session.intra_op.allow_spinning": "0"}}, "threads"),
    ],
)
def test_a_setting_that_helped_outweighs_the_findings(weights, settings, heaviest):
    found = weights("cpu", Finding("slower-op", "Resize", "", share=1), settings=settings)
    assert found.pop(heaviest) > 2 * found["upsample"] == 2 * max(found.values())


def test_findings_count_by_their_share(weights):
    found = weights("cpu", Finding("slower-op", "Wobble", "", share=0.1), Finding("slower-op", "Resize", "", share=0.9))
    assert found["upsample"] > found["registered"] > found["threads"]


@pytest.mark.parametrize("subject", ["Nothing", "", "(*[", "--all"])
def test_evidence_that_fits_nothing_changes_nothing(weights, subject):
    assert weights("cpu", Finding("slower-op", subject, ""), Finding("slower-kernel", subject, "")) == weights("cpu")


def test_a_clone_without_blobs_fetches_them_together(weights, scratch, tmp_path):
    found = weights("cpu", Finding("slower-op", "Wobble", ""), location=scratch.serve())
    assert max(found, key=found.get) == "registered"
    assert len(list(tmp_path.glob("clones/*/objects/pack/*.promisor"))) == 2  # The clone, and one fetch.
