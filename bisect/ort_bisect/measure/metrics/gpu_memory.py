from ort_bisect.check_names import CheckName
from ort_bisect.errors import BadRequest
from ort_bisect.measure.metric import FigureMetric, Phrases
from ort_bisect.measure.metrics import memory
from ort_bisect.measure.workload import Workload
from ort_common.sentences import Template
from ort_harness.process import gpu


class GpuMemory(FigureMetric):
    def suited_to(self, workload: Workload, *, on_gpu: bool, figure_given: bool = False) -> FigureMetric:
        if not on_gpu:
            raise BadRequest("--metric gpu-memory needs a workload that runs on a GPU. Use --metric memory.")
        if not gpu.describe():
            raise BadRequest("--metric gpu-memory can read only NVIDIA's GPUs, and there is none. Use --metric memory.")
        return super().suited_to(workload, on_gpu=on_gpu, figure_given=figure_given)


PHRASES = Phrases(Template("{bad} runs {workload} with {how} GPU memory than {good}"), "more", "less")
METRIC = GpuMemory(
    noun="peak GPU memory",
    check=CheckName.MEMORY,
    effort=memory.PEAK_EFFORT,
    figures=(memory.ON_GPU, memory.RESIDENT),
    phrases=PHRASES,
)
