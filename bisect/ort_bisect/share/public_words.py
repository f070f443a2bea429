"""Words that say nothing about a user, since ort-bisect's own source or any neural network has them."""

import re
import signal
from functools import cache
from importlib.resources import files
from pathlib import Path

import onnx.defs

WORD = re.compile(r"[^\W_]+")

_NUMBERED = re.compile(r"([a-z]*)\d{1,4}[a-z]?")
_OF_NETWORKS = """
    model module net network main body trunk base stem backbone neck head heads encoder decoder transformer features
    classifier layer layers block blocks stage stages branch h q k v o qkv self cross attn attention query key value
    proj projection mlp ffn ff feed forward fc dense linear intermediate input inputs output outputs in out up down mid
    gate act activation fn norm ln bn layernorm pool pooler avgpool embed embedding embeddings emb word position pos
    patch token tokens rotary lm logits weight weights bias downsample upsample shortcut residual resnet bert roberta
    distilbert vit unet vision visual text audio cv m f nchwc nhwc quant quantized scale fused kernel time
"""


@cache
def own_source() -> str:
    packages = [Path(str(files(name))) for name in ("ort_bisect", "ort_builds", "ort_harness", "ort_profiles")]
    return "\n".join(path.read_text(encoding="utf-8") for package in packages for path in package.rglob("*.py"))


def words_in(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))


def is_public(word: str) -> bool:
    return _is_among(word, _own_words()) or is_of_networks(word)


def is_of_networks(word: str) -> bool:
    return _is_among(word, _network_words()) or word.endswith("Fusion")


def _is_among(word: str, words: set[str]) -> bool:
    """A short number counts, alone or after one of the words."""
    numbered = _NUMBERED.fullmatch(word.lower())
    return word.lower() in words or bool(numbered and (not numbered[1] or numbered[1] in words))


@cache
def _own_words() -> set[str]:
    signals = " ".join(f"{each.name} {signal.strsignal(each)}" for each in signal.Signals)
    return {word for word in words_in(f"{own_source()} {signals}") if not word.isdigit()}


@cache
def _network_words() -> set[str]:
    return words_in(_OF_NETWORKS) | {schema.name.lower() for schema in onnx.defs.get_all_schemas()}
