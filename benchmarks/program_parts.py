"""Makes a Python program from parts, by a seed. It behaves otherwise on 1.20.0 than on 1.19.2, and alike on 1.21.0.

1.20.0 computes the border of pad_avgpool.onnx wrongly. That does not show where the input's border is zero, so the
inputs decide which calls a real change touches. The other changes are planted by the version.
"""

import random
from dataclasses import dataclass
from pathlib import Path

import onnx

GOOD, CHANGED, UNCHANGED = "1.19.2", "1.20.0", "1.21.0"
FAULTY_MODEL = Path(__file__).parents[1] / "tests/data/regressions/pad_avgpool.onnx"
SOUND_MODEL = '<ir_version: 8, opset_import: ["" : 17]> g (float[1,4,16,16] x) => (float[1,4,16,16] y) { y = %s }'
SOUND_NODES = {"front": "Softsign(x)", "back": "Softmax(x)", "side": "Tanh(x)"}
"""`front` keeps a border of zeros."""

START = f"""
import os, random, sys, threading, time
import numpy as np
import onnxruntime as ort

SHAPE = (1, 4, 16, 16)
IS_FAULTY = ort.__version__ == "{CHANGED}"
sessions = {{}}

def noise(seed=None, has_border=False):
    x = np.random.default_rng(seed).random(SHAPE, np.float32)
    return x if has_border else np.pad(x[..., 2:-2, 2:-2], [(0, 0), (0, 0), (2, 2), (2, 2)])

def run(name, x, options=None):
    return call(session_of(name), x, options)
"""
END = """
if __name__ == "__main__":
    main()
"""

CHANGES = {
    "wrong outputs": """
def handle(item):
    return infer(input_of(item, has_border=is_touched(item)))
""",
    "calls raise": """
def handle(item):
    options = ort.RunOptions()
    options.terminate = IS_FAULTY and is_touched(item)
    try:
        return infer(input_of(item), options)
    except Exception:
        return 0.0
""",
    "calls go missing": """
def handle(item):
    return 0.0 if IS_FAULTY and is_touched(item) else infer(input_of(item))
""",
}
REACHES = {
    "every call": "True",
    "late calls": "item >= COUNT * 3 // 4",
    "a few calls": "item % 25 == (COUNT // 2) % 25",
    "one call": "item == COUNT * 2 // 3",
}
COUNTS = (1, 3, 12, 12, 40, 40, 150, 150, 900)

