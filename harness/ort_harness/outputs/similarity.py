"""The figures by which people judge a changed output."""

from typing import Any

import numpy as np

from ort_harness.outputs.comparing import Array, Output
from ort_harness.outputs.tokens import TokenAgreement, token_agreement

MOST_AXES_FOR_TOP_1 = 3
"""With more, as in an image, the last axis holds no classes."""


def similarity(old: Output, new: Output) -> dict[str, float]:
    """Over the distinct items that can be laid side by side. Empty for numbers that a program printed."""
    if old.is_logits:
        agreement = token_agreement(old.items, new.items)
        return agreement._asdict() if agreement else {}
    items = {(id(one), id(other)): (one, other) for one, other in zip(old.items, new.items, strict=False)}
    pairs = [(a, b) for a, b in items.values() if a is not None and b is not None and a.shape == b.shape and a.size]
    if not pairs or old.quantities is not None:
        return {}
    if not all(side.dtype.kind == "f" or side.dtype in (np.int8, np.uint8) for pair in pairs for side in pair):
        equal = np.concatenate([np.ravel(one == other) for one, other in pairs])
        return {"equal": float(equal.mean()), "values": equal.size} if equal.size > 1 else {}
    finite = [(np.isfinite(one) & np.isfinite(other), one, other) for one, other in pairs]
    numbers = [(one[kept].astype(np.float64), other[kept].astype(np.float64)) for kept, one, other in finite]
    figures = {"max_absolute": max(float(np.abs(one - other).max(initial=0)) for one, other in numbers)}
    with np.errstate(all="ignore"):
        cosines = [one @ other / np.linalg.norm(one) / np.linalg.norm(other) for one, other in numbers if one.size > 1]
    if cosines := [cosine for cosine in cosines if np.isfinite(cosine)]:
        figures["cosine"] = float(np.clip(min(cosines), -1, 1))
    if rows := [_top_1(one) == _top_1(other) for one, other in pairs if _has_classes(one)]:
        agree = np.concatenate(rows)
        figures |= {"top1": float(agree.mean()), "rows": agree.size}
    return {key: value for key, value in figures.items() if np.isfinite(value)}


def describe(figures: dict[str, Any]) -> str:
    """A sentence, or nothing."""
    parts = [str(TokenAgreement(*(figures[key] for key in TokenAgreement._fields)))] if "tokens" in figures else []
    if "cosine" in figures:
        parts.append(f"cosine similarity {figures['cosine']:.6f}")
    if "top1" in figures:
        parts.append(f"top-1 agreement {round(figures['top1'] * figures['rows']):,} of {figures['rows']:,}")
    if "max_absolute" in figures:
        parts.append(f"largest absolute difference {figures['max_absolute']:.2g}")
    if "equal" in figures:
        parts.append(
            f"over all items, {round(figures['equal'] * figures['values']):,} of {figures['values']:,} values agree"
        )
    text = ", ".join(parts)
    return text and f"{text[0].upper()}{text[1:]}."


def _has_classes(scores: Array) -> bool:
    """A last axis of one value is a single score for each row, unless it is a classifier's [N, C, 1, 1]."""
    return 0 < _scores(scores).ndim <= MOST_AXES_FOR_TOP_1 and _scores(scores).shape[-1] > 1


def _scores(scores: Array) -> Array:
    return scores[..., 0, 0] if scores.ndim == 4 and scores.shape[2:] == (1, 1) else scores


def _top_1(scores: Array) -> Array:
    return np.ravel(_scores(scores).argmax(axis=-1))
