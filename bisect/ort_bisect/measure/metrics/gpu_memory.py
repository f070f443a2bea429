from ort_bisect.errors import BadRequest
from ort_bisect.measure import causes
from ort_bisect.measure.metric import Metric, Phrases
from ort_bisect.measure.metrics import memory
from ort_bisect.measure.workload import Workload


class GpuMemory(Metric):
    def suited_to(self, workload: Workload, *, on_gpu: bool, figure_given: bool = False) -> Metric:
        if not on_gpu:
            raise BadRequest("--metric gpu-memory needs a workload that runs on a GPU. Use --metric memory.")
        return super().suited_to(workload, on_gpu=on_gpu, figure_given=figure_given)


PHRASES = Phrases("{bad} runs {workload} with {how:more/less} GPU memory than {good}")
METRIC = GpuMemory(
    "peak GPU memory", memory.PEAK_EFFORT, (memory.ON_GPU, memory.RESIDENT), phrases=PHRASES, causes=causes.GPU_MEMORY
)
