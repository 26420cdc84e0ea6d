"""Records what the layers of quantizeml compute. Needs that package.

They run in float32, so the cases keep each product of a sum and a mantissa below 2^24.
"""

from dataclasses import replace
from importlib.metadata import version

import numpy as np
from cases import MILLION, Case, Encoding, Integers, convolution_cases, record
from one_graph import channels_first, channels_last, run_nodes
from onnx import helper
from quantizeml.onnx_support.layers import QuantizedAdd, QuantizedConv2D
from quantizeml.onnx_support.quantization.core import downscale
from quantizeml.onnx_support.quantization.core.weights import quantize_to_fixed_point


def convolve(case: Case) -> Integers:
    x, _, y = case.encodings()
    # quantizeml holds the reciprocals of scales, and describes an output by its largest value.
    sum_scales = 1 / (x.scale * case.weight_scales().astype(np.float64))
    mantissas, divisors, _ = downscale(np.array(127 * y.scale, np.float32), sum_scales)
    nodes = QuantizedConv2D.build_subgraph("QuantizedConv2DBiasedScaled")
    convolution = next(node for node in nodes if node.op_type == "Conv")
    convolution.attribute[0].CopyFrom(helper.make_attribute("strides", case.attributes.get("strides", (1, 1))))
    top, left, bottom, right = case.attributes.get("pads", (0, 0, 0, 0))
    constants = {
        "X": channels_first(case.x_codes(), "int8"),
        "W": channels_first(case.w_codes(), "int8"),
        "bias": case.biases().astype(np.int32),
        "pads": np.array([0, 0, top, left, 0, 0, bottom, right]),
        "Scale": mantissas.astype(np.uint8).reshape(-1, 1, 1),
        "Shift": divisors.reshape(-1, 1, 1),
    }
    return channels_last(run_nodes(nodes, constants))


def add(case: Case) -> Integers:
    x, w, y = case.encodings()
    finer = min(x.scale, w.scale)
    constants = {
        "X": case.x_codes().astype(np.int8),
        "Y": case.w_codes().astype(np.int8),
        "Xs": np.array(x.scale / finer, np.int32),
        "Ys": np.array(w.scale / finer, np.int32),
        "Shift": np.array(y.scale / finer, np.float32),
    }
    return run_nodes(QuantizedAdd.build_subgraph("QuantizedAddScaled"), constants)


def run(case: Case) -> Integers:
    if case.op == "Multipliers":
        mantissas, divisors = quantize_to_fixed_point(case.ratios(), 8, signed=False, out_shift=True)
        return np.stack([mantissas, np.log2(divisors)], axis=-1).astype(np.int64)
    return convolve(case) if case.op == "Conv" else add(case)


def symmetric(case: Case) -> Case:
    x, _, y = case.encodings()
    return replace(case, x=replace(x, zero_point=0), y=replace(y, zero_point=0))


def main() -> None:
    settings = {"mantissa_bits": 24, "octaves": 36, "input_bits": 8}
    shape = (1, 128, 128, 17)
    sums = [
        Case("Add", "akida", shape, Encoding("int8", a), Encoding("int8", y), Encoding("int8", b), shape)
        for a, b, y in [(0.25, 0.125, 0.5), (2**-6, 0.25, 0.25), (0.5, 0.5, 1), (0.5, 0.25, 0.125)]
    ]
    convolutions = [symmetric(case) for case in convolution_cases("akida", "int8", weight_limit=31)]
    small = [case for case in convolutions if case.settings["bias_limit"] < 1 << 16]
    narrowed = [replace(case, settings=case.settings | {"octaves": 2}) for case in small]
    groups = [[Case("Multipliers", "akida", (MILLION,), settings=settings)], narrowed, sums]
    record("quantizeml", f"quantizeml {version('quantizeml')}", groups, run)


if __name__ == "__main__":
    main()
