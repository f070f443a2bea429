"""`build`: builds commits into a folder, for `run` and `compare` on another machine. It measures nothing."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from ort_bisect.candidates.builds import Builds
from ort_bisect.candidates.candidate import FULL, Needs, Target
from ort_bisect.candidates.installer import open_installer
from ort_bisect.errors import BadRequest, CannotMeasure
from ort_bisect.measure.metrics import load_metric
from ort_bisect.measure.workload import open_workloads
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds.credentials import without_credentials
from ort_builds.source import carried
from ort_builds.source.recipe import minor_version
from ort_common.devices import DEVICES, default_device


@dataclass(frozen=True)
class Built:
    commit: str
    subject: str
    wheel: str | None
    error: str | None
    lean: bool
    seconds: float


@dataclass(frozen=True)
class BuiltFolder:
    """`dataclasses.asdict` of this is what `build --json` prints."""

    folder: str
    builds: list[Built]


def build(
    *revisions: str, out: Path | str, options: Options | None = None, progress: Progress | None = None
) -> BuiltFolder:
    options, progress, out = options or Options(), progress or Progress(), Path(out)
    if not revisions:
        raise BadRequest("name the commits to build.")
    if wrong := [text for text in options.between or () if not minor_version(text)]:
        raise BadRequest(f"'{wrong[0]}' is not a release. Give --between two numbers such as 1.13 1.14.")
    if options.gpu_arch:
        options = replace(options, device=options.device or default_device(has_nvidia_gpu=True).name)
        if options.device in DEVICES and not DEVICES[options.device].needs_cuda:
            raise BadRequest(f"--gpu-arch is for a GPU build. Leave it out, or --device {options.device}.")
    with open_installer(options, progress, Notes()) as installer:
        sources, builds = installer.sources, installer.builds
        with ExitStack() as opened:
            needs = Needs(times_loading=load_metric(options.metric).times_loading)
            if options.workload:
                needs = opened.enter_context(open_workloads(options, sources))[0].needs
            commits = list({each.name: each for each in map(sources.commit, revisions)}.values())
            built_for = tuple(options.between or commits[0].built_to_suit(commits).built_for)
            targets = sources.pythons.for_comparing([replace(each, built_for=built_for) for each in commits])
            targets = [replace(each, python=targets[0].python, needs=needs) for each in targets]
            out.mkdir(parents=True, exist_ok=True)
            private = list(filter(None, [options.build_command, options.build_in, *options.build_flags]))
            built = _build_all(builds, targets, out, private)
            if not builds.are_alike(targets):
                progress.say("One of them cannot be built lean. So that they compare, all are built in full.")
                in_full = [replace(each, candidate=replace(each.candidate, way=FULL)) for each in targets]
                built = _build_all(builds, in_full, out, private)
            return BuiltFolder(str(out), built)


def _build_all(builds: Builds, targets: Sequence[Target], out: Path, private: Sequence[str]) -> list[Built]:
    """Build the targets, and put each into the folder as it ends."""
    built: dict[Target, Built] = {}
    while waiting := [each for each in targets if each not in built]:
        finished = builds.obtain(waiting, len(waiting))
        if not finished:
            raise CannotMeasure(f"{builds.queue(waiting[0]).problem or 'the budget allows no more builds'}.")
        for target in finished:
            outcome, commit = builds.outcome(target), target.candidate.commit
            assert outcome and commit
            file = carried.pack(outcome, builds.queue(target).builder.kind(), out, private)
            wheel, is_lean = str(file) if outcome.wheel else None, bool(outcome.record and outcome.record.is_lean)
            error = f"{without_credentials(outcome.error)} (log: {outcome.log})" if outcome.error else None
            built[target] = Built(commit.id, commit.subject, wheel, error, is_lean, outcome.seconds)
    return [built[each] for each in targets]
