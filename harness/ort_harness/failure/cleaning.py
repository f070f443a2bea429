"""ONNX Runtime's own error, without what it quotes of the user's model, files and data."""

import re
from collections.abc import Container

from ort_common.sentences import HIDDEN

MOST_DIGITS = 4
"""A longer number is likelier a value of the user's data than a size."""
_START = re.compile(r"\[ONNXRuntimeError\]|Error in execution:|\S*onnxruntime\S*\.(?:cc|cpp|cu|h):\d")
_STATUS = re.compile(r"\[ONNXRuntimeError\] : \d\d? : [A-Z_]+ : ")
_SOURCE_FOLDERS = re.compile(r"\S*onnxruntime\S*[/\\](?=\w+\.(?:cc|cpp|cu|h):\d)")
_MODEL_PATH = re.compile(r"(?<=Load model from ).*?(?= failed:)")
_NODE_NAME = re.compile(r"(?<= Name:').+?(?=' Status Message)")
_QUOTED_PHRASE = re.compile(r"""(?<!\w)(['"])(?:(?!\1).)*\1""")
_TOKEN = re.compile(r"""[^\s'"()\[\]{}<>,;:=&*]+""")
_WORD = re.compile(r"\w+")


def is_of_ort(error: str) -> bool:
    return bool(_START.search(error))


def in_orts_words(error: str, vocabulary: Container[str]) -> str:
    """The part that ONNX Runtime wrote. Only words of `vocabulary`, which are its library's own, and sizes stay."""

    def is_known(word: str) -> bool:
        return len(word) <= MOST_DIGITS if word.isdecimal() else word in vocabulary

    def token(found: re.Match[str]) -> str:
        is_path = re.search(r"[/\\@]", found[0]) and _WORD.search(found[0])
        return found[0] if not is_path and all(map(is_known, _WORD.findall(found[0]))) else HIDDEN

    def phrase(found: re.Match[str]) -> str:
        return f"{found[1]}/name{found[1]}" if re.search(r"\w\s+\w", found[0]) else found[0]

    start = _START.search(error)
    if not start:
        return ""
    status = _STATUS.match(error, start.start())
    text = _SOURCE_FOLDERS.sub("", error[status.end() if status else start.start() :])
    # Names and texts of several words become one path each, so that they are hidden whole.
    text = _QUOTED_PHRASE.sub(phrase, _NODE_NAME.sub("/name", _MODEL_PATH.sub("/name", text)))
    return (status[0] if status else "") + _TOKEN.sub(token, text)
