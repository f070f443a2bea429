"""Writes the models that the examples use into examples/models/."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ort_harness.workload import builtin

WIDTH, ROWS, LAYERS = 512, 256, 4


def dense_network(*, quantised: bool) -> onnx.ModelProto:
    """Matrix products, as exported or as dynamic int8 quantisation leaves them."""
    random = np.random.RandomState(0)
    nodes, weights, value = [], {}, "x"
    for n in range(LAYERS):
        matrix = random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype(np.float32)
        if quantised:
            step = np.abs(matrix).max() / 127
            weights |= {f"w{n}": np.round(matrix / step).astype(np.int8), f"step{n}": np.array(step)}
            nodes += [
                helper.make_node("DynamicQuantizeLinear", [value], [f"q{n}", f"scale{n}", f"zero{n}"]),
                helper.make_node("MatMulInteger", [f"q{n}", f"w{n}", f"zero{n}"], [f"whole{n}"]),
                helper.make_node("Cast", [f"whole{n}"], [f"float{n}"], to=TensorProto.FLOAT),
                helper.make_node("Mul", [f"scale{n}", f"step{n}"], [f"factor{n}"]),
                helper.make_node("Mul", [f"float{n}", f"factor{n}"], [f"product{n}"]),
            ]
        else:
            weights[f"w{n}"] = matrix
            nodes.append(helper.make_node("MatMul", [value, f"w{n}"], [f"product{n}"]))
        value = "y" if n == LAYERS - 1 else f"hidden{n}"
        nodes.append(helper.make_node("Tanh", [f"product{n}"], [value]))
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [ROWS, WIDTH]) for name in "xy")
    graph = helper.make_graph(
        nodes, "dense", [x], [y], [numpy_helper.from_array(w, name) for name, w in weights.items()]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


if __name__ == "__main__":
    folder = Path(__file__).parent / "models"
    folder.mkdir(exist_ok=True)
    models = {"float": dense_network(quantised=False), "int8": dense_network(quantised=True), **builtin.models("cuda")}
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
