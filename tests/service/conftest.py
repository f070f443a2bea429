from pathlib import Path

import pytest

from models import write_model


@pytest.fixture
def server(product):
    """The command that starts server.py in the product's folder."""
    write_model(product.folder / "neg.onnx", "(float[4] x) => (float[4] y) { y = Neg(x) }")
    return lambda way="plain", port="{port}": ["python", str(Path(__file__).with_name("server.py")), str(port), way]
