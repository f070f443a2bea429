"""Judges a decoder's logits as people do: by the tokens that they choose, and by the distributions behind those."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ort_harness.outputs.calls import Array
from ort_harness.outputs.relative import FloatArray

MOST_WITH_SAME_TOKEN = 0.02
MOST_WITH_SAME_TOKEN_IF_COARSE = 0.15
"""How far apart two distributions may be that choose the same token."""
FEWEST_WORDS = 16


class TokenAgreement(NamedTuple):
    tokens: int
    same_tokens: int
    first_parting: int
    """Counted from 1 over all the tokens. 0 if they never part."""
    distance: float
    mean_distance: float

    def __str__(self) -> str:
        if self.first_parting:
            chosen = (
                f"{self.same_tokens:,} of {self.tokens:,} chosen tokens agree, and they first part at token "
                f"{self.first_parting:,}"
            )
        else:
            chosen = f"all {self.tokens:,} chosen tokens agree" if self.tokens > 1 else "the chosen token agrees"
        if not self.distance:
            return f"{chosen}, with equal distributions"
        return (
            f"{chosen}; the distributions are {percent(self.mean_distance)} apart on average, "
            f"and {percent(self.distance)} at most"
        )


def are_of_words(logits: Sequence[Array | None]) -> bool:
    """A reranker or a classifier on a decoder gives a few scores instead, whose level a distribution would hide."""
    return all(each.ndim and each.shape[-1] >= FEWEST_WORDS for each in logits if each is not None)


def token_agreement(old: Sequence[Array | None], new: Sequence[Array | None]) -> TokenAgreement | None:
    """Over the distinct pairs of items, in order. None if none can be laid side by side."""
    distinct = {(id(one), id(other)): (one, other) for one, other in zip(old, new, strict=False)}
    pairs = [(a, b) for a, b in distinct.values() if a is not None and b is not None and a.shape == b.shape and a.size]
    if not pairs:
        return None
    same = np.concatenate([same_tokens(*pair) for pair in pairs])
    apart = np.concatenate([distances(*pair) for pair in pairs])
    first_parting = 0 if same.all() else 1 + int(same.argmin())
    return TokenAgreement(same.size, int(same.sum()), first_parting, float(apart.max()), float(apart.mean()))


def same_tokens(old: Array, new: Array) -> Array:
    return np.ravel(old.argmax(axis=-1) == new.argmax(axis=-1))


def distances(old: Array, new: Array) -> FloatArray:
    """For each token, the share of the probability that lies on other words: the total variation distance."""
    before, after = (side.reshape(-1, side.shape[-1]).astype(np.float32) for side in (old, new))
    # Nearly equal logits give a flat distribution whatever they are, so those are first spread as a trained model's.
    spread = np.where(np.isfinite(before), before, 0).std(axis=1, keepdims=True)
    scale = np.where(spread > 0, np.minimum(spread, 1), 1)
    with np.errstate(all="ignore"):
        moved = np.abs(_probabilities(before / scale) - _probabilities(after / scale)).sum(axis=1) / 2
    differs = np.any(np.nan_to_num(before) != np.nan_to_num(after), axis=1)
    return np.asarray(np.where(np.isfinite(moved), moved, differs), np.float64)


def _probabilities(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True, dtype=np.float64))


def percent(share: float) -> str:
    return np.format_float_positional(100 * share, precision=2, fractional=False, trim="-") + "%"
