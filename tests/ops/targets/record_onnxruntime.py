"""Records what ONNX Runtime's quantized operators compute on a CPU with AVX2."""

from typing import Any

import numpy as np
import onnxruntime
from cases import (
    Case,
    Encoding,
    Integers,
    binary_cases,
    convolution_cases,
    mean_cases,
    pooling_cases,
    record,
)
from numpy.typing import NDArray
from one_graph import channels_first, channels_last, run_nodes
from onnx import helper


def parameters(name: str, held: Encoding) -> dict[str, NDArray[Any]]:
    return {
        f"{name}_scale": np.array(held.scale, np.float32),
        f"{name}_zero": np.array(held.zero_point, held.dtype),
    }


def run(case: Case) -> Integers:
    x, w, y = case.encodings()
    inputs = {"x": channels_first(case.x_codes(), x.dtype), **parameters("x", x)}
    if case.w:
        inputs |= {"w": channels_first(case.w_codes(), w.dtype), **parameters("w", w)}
    inputs |= parameters("y", y)
    if case.op == "Conv":
        inputs |= {"w_scale": case.weight_scales(), "bias": case.biases().astype(np.int32)}
    node = helper.make_node(f"QLinear{case.op}", list(inputs), ["y"])
    node.domain = "" if case.op == "Conv" else "com.microsoft"
    node.attribute.extend(helper.make_attribute(*item) for item in case.attributes.items())
    return channels_last(run_nodes([node], inputs))


def main() -> None:
    groups = []
    for dtype in ("uint8", "int8"):
        groups += [
            binary_cases("Add", "onnx", dtype),
            binary_cases("Mul", "onnx", dtype),
            # Larger weights saturate the 16-bit sums of ONNX Runtime's AVX2 kernels.
            convolution_cases("onnx", dtype, weight_limit=64),
            pooling_cases("AveragePool", "onnx", dtype),
            mean_cases("onnx", dtype),
        ]
    record("onnxruntime", f"ONNX Runtime {onnxruntime.__version__}", groups, run)


if __name__ == "__main__":
    main()
