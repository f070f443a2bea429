"""What `compare` says of three libraries' own sessions. The models of the last two come from Hugging Face.

python benchmarks/real_programs.py rapidocr|fastembed|piper [options of `ort-bisect compare`]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

RAPIDOCR = """
import cv2, numpy as np
from rapidocr_onnxruntime import RapidOCR
page = np.full((320, 480, 3), 255, np.uint8)
cv2.putText(page, "Invoice 2041", (20, 100), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (0, 0, 0), 2)
read = RapidOCR(det_limit_side_len=320)
for _ in range(6):
    print([text for _, text, _ in read(page)[0]])
"""
FASTEMBED = """
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from huggingface_hub import hf_hub_download
from pathlib import Path
name = "Xenova/all-MiniLM-L6-v2"
for file in ("onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"):
    folder = Path(hf_hub_download(name, file)).parent
TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), 384)
model = TextEmbedding(name, specific_model_path=str(folder))
print(len(list(model.embed([f"Sentence {n} is about upgrades. " * (1 + n % 3) for n in range(24)], batch_size=2))))
"""
PIPER = """
from huggingface_hub import hf_hub_download
from piper import PiperVoice
file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file + suffix) for suffix in ("", ".json")))
print(len(list(voice.synthesize("We upgraded. It got slower. Why was that?"))))
"""
PROGRAMS = {
    "rapidocr": (RAPIDOCR, "1.13.1 1.14.0 --package rapidocr-onnxruntime"),
    "fastembed": (FASTEMBED, "1.26.0 1.27.0 --package fastembed"),
    "piper": (PIPER, "1.20.1 1.21.0 --python 3.10 --package piper-tts --package huggingface-hub"),
}


def main(name: str, *options: str) -> None:
    code, arguments = PROGRAMS[name]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"use_{name}.py").write_text(code)
        compare = [sys.executable, "-m", "ort_bisect", "compare", *arguments.split(), "--device=cpu", "--threads=1"]
        subprocess.run([*compare, "--db=runs.db", *options, "--", "python", f"use_{name}.py"], cwd=folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
