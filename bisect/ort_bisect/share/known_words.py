"""The words that may stay in a name, because any network, profile or machine has them."""

import re
from functools import cache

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
_OF_PROFILES = """
    ort onnx onnxruntime python numpy cpu cpus gpu cuda cudnn cublas tensorrt trt nsys nsight nvtx library session
    loading initialization run node graph stream thread threads device memory load call calls float double int uint bool
    string true false none default enable disable optimization execution order mode level linux ubuntu root user
"""
_OF_SIDES = """
    good bad old new before after first second fast slow baseline candidate release commit profile trace test bench
    a b left right one other same workload folder
"""


def words_in(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))


def is_known(word: str) -> bool:
    is_constant = re.fullmatch(r"[A-Za-z]+ExecutionProvider|ORT_(ENABLE|DISABLE)_[A-Z]+", word)
    return is_of_networks(word) or is_among(word, _other_words()) or bool(is_constant)


def is_word_of_reports(name: str) -> bool:
    """Whether reports and profiles use this very name for something else: an operator, a number or a plain word."""
    plain = _other_words() | words_in("model stage input inputs output outputs kernel time")
    return onnx.defs.has(name) or is_among(name, plain) or not any(map(str.isalpha, name))


def is_of_networks(word: str) -> bool:
    return is_among(word, _network_words()) or word.endswith("Fusion")


def is_among(word: str, words: set[str]) -> bool:
    """A short number counts, alone or after one of the words."""
    numbered = _NUMBERED.fullmatch(word.lower())
    return word.lower() in words or bool(numbered and (not numbered[1] or numbered[1] in words))


@cache
def _other_words() -> set[str]:
    return words_in(_OF_PROFILES + _OF_SIDES)


@cache
def _network_words() -> set[str]:
    return words_in(_OF_NETWORKS) | {schema.name.lower() for schema in onnx.defs.get_all_schemas()}
