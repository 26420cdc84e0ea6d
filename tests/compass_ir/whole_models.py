"""Writes seeded models as cases for check_in_compass.py: a detector with its decoding and NMS, and two transformers.

    whole_models.py FOLDER

Needs what tests/formats/tflite/check_transformer.py does, whose transformers these are.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

sys.path.append(str(Path(__file__).parents[1] / "formats" / "tflite"))
from check_transformer import TOKENS, Builder, transformer

SIDE, STRIDE, CLASSES = 48, 8, 3


def detector() -> onnx.ModelProto:
    """Each cell of a grid predicts a box, as YOLOX's do. The outputs are the kept boxes, and their rows."""
    net = Builder()
    cells = SIDE // STRIDE

    def integers(*values: int) -> str:
        return net.constant(values, "int64")

    x = "x"
    for before, after in ((3, 8), (8, 16), (16, 16)):
        x = net.add("Conv", x, net.noise((4.5 * before) ** -0.5, after, before, 3, 3), strides=[2, 2], pads=[1] * 4)
        x = net.add("Relu", x)

    def head(channels: int, deviation: float) -> str:
        maps = net.add("Conv", x, net.noise(deviation, channels, 16, 1, 1))
        return net.add("Reshape", maps, integers(1, channels, -1))

    grid = np.indices((cells, cells))[::-1].reshape(1, 2, -1) + 0.5
    centres = net.add("Mul", net.add("Add", head(2, 0.1), net.constant(grid)), net.constant(STRIDE))
    sizes = net.add("Mul", net.add("Exp", head(2, 0.05)), net.constant(3 * STRIDE))
    boxes = net.add("Transpose", net.add("Concat", centres, sizes, axis=1), perm=[0, 2, 1])
    scores = net.add("Sigmoid", head(CLASSES, 0.3))
    limits = integers(5), net.constant([0.3]), net.constant([0.6])
    rows = net.add("NonMaxSuppression", boxes, scores, *limits, center_point_box=1)
    kept = net.add("Gather", boxes, net.add("Gather", rows, net.constant(2, "int64"), axis=1), axis=1)
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE])]
    outputs = [
        helper.make_tensor_value_info(kept, onnx.TensorProto.FLOAT, [1, "kept", 4]),
        helper.make_tensor_value_info(rows, onnx.TensorProto.INT64, ["kept", 3]),
    ]
    graph = helper.make_graph(net.nodes, "detector", inputs, outputs, net.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def main() -> None:
    random = np.random.default_rng(1)
    for name, model, shape in (
        ("detector", detector(), (3, SIDE, SIDE)),
        ("encoder", transformer(False), (TOKENS, 16)),
        ("decoder", transformer(True), (TOKENS, 16)),
    ):
        folder = Path(sys.argv[1]) / name
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        np.savez(folder / "input.npz", x=random.normal(size=(16, 1, *shape)).astype(np.float32))


if __name__ == "__main__":
    main()
