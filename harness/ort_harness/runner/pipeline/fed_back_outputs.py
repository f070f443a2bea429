"""The outputs of a stage whose state is fed back. A later stage reads the last call's, and fewer are judged."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from typing import Any, Dict

import numpy as np

from ..common.decoders import CACHE, OF_THE_PROMPT, STATE
from ..common.values import flatten, to_host

MOST_ROWS_OF_A_PROMPT = 8
"""Of its logits, which hold the whole vocabulary for each token."""


class FedBackOutputs(Dict[str, Any]):
    def judged(self) -> dict[str, Any]:
        raise NotImplementedError


class StreamOutputs(FedBackOutputs):
    def __init__(self, outputs: dict[str, Any], state: list[str]) -> None:
        super().__init__(outputs)
        self._state = state

    def judged(self) -> dict[str, Any]:
        """A state of several tensors is one output."""
        if len(self._state) == 1:
            return self
        others = {name: value for name, value in self.items() if name not in self._state}
        return {**others, **_as_one(STATE, (self[name] for name in self._state))}


class GenerationOutputs(FedBackOutputs):
    def __init__(self, decoder: dict[str, Any], prompt: dict[str, Any]) -> None:
        super().__init__()
        self._decoder, self._prompt, self._cache = decoder, prompt, set(decoder["cache"])
        self._calls: list[dict[str, Any]] = []

    def keep_to_judge(self, outputs: dict[str, Any]) -> None:
        """As copies. A bound output keeps its binding alive, and with that the whole cache of its step."""
        self._calls.append({name: copy(to_host(value)) for name, value in outputs.items() if name not in self._cache})

    def judged(self) -> dict[str, Any]:
        """Each output over all calls. A cache that steps have read is judged by what it did to their logits."""
        logits, judged = self._decoder["logits"], {}
        for name in self._calls[0] if self._calls else ():
            values = [call[name] for call in self._calls]
            judged.update(self._logits(name, values) if name == logits else _as_one(name, self._unpadded(values)))
        is_read = len(self._calls) > 1 or self._decoder["hands_cache_on"]
        if self._calls and not (logits and is_read):
            judged.update(_as_one(CACHE, (self[name] for name in self._decoder["cache"])))
        return judged

    def _logits(self, name: str, calls: list[Any]) -> dict[str, Any]:
        """Those that choose a token, by sequence, token and word. Then some of the prompt's others."""
        if not all(isinstance(each, np.ndarray) and each.ndim in (2, 3) and each.size for each in calls):
            return {name: calls}
        first, *steps = (each.reshape(len(each), -1, each.shape[-1]) for each in calls)
        shown = self._shown_tokens()
        if first.shape[:2] != shown.shape:
            # The model gives only the last position, which may be padding.
            return {name: np.concatenate([np.where(shown[:, -1:, None], first[:, -1:], 0), *steps], axis=1)}
        sequences, last = np.arange(len(first)), shown.shape[1] - 1 - shown[:, ::-1].argmax(axis=1)
        judged = {name: np.concatenate([first[sequences, last, None], *steps], axis=1)}
        shown[sequences, last] = False
        if len(places := np.argwhere(shown)):
            spread = np.unique(np.linspace(0, len(places) - 1, MOST_ROWS_OF_A_PROMPT).astype(int))
            judged[name + OF_THE_PROMPT] = first[tuple(places[spread].T)]
        return judged

    def _unpadded(self, calls: list[Any]) -> list[Any]:
        """Without the vectors of padded tokens, which mean nothing."""
        first, shown = calls[0], self._shown_tokens()
        has_vectors = isinstance(first, np.ndarray) and first.ndim == 3 and first.shape[:2] == shown.shape
        return [first[shown], *calls[1:]] if has_vectors else calls

    def _shown_tokens(self) -> Any:
        """By sequence and position, whether the mask shows that token of the first call."""
        decoder = self._decoder
        batch, length = to_host(self._prompt[decoder["tokens"]]).shape[:2]
        if decoder["has_prompt"] and decoder["mask"]:
            return to_host(self._prompt[decoder["mask"]])[:, -length:] != 0
        return np.ones((batch, length if decoder["has_prompt"] else 1), bool)


def as_judged(outputs: dict[str, Any]) -> dict[str, Any]:
    return outputs.judged() if isinstance(outputs, FedBackOutputs) else outputs


def _as_one(name: str, values: Iterable[Any]) -> dict[str, Any]:
    """All their numbers in a row, under that name. Empty if none can be read."""
    arrays = [array.ravel() for value in values for _, array in flatten(value)]
    return {name: np.concatenate(arrays)} if arrays else {}
