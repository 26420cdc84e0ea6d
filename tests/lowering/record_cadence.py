#!/usr/bin/env python3
"""Writes cadence_reference.npz: what ExecuTorch's reference for Cadence's kernels gives on seeded codes.

A case has the arrays NAME/x, NAME/w, NAME/y and perhaps NAME/bias, and in NAME/maps the scale and the zero point of x,
w and y. Needs torch and executorch.
"""

import importlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.backends.cadence.aot.quantizer.utils import quantize_tensor_multiplier

importlib.import_module("executorch.backends.cadence.aot.ops_registrations")
importlib.import_module("executorch.backends.cadence.aot.ref_implementations")
kernels = torch.ops.cadence

# The shapes of x and w, the type of the activations, and the scales of x, w and y.
CASES = {
    "Linear-int8": ((24, 32), (16, 32), "int8", (0.0213, 0.0071, 0.0617)),
    "Linear-int16": ((24, 32), (16, 32), "int16", (0.000083, 0.0071, 0.000241)),
    "Conv-int8": ((1, 9, 9, 8), (8, 3, 3, 1), "int8", (0.0213, 0.0071, 0.0317)),
    "Conv-int16": ((1, 9, 9, 4), (8, 3, 3, 4), "int16", (0.000083, 0.0071, 0.000241)),
    "MatMul-int8": ((24, 32), (32, 16), "int8", (0.0213, 0.0071, 0.0617)),
    "Add-int8": ((24, 16), (24, 16), "int8", (0.0213, 0.0171, 0.0317)),
    "Mul-int8": ((24, 16), (24, 16), "int8", (0.0213, 0.0171, 0.0317)),
}


def result(op: str, x: Any, w: Any, bias: Any, maps: Any) -> Any:
    (x_scale, x_zero), (w_scale, w_zero), (y_scale, y_zero) = ((scale, int(zero)) for scale, zero in maps.tolist())
    mantissa, shift = (int(part) for part in quantize_tensor_multiplier(torch.tensor([x_scale * w_scale / y_scale])))
    # The C++ kernels negate the mantissa and divide it by INT32_MIN. The reference negates it and divides by 2^31.
    mantissa = -mantissa
    if op == "Linear":
        return kernels.quantized_linear.per_tensor(x, w, bias, x_zero, w_zero, mantissa, shift, y_zero, None)
    if op == "MatMul":
        return kernels.quantized_matmul(x, x_zero, w, w_zero, None, mantissa, shift, y_zero, False)
    if op == "Conv":
        window = [2, 1], [1, 1], [1, 1], x.shape[-1] // w.shape[-1]
        codes = x_zero, w_zero, x_scale * w_scale, y_scale, y_zero, mantissa, shift
        return kernels.quantized_conv2d_nhwc.per_tensor(x, w, bias, *window, *codes)
    pair = kernels.quantized_add if op == "Add" else kernels.quantized_mul
    return pair.per_tensor(x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero)


def main() -> None:
    random = np.random.default_rng(0)
    arrays: dict[str, Any] = {}
    for name, (x_shape, w_shape, kind, scales) in CASES.items():
        op = name.split("-")[0]
        is_layer = op in ("Linear", "Conv")
        case = {
            "x": random.integers(np.iinfo(kind).min, np.iinfo(kind).max + 1, x_shape).astype(kind),
            "w": random.integers(-127, 128, w_shape).astype(np.int8),
            "bias": random.integers(-5000, 5000, w_shape[0]).astype(np.int32),
            "maps": np.array([scales, (-9, 0 if is_layer else 5, 11)], np.float32).T.copy(),
        }
        case["y"] = result(op, *(torch.from_numpy(array) for array in case.values())).numpy()
        arrays |= {f"{name}/{key}": array for key, array in case.items() if is_layer or key != "bias"}
    np.savez_compressed(Path(__file__).parent / "cadence_reference.npz", **arrays)


if __name__ == "__main__":
    main()
