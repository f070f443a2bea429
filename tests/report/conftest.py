from pathlib import Path

import pytest

from recordings import Cli


@pytest.fixture
def cli(tmp_path: Path) -> Cli:
    return Cli(tmp_path / "störe of mine.db")
