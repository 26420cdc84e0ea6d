"""Records what Compass Optimizer's arithmetic computes. Needs PyTorch, and a checkout of
Arm-China/Compass_Optimizer on PYTHONPATH.

Compass's own functions derive the multipliers and apply them; the exact sums between the two are
made here. `check_compass_layers.py` compares whole layers.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from AIPUBuilder.Optimizer.ops.eltwise import calc_eltwise_add_like_scale_shift
from AIPUBuilder.Optimizer.utils import get_scale_approximation_params, linear_requantize
from cases import MILLION, Case, Integers, binary_cases, record
from numpy.typing import ArrayLike


def steps(scale: ArrayLike) -> torch.Tensor:
    """Compass holds the reciprocals of scales, in float32."""
    return 1 / torch.tensor(np.atleast_1d(scale), dtype=torch.float32)


def requantized(sums: Integers, mantissa: Any, shift: Any, zero_point: int, dtype: str) -> Integers:
    limits = np.iinfo(dtype)
    codes = linear_requantize(torch.tensor(sums), mantissa, shift, -zero_point, limits.min, limits.max)
    return np.asarray(codes, np.int64)


def run(case: Case) -> Integers:
    if case.op == "Multipliers":
        ratios = torch.tensor(case.ratios(), dtype=torch.float32)
        mantissas, _, shifts, _ = get_scale_approximation_params(ratios, case.settings["input_bits"])
        # Compass writes one as 1 / 2^0 only when every channel is one.
        is_one = mantissas == 2.0**shifts
        pairs = [torch.where(is_one, 1, mantissas), torch.where(is_one, 0, shifts)]
        return np.stack(pairs, axis=-1).astype(np.int64)
    if case.op == "Rescale":
        sums, factors, counts = case.rescale_inputs()
        return requantized(sums, torch.tensor(factors), torch.tensor(counts), 0, "int16")

    x, w, y = case.encodings()
    bits = np.iinfo(y.dtype).bits
    a, b = case.x_codes() - x.zero_point, case.w_codes() - w.zero_point
    if case.op == "Mul":
        ratio = steps(y.scale) / (steps(x.scale) * steps(w.scale))
        mantissa, _, shift, _ = get_scale_approximation_params(ratio, bits)
        return requantized(a * b, mantissa, shift, y.zero_point, y.dtype)
    tensors = [SimpleNamespace(scale=steps(held.scale), device="cpu") for held in (x, w, y)]
    recipe = calc_eltwise_add_like_scale_shift(*tensors, 32767, bits, case.op)
    a, b = a * int(recipe[0]), b * int(recipe[1])
    return requantized(a + b if case.op == "Add" else a - b, recipe[2], recipe[3], y.zero_point, y.dtype)


def main() -> None:
    groups = [[Case("Rescale", "compass", (256, 4096), settings={"mantissa_bits": 15, "sum_bits": 32})]]
    for bits in (8, 16):
        settings = {"mantissa_bits": 24, "octaves": 30, "input_bits": bits}
        groups.append([Case("Multipliers", "compass", (MILLION,), settings=settings)])
        # The last case has equal scales, for which Compass's layer has a rule of its own.
        groups += [binary_cases(op, "compass", f"int{bits}")[:3] for op in ("Add", "Sub", "Mul")]
    record("compass", "Compass Optimizer 1.3", groups, run)


if __name__ == "__main__":
    main()
