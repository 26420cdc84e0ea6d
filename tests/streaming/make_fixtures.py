"""Makes a small streaming model with quantizeml, and records what its float and integer forms give for 100 frames."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime_extensions import get_library_path
from quantizeml.layers.quantization_params import QuantizationParams, quantization
from quantizeml.onnx_support.layers import reset_buffers
from quantizeml.onnx_support.quantization import ONNXModel
from quantizeml.onnx_support.quantization.calibration import calibrate
from quantizeml.onnx_support.quantization.quantize import quantize_calibrated
from quantizeml.onnx_support.quantization.transforms import sanitize

FOLDER = Path(__file__).parent / "fixtures"
FRAMES = 100
CHANNELS, SIDE = 3, 4
random = np.random.default_rng(8)


def clip_model() -> onnx.ModelProto:
    """Temporal and spatial convolutions, plain and depthwise, on [1, C, T, H, W]."""
    layers = [  # weights, groups, bias, activation
        ((8, CHANNELS, 4, 1, 1), 1, True, "Relu"),
        ((6, 8, 1, 3, 3), 1, True, "Clip"),
        ((6, 1, 5, 1, 1), 6, True, "Relu"),
        ((6, 1, 1, 3, 3), 6, False, "Relu"),
        ((2, 6, 3, 1, 1), 1, False, ""),
    ]
    constants = {"low": np.array(0, np.float32), "high": np.array(1.5, np.float32)}
    nodes, x = [], "x"
    for index, (extents, groups, has_bias, activation) in enumerate(layers):
        parameters = {f"w{index}": random.normal(0, np.prod(extents[1:]) ** -0.5, extents)}
        if has_bias:
            parameters[f"b{index}"] = random.normal(0, 0.2, extents[0])
        constants |= {name: numbers.astype(np.float32) for name, numbers in parameters.items()}
        margin = extents[3] // 2
        pads = [extents[2] - 1, margin, margin, 0, margin, margin]
        nodes.append(helper.make_node("Conv", [x, *parameters], [f"conv{index}"], group=groups, pads=pads))
        x = f"conv{index}"
        if activation:
            nodes.append(
                helper.make_node(activation, [x, "low", "high"] if activation == "Clip" else [x], [f"a{index}"])
            )
            x = f"a{index}"
    graph = helper.make_graph(
        nodes,
        "temporal",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, CHANNELS, FRAMES, SIDE, SIDE])],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 2, FRAMES, SIDE, SIDE])],
        [numpy_helper.from_array(numbers, name) for name, numbers in constants.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def record(model: onnx.ModelProto, name: str, frames: NDArray[np.float32]) -> None:
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(get_library_path())
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    reset_buffers(model)
    np.save(FOLDER / f"{name}_y.npy", np.stack([session.run(None, {"x": frame[None]})[0] for frame in frames]))
    onnx.save(model, FOLDER / f"{name}.onnx")


def main() -> None:
    frames = (random.normal(size=(FRAMES, CHANNELS, SIDE, SIDE)) * [[[1]], [[2]], [[0.5]]]).astype(np.float32)
    np.save(FOLDER / "frames.npy", frames)
    clips = clip_model()
    onnx.save(clips, FOLDER / "clip.onnx")
    streaming = sanitize(ONNXModel(clips)).model
    record(streaming, "float", frames)
    parameters = QuantizationParams(input_dtype="int8")
    reset_buffers(streaming)
    ranges = calibrate(streaming, frames, FRAMES, batch_size=1, per_tensor_activations=False)
    with quantization(parameters):
        record(quantize_calibrated(ONNXModel(streaming), ranges).model, "quantized", frames)


if __name__ == "__main__":
    main()
