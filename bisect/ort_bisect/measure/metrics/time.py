from dataclasses import replace

from ort_bisect.measure.metric import Figure, FigureMetric, Phrases
from ort_bisect.measure.phases import by_phase
from ort_bisect.measure.time_in_sessions import PER_CALL, time_in_sessions
from ort_bisect.measure.workload import Workload
from ort_common.sentences import Template
from ort_harness.effort import Effort

TIME = Figure("time", "time per item", "ns", row="end to end")

EFFORT = Effort(most_seconds=1.5, alone=True, in_turns=True)
SERVICE_PHRASES = Phrases(Template("{bad} answers the requests to {workload} {how} than {good}"), "slower", "faster")


class Time(FigureMetric):
    def suited_to(self, workload: Workload, *, on_gpu: bool, figure_given: bool = False) -> FigureMetric:
        suited = super().suited_to(workload, on_gpu=on_gpu, figure_given=figure_given)
        if workload.plan.requests:
            effort = replace(suited.effort, in_turns=True)
            return replace(suited, effort=effort, figures=(TIME, PER_CALL), phrases=SERVICE_PHRASES)
        if phases := workload.plan.phases:
            return by_phase(phases, suited, suited)
        return time_in_sessions(suited) if workload.plan.command and not suited.is_printed else suited


METRIC = Time(
    noun="time per item",
    effort=EFFORT,
    quick_effort=replace(EFFORT, seconds=0.05, items=5, most_seconds=0.5),
    figures=(TIME, Figure("reload", "making a session anew", "ns")),
    phrases=Phrases(Template("{bad} runs {workload} {how} than {good}"), "slower", "faster"),
    is_speed=True,
)