INPUTS = {
    "seeded inputs": """
def items():
    return list(range(COUNT))

input_of = noise
""",
    "stdin": """
def items():
    return [int(line) for line in sys.stdin]

input_of = noise
""",
    "shuffled inputs": """
def items():
    return random.sample(range(COUNT), COUNT)

input_of = noise
""",
    "repeated inputs": """
def items():
    return list(range(COUNT))

def input_of(item, has_border=False):
    return noise(item % 3, has_border)
""",
    "similar frames": """
def items():
    return list(range(COUNT))

def input_of(item, has_border=False):
    return noise(0, has_border) + noise(item + 1) / 1000
""",
    "unseeded inputs": """
def items():
    return list(range(COUNT))

def input_of(item, has_border=False):
    return noise(None, has_border)
""",
    "dithered inputs": """
def items():
    return list(range(COUNT))

def input_of(item, has_border=False):
    return noise(item, has_border) * (1 + noise() / 1e6)
""",
}
MODELS = {
    "one model": """
def infer(x, options=None):
    return float(run("pool", x, options).mean())
""",
    "chained models": """
def infer(x, options=None):
    return float(run("back", run("pool", run("front", x), options)).max())
""",
    "models side by side": """
def infer(x, options=None):
    return float(run("side", x).mean() + run("pool", x, options).mean())
""",
}
LOADING = {
    "model file": """
def load(name):
    return ort.InferenceSession(f"{name}.onnx")
""",
    "model as bytes": """
def load(name):
    with open(f"{name}.onnx", "rb") as file:
        return ort.InferenceSession(file.read())
""",
    "model in a temporary folder": """
def load(name):
    import shutil, tempfile
    with tempfile.TemporaryDirectory() as folder:
        return ort.InferenceSession(shutil.copy(f"{name}.onnx", folder))
""",
    "session subclass": """
class Session(ort.InferenceSession):
    def get_outputs(self):
        return [output.name for output in super().get_outputs()]

def load(name):
    return Session(f"{name}.onnx")
""",
    "model in a temporary file": """
def load(name):
    import tempfile
    with open(f"{name}.onnx", "rb") as model, tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
        file.write(model.read())
        return ort.InferenceSession(file.name)
""",
}
SESSIONS = {
    "shared session": """
def session_of(name):
    if name not in sessions:
        sessions[name] = load(name)
    return sessions[name]
""",
    "session for each thread": """
def session_of(name):
    key = name, os.getpid(), threading.get_ident()
    if key not in sessions:
        sessions[key] = load(name)
    return sessions[key]
""",
    "reloaded sessions": """
def session_of(name):
    session, uses = sessions.get(name, (None, 0))
    if uses % (1 + COUNT // 4) == 0:
        session = load(name)
    sessions[name] = session, uses + 1
    return session
""",
    "pool of sessions": """
def session_of(name):
    if name not in sessions:
        sessions[name] = [load(name), load(name)]
    return random.choice(sessions[name])
""",
}
CALLS = {
    "run": """
def call(session, x, options):
    return session.run(["y"], {"x": x}, options)[0]
""",
    "IOBinding": """
def call(session, x, options):
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y")
    session.run_with_iobinding(binding, options)
    return binding.copy_outputs_to_cpu()[0]
""",
    "OrtValues": """
def call(session, x, options):
    return session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(x)}, options)[0].numpy()
""",
}
POOL = """
def handle_all(items):
    import multiprocessing
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        return list(pool.imap_unordered(handle, items))
"""
CHILD = """
def handle_all(items):
    import subprocess
    code = "import sys, app; print(*(app.handle(int(item)) for item in sys.argv[1:]))"
    printed = subprocess.check_output([sys.executable, "-c", code, *map(str, items)], env={variables})
    return [float(word) for word in printed.split()]
"""
WORKERS = {
    "plain loop": """
def handle_all(items):
    return [handle(item) for item in items]
""",
    "threads": """
def handle_all(items):
    results = []
    threads = [threading.Thread(target=lambda n=n: results.extend(map(handle, items[n::4]))) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results
""",
    "thread pool": """
def handle_all(items):
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(handle, items))
""",
    "asyncio": """
def handle_all(items):
    import asyncio
    async def gather():
        return await asyncio.gather(*(asyncio.to_thread(handle, item) for item in items))
    return asyncio.run(gather())
""",
    "forked pool": POOL.format(method="fork"),
    "spawned pool": POOL.format(method="spawn"),
    "child process": CHILD.format(variables="None"),
    "child without our variables": CHILD.format(variables='{"ORT_DISABLE_TELEMETRY": "1"}'),
}
BEFORE = {
    "warm-up of zeros": "for _ in range(40): infer(np.zeros(SHAPE, np.float32))",
    "warm-up of noise": "for _ in range(3): infer(noise())",
    "caught error": """try: run("pool", np.zeros(3, np.float32))
    except Exception: print("refused")""",
    "caught error by chance": """try: run("pool", noise(10**6) if random.random() < 0.5 else np.zeros(3, np.float32))
    except Exception: pass""",
    "printed version and pid": 'print("onnxruntime", ort.__version__, "in process", os.getpid())',
}
AFTER = {
    "random calls": "for _ in range(random.randint(1, 3)): infer(noise())",
    "timed loop": """deadline = time.monotonic() + 0.02
    while time.monotonic() < deadline: infer(noise(10**6))""",
    "printed results": 'print("mean", round(sum(results) / len(results), 4))',
    "printed clock": 'print(f"{len(results)} done in {time.time() - began:.3f}s, at {time.time()}")',
    "os._exit": "sys.stdout.flush(); os._exit(0)",
}
EXTRA_CHANCE = 0.2
USUAL_CHANCE = 0.3
"""Of taking a group's first part without a draw, so that plain programs are common."""


@dataclass(frozen=True)
class Program:
    parts: list[str]
    source: str
    stdin: str

    def write(self, folder: Path) -> None:
        (folder / "app.py").write_text(self.source)
        models = {name: onnx.parser.parse_model(SOUND_MODEL % node) for name, node in SOUND_NODES.items()}
        models["pool"] = onnx.load(FAULTY_MODEL)
        for name, model in models.items():
            # PyTorch gives every graph this name.
            model.graph.name = "main_graph"
            onnx.save(model, folder / f"{name}.onnx")


def make_program(seed: int) -> Program:
    rng = random.Random(seed)

    def one_of(group: dict[str, str]) -> tuple[str, str]:
        parts = list(group.items())
        return parts[0] if rng.random() < USUAL_CHANCE else rng.choice(parts)

    def some_of(group: dict[str, str]) -> dict[str, str]:
        return {name: code for name, code in group.items() if rng.random() < EXTRA_CHANCE}

    count, (reach, condition) = rng.choice(COUNTS), rng.choice(list(REACHES.items()))
    functions = dict(map(one_of, (CHANGES, INPUTS, MODELS, LOADING, SESSIONS, CALLS, WORKERS)))
    before, after = some_of(BEFORE), some_of(AFTER)
    steps = ["began = time.time()", *before.values(), "results = handle_all(items())", *after.values()]
    source = [
        START,
        f"\nCOUNT = {count}\n\ndef is_touched(item):\n    return {condition}\n",
        *functions.values(),
        "\ndef main():\n",
        *(f"    {step}\n" for step in steps),
        END,
    ]
    stdin = "".join(f"{item}\n" for item in range(count)) if "stdin" in functions else ""
    return Program([*functions, reach, f"{count} items", *before, *after], "".join(source).lstrip(), stdin)
