"""The report as Markdown, under the headings and with the choices of upstream's issue forms."""

import html
import re
from dataclasses import replace

from markupsafe import Markup

from ort_bisect.measure.metric import OutcomeMetric
from ort_bisect.share.report.content import Content
from ort_bisect.share.report.page import render
from ort_bisect.share.script.reproduction import Reproduction
from ort_bisect.verdict.checks import check_lines
from ort_common.devices import CPU, CUDA, DEVICES
from ort_profiles.records import CheckStatus
from ort_profiles.slices import Label
from ort_profiles.text import printable

UNKNOWN = "Other / Unknown"
_BUILTIN = "The built-in pipeline of ort-bisect; its models are in the bundle."
_PLATFORMS = {"Linux": "Linux", "Windows": "Windows", "macOS": "Mac", "Darwin": "Mac"}
_PROVIDERS = {device.provider: device.c_name for device in DEVICES.values()} | {CPU.provider: "Default CPU"}
_QUANTIZED_OPERATOR = re.compile("QLinear|[Qq]uantize|Integer|NBits|^QGemm|^QAttention")
_SIGNS = re.compile(r"[\\`*_\[\]|~#!$]|:(?=//)|(?<=www)\.|^[-+=]")


def markdown_report(
    content: Content, reproduction: Reproduction | None = None, *, origin: str = "", is_shrunk: bool = False
) -> bytes:
    """A crash or a changed output gets the general form, and all else that for performance.

    `origin` says what a shrunk workload was cut from.
    """
    labels = [label for side in content.sides for label in side.profile.labels]
    machine = content.run.setup.machine if content.run else {}
    settings = content.sides[-1].profile.context.settings if content.sides else {}
    libraries = [f"{key.partition('.')[2]} {value}" for key, value in settings.items() if key.startswith("library.")]
    form = {
        "Urgency": Markup("_No response_"),
        "Platform": _platform(machine.get("os", "")),
        "OS Version": machine.get("os", "Unknown"),
        "ONNX Runtime Installation": _installation(content),
        "ONNX Runtime Version or Commit ID": content.title,
        "ONNX Runtime API": _api(content, settings),
        "Architecture": _architecture(machine.get("cpu", "")),
        "Execution Provider": _providers(content, labels),
        "Execution Provider Library Version": ", ".join(libraries) or "Unknown",
    }
    if not _is_about_a_bug(content):
        form["Model File"] = _model_file(content, reproduction, is_shrunk=is_shrunk)
        form["Is this a quantized model?"] = _quantized(labels)
    values = {
        "checks": _checks(content),
        "reproduction": reproduction,
        "origin": origin,
        "is_shrunk": is_shrunk,
        "form": form,
    }
    return render("issue.md", _as_text, content=content, verbatim=_verbatim, **values)


def _checks(content: Content) -> list[str]:
    """Those that say more than the verdict does. Which of them our user required is nothing to this reader."""
    results = content.result.check_results if content.result else []
    asked = content.metric and content.metric.check
    telling = [each for each in results if each.status != CheckStatus.UNCHECKED and each.name != asked]
    return [line for _, line in check_lines([replace(each, is_required=True) for each in telling])]


def _is_about_a_bug(content: Content) -> bool:
    return isinstance(content.metric, OutcomeMetric) or content.has_only_other_outputs


def _model_file(content: Content, reproduction: Reproduction | None, *, is_shrunk: bool) -> str:
    if reproduction and not reproduction.script.files:
        return "The script builds it."
    if is_shrunk:
        return "Attached."
    if any(plan.builtin for plan in content.plans):
        return _BUILTIN
    return "In the bundle." if content.has_models else "Not attached."


def _platform(system: str) -> str:
    return _PLATFORMS.get(system.partition(" ")[0], UNKNOWN)


def _verbatim(line: str) -> Markup:
    """A line of a code block, where Markdown needs no escapes."""
    return Markup(printable(line))


def _as_text(text: str) -> Markup:
    escaped = _SIGNS.sub(r"\\\g<0>", html.escape(printable(text), quote=False))
    # GitHub notifies whoever follows an @, even an escaped one, unless something invisible comes between.
    return Markup(escaped.replace("@", "@&ZeroWidthSpace;"))


def _installation(content: Content) -> str:
    result = content.result
    kinds = {each.kind for each in result.candidates if each.name in (result.sides or ())} if result else set()
    return "Built from Source" if "commit" in kinds else "Released Package" if kinds == {"release"} else UNKNOWN


def _api(content: Content, settings: dict[str, str]) -> str:
    if any(key.endswith(".api") and value == "c" for key, value in settings.items()):
        return "C"
    return "Python" if any(plan.stages or settings for plan in content.plans) else UNKNOWN


def _architecture(cpu: str) -> str:
    return (
        "X64"
        if re.search("Intel|AMD|x86_64", cpu)
        else "ARM64"
        if re.search("aarch64|ARM|arm64|Apple", cpu)
        else UNKNOWN
    )


def _providers(content: Content, labels: list[Label]) -> str:
    asked = {stage.providers[0] for plan in content.plans for stage in plan.stages if stage.providers}
    # Only Nsight records GPU work without its provider.
    seen = {label.provider or CUDA.provider for label in labels if label.provider or label.device is not None}
    return ", ".join(sorted({_PROVIDERS.get(name, UNKNOWN) for name in asked or seen})) or UNKNOWN


def _quantized(labels: list[Label]) -> str:
    operators = {label.op_type for label in labels if label.op_type}
    return "Yes" if any(map(_QUANTIZED_OPERATOR.search, operators)) else "No" if operators else "Unknown"
