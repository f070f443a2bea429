"""Answers two questions greedily, with tokenizers<1. Its argument is a folder with model.onnx and tokenizer.json."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer

QUESTIONS = ("What is the capital of France?", "Name three colours of the rainbow.")
MOST_TOKENS, HEAD_SIZE = 16, 64

folder = Path(sys.argv[1])
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
session = ort.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
inputs = {each.name: each.shape for each in session.get_inputs()}
cache_names = [name for name in inputs if name.startswith("past")]

for question in QUESTIONS:
    tokens = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
    cache = [np.zeros((1, inputs[name][1], 0, HEAD_SIZE), np.float32) for name in cache_names]
    prompt_length, read = len(tokens), 0
    while len(tokens) < prompt_length + MOST_TOKENS and tokens[-1] != tokenizer.token_to_id("<|im_end|>"):
        feeds = {"input_ids": np.array([tokens[read:]]), "attention_mask": np.ones((1, len(tokens)), np.int64)}
        if "position_ids" in inputs:
            feeds["position_ids"] = np.arange(read, len(tokens))[None]
        logits, *cache = session.run(None, {**feeds, **dict(zip(cache_names, cache, strict=True))})
        read = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    print(tokenizer.decode(tokens[prompt_length:]))
