"""Edited copies of a program's models, which its sessions load in place of the originals.

`VARIABLE` names a folder. The stand-in for a file lies under that folder as the file lies under the root. That for a
model in memory is `SIZE-CRC32` in the folder itself. A process that keeps outputs saves such a model there, as
`SIZE-CRC32.model`, so that its stand-in can be made for the next process.
"""

from pathlib import Path

from ort_harness.runner.common.stand_ins import place_of

VARIABLE = "ORT_BISECT_STAND_INS"


def place_for(model: str, folder: Path) -> Path:
    return Path(place_of(model, str(folder)))


def places_for_saved(folder: Path) -> dict[Path, Path]:
    """For each model that a process has saved from its memory, the place of its stand-in."""
    return {saved: saved.with_suffix("") for saved in folder.glob("*.model")}
