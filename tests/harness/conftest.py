import pytest

from ort_harness.workload.loading import Overrides, load_plan


@pytest.fixture
def plan_from(tmp_path):
    def load(text, like=None):
        (tmp_path / "w.toml").write_text(text)
        return load_plan(tmp_path / "w.toml", Overrides(), builtin_folder=tmp_path, scratch=tmp_path, like=like)

    return load
