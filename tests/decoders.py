"""Tiny decoders, named and shaped as each exporter does it."""

import numpy as np

from models import write_model

WORDS, WIDTH = 32, 8
_RANDOM = np.random.RandomState(0)
WEIGHTS = {
    "table": _RANDOM.normal(size=(WORDS, WIDTH)).astype(np.float32),
    "head": _RANDOM.normal(size=(WIDTH, WORDS)).astype(np.float32),
    "one": np.array([1]),
    "two": np.array([2]),
}


def write_decoder(
    path,
    past="past_key_values.0.key",
    present="present.0.key",
    *,
    lengths=("sequence_length", "past_sequence_length", "total_sequence_length"),
    logits="logits",
    inputs="",
    outputs="",
    nodes="",
    **weights,
):
    """Each token's logits depend on the sum of all tokens so far. Its `nodes` may define `extra`, which is added."""
    new, cached, total = lengths
    weights = WEIGHTS | weights
    graph = f"""(int64[batch,{new}] input_ids, int64[batch,{total}] attention_mask,
        float[batch,1,{cached},{WIDTH}] "{past}"{inputs})
        => (float[batch,?,{weights["head"].shape[1]}] {logits}, float[batch,1,?,{WIDTH}] "{present}"{outputs}) {{
        vectors = Gather(table, input_ids)
        keys = Unsqueeze(vectors, one)
        "{present}" = Concat<axis=2>("{past}", keys)
        shown = Cast<to=1>(attention_mask)
        row = Unsqueeze(shown, one)
        cache = Squeeze("{present}", one)
        context = MatMul(row, cache)
        mixed = Add(vectors, context)
        {nodes}
        hidden = {"Add(mixed, extra)" if "extra =" in nodes else "Identity(mixed)"}
        {logits} = MatMul(hidden, head) }}"""
    return write_model(path, graph, **weights)


def expected_logits(prompt, steps):
    """Those that choose each token, where the steps repeat the prompt's tokens."""
    tokens = [*prompt, *(prompt[step % len(prompt)] for step in range(steps))]
    vectors = WEIGHTS["table"][tokens]
    return ((vectors + vectors.cumsum(axis=0)) @ WEIGHTS["head"])[len(prompt) - 1 :]


def slow_in(phase):
    """Keywords for `write_decoder`. An LRN, which is several times slower from 1.21.0, works only in that phase."""
    rows = "Sub(count, one)" if phase == "first token" else "Sub(two, few)"
    nodes = f"""shape = Shape(input_ids)  count = Gather(shape, one)  few = Min(count, two)  wanted = {rows}
        is_wanted = Min(wanted, one)  scaled = Mul(is_wanted, large)  side = Add(scaled, one)
        size = Concat<axis=0>(one, channels, side, side)
        seed = ReduceMean<keepdims=0>(vectors)  image = Expand(seed, size)
        normed = LRN<size=5>(image)  extra = ReduceMax<keepdims=0>(normed)"""
    return {"nodes": nodes, "large": np.array([63]), "channels": np.array([32])}


CHAT = """
import sys, numpy as np, onnxruntime as ort
from concurrent.futures import ThreadPoolExecutor
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])

def call_in_a_new_thread(feeds):
    with ThreadPoolExecutor() as pool:
        return pool.submit(call, feeds).result()

def call(feeds):
    if "bound" not in sys.argv:
        return session.run(None, feeds)
    binding = session.io_binding()
    for name, value in feeds.items():
        binding.bind_cpu_input(name, value)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()

for prompt in ([3, 1, 4, 1, 5], [9], [2, 6, 5]):
    tokens, cache, text = np.int64([prompt]), np.zeros((1, 1, 0, 8), np.float32), []
    for _ in range(7):
        mask = np.ones((1, cache.shape[2] + tokens.shape[1]), np.int64)
        feeds = {"input_ids": tokens, "attention_mask": mask, "past_key_values.0.key": cache}
        logits, cache = (call_in_a_new_thread if "hopping" in sys.argv else call)(feeds)
        tokens = logits[:, -1:].argmax(axis=-1)
        text.append(int(tokens[0, 0]))
    print(text)
"""
