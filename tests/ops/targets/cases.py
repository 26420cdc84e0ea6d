"""Seeded cases that a target's own software runs, and the lines that record what it gave.

A line holds a case's parameters and the CRC-32 of the result. `targets_test.cpp` draws the same
inputs from the same seed, so neither inputs nor results are stored.
"""

import itertools
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Shape = tuple[int, ...]

MILLION = 1 << 20


def draw(seed: int, stream: int, count: int, low: int | Integers, high: int | Integers) -> Integers:
    """Numbers in [low, high], as `random_source(16 * seed + stream)` gives them: SplitMix64."""
    steps = np.arange(1, count + 1, dtype=np.uint64)
    mixed = np.uint64(16 * seed + stream) + steps * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    numbers: Integers = low + (mixed % np.asarray(high - low + 1, np.uint64)).astype(np.int64)
    return numbers


def mantissas(seed: int, count: int, bits: int) -> Integers:
    """Numbers of exactly `bits` bits. A quarter have only their top three set: those make ties."""
    full = draw(seed, 2, count, 1 << (bits - 1), (1 << bits) - 1)
    return np.where(draw(seed, 3, count, 0, 3) == 0, full >> (bits - 3) << (bits - 3), full)


@dataclass(frozen=True)
class Encoding:
    dtype: str
    scale: float
    zero_point: int = 0
    codes: tuple[int, ...] = ()  # the lowest and the highest, if not all the type's

    def __str__(self) -> str:
        return joined([self.dtype, np.float32(self.scale), self.zero_point, *self.codes])


@dataclass(frozen=True)
class Case:
    """One channel-last operator, or `Rescale` or `Multipliers`, which test an arithmetic alone."""

    op: str
    arithmetic: str
    shape: Shape
    x: Encoding | None = None
    y: Encoding | None = None
    w: Encoding | None = None  # the second operand, or the weights
    w_shape: Shape = ()
    seed: int = 0
    settings: dict[str, int] = field(default_factory=dict)
    attributes: dict[str, Shape] = field(default_factory=dict)

    def encodings(self) -> tuple[Encoding, Encoding, Encoding]:
        """Those of x, w and y. Without a second operand, w's is x's."""
        assert self.x and self.y
        return self.x, self.w or self.x, self.y

    def x_codes(self) -> Integers:
        limits = np.iinfo(self.encodings()[0].dtype)
        count = int(np.prod(self.shape))
        return draw(self.seed, 0, count, int(limits.min), int(limits.max)).reshape(self.shape)

    def w_codes(self) -> Integers:
        limits = np.iinfo(self.encodings()[1].dtype)
        most = self.settings.get("weight_limit")
        low, high = (-most, most) if most else (int(limits.min), int(limits.max))
        return draw(self.seed, 1, int(np.prod(self.w_shape)), low, high).reshape(self.w_shape)

    def octaves(self) -> Integers:
        """How many octaves each output channel's scale lies below `w.scale`."""
        return draw(self.seed, 4, self.w_shape[0], 0, self.settings["octaves"])

    def weight_scales(self) -> NDArray[np.float32]:
        fractions = mantissas(self.seed, self.w_shape[0], 24) * 2.0 ** (-24 - self.octaves())
        return np.asarray(fractions * float(np.float32(self.encodings()[1].scale)), np.float32)

    def biases(self) -> Integers:
        limits = self.settings["bias_limit"] << self.octaves()
        return draw(self.seed, 5, self.w_shape[0], -limits, limits)

    def rescale_inputs(self) -> tuple[Integers, Integers, Integers]:
        """Sums [rows, columns], and each column's mantissa and shift.

        A column's sums have as many bits as make results of 17, so that some saturate. An eighth
        lie at the ends of that range.
        """
        rows, columns = self.shape
        bits, sum_bits = self.settings["mantissa_bits"], self.settings["sum_bits"]
        shifts = draw(self.seed, 4, columns, bits - 8, 62)
        limits = np.tile(1 << np.minimum(shifts - bits + 16, sum_bits - 1), rows)
        sums = draw(self.seed, 0, rows * columns, -limits, limits - 1)
        ends = np.where(sums < 0, -limits, limits - 1)
        sums = np.where(draw(self.seed, 1, rows * columns, 0, 7) == 0, ends, sums)
        return sums.reshape(self.shape), mantissas(self.seed, columns, bits), shifts

    def ratios(self) -> NDArray[np.float64]:
        """From 2^-`octaves` to 2^8, with `mantissa_bits` significant bits."""
        bits = self.settings["mantissa_bits"]
        exponents = draw(self.seed, 4, self.shape[0], -self.settings["octaves"], 8)
        return np.asarray(mantissas(self.seed, self.shape[0], bits) * 2.0 ** (exponents - bits))

    def line(self, result: Integers) -> str:
        fields = {
            "op": self.op,
            "arithmetic": self.arithmetic,
            "seed": self.seed,
            "shape": joined(self.shape),
            "x": self.x,
            "w": self.w,
            "w_shape": joined(self.w_shape) or None,
            "y": self.y,
            **self.settings,
            **{f"@{name}": joined(numbers) for name, numbers in self.attributes.items()},
            "crc32": zlib.crc32(np.ascontiguousarray(result, "<i4").tobytes()),
        }
        return " ".join(f"{name}={value}" for name, value in fields.items() if value is not None)


def joined(numbers: Iterable[object]) -> str:
    return ",".join(str(number) for number in numbers)


def encoding(dtype: str, scale: float, offset: int) -> Encoding:
    """The zero point is `offset` from the middle of an 8-bit type, and 0 in a 16-bit one."""
    zero_point = {"int8": offset, "uint8": 128 + offset, "int16": 0}[dtype]
    return Encoding(dtype, float(np.float32(scale)), zero_point)


def binary_cases(op: str, arithmetic: str, dtype: str) -> list[Case]:
    """Scales that are close, far apart, and powers of two."""
    product = 2.0 ** (np.iinfo(dtype).bits - 2)
    shape = (1, 128, 128, 17)
    cases = []
    for a, b, y in [(0.0213, 0.0371, 0.0467), (0.113, 0.00071, 0.0901), (0.25, 0.125, 0.5),
                    (0.0157, 0.0157, 0.0314)]:  # fmt: skip
        output = encoding(dtype, a * b * product if op == "Mul" else y, -9)
        operands = encoding(dtype, a, 5), encoding(dtype, b, -21)
        cases.append(Case(op, arithmetic, shape, operands[0], output, operands[1], shape))
    return cases


def convolution_cases(arithmetic: str, dtype: str, weight_limit: int = 127) -> list[Case]:
    """A million sums over 4096 multipliers; ratios above one; large sums; and real windows."""
    x, y = encoding(dtype, 0.0231, 7), encoding(dtype, 0.0519, -11)
    step = 256 if dtype == "int16" else 1

    def case(shape: Shape, w_shape: Shape, scale: float, octaves: int, bias: int) -> Case:
        settings = {"weight_limit": weight_limit, "octaves": octaves, "bias_limit": bias * step}
        w = encoding("int8", scale, 0)
        return Case("Conv", arithmetic, shape, x, y, w, w_shape, settings=settings)

    sweep = case((1, 16, 16, 2), (4096, 1, 1, 2), 0.11, 8, 1000)
    amplifying = case((1, 16, 16, 1), (256, 1, 1, 1), 9.3, 3, 50)
    same: dict[str, Shape] = {"pads": (1, 1, 1, 1)}
    return [
        sweep,
        replace(sweep, x=replace(x, scale=0.25), y=replace(y, scale=1), w=encoding("int8", 0.25, 0)),
        replace(amplifying, settings=amplifying.settings | {"weight_limit": 2}),
        case((1, 4, 4, 2), (4096, 1, 1, 2), 0.0002, 9, 1 << 20),
        replace(case((1, 15, 15, 16), (24, 3, 3, 16), 0.004, 2, 9000), attributes=same),
        replace(case((2, 15, 15, 3), (19, 3, 3, 3), 0.01, 2, 4000), attributes=same | {"strides": (2, 2)}),
    ]


def pooling_cases(op: str, arithmetic: str, dtype: str) -> list[Case]:
    """Even and odd windows, with and without padding. The output keeps the input's encoding."""
    x = encoding(dtype, 0.0231, 7)
    windows = [((2, 2), (2, 2), (0, 0, 0, 0)), ((3, 3), (1, 1), (1, 1, 1, 1)),
               ((2, 5), (1, 1), (0, 2, 1, 2))]  # fmt: skip
    names = ("kernel_shape", "strides", "pads")
    return [
        Case(op, arithmetic, (2, 30, 30, 19), x, x, attributes=dict(zip(names, window, strict=True)))
        for window in windows
    ]


def mean_cases(arithmetic: str, dtype: str) -> list[Case]:
    x, y = encoding(dtype, 0.0231, 7), encoding(dtype, 0.0077, -3)
    return [
        Case("GlobalAveragePool", arithmetic, (4, side, side, 1001), x, output)
        for side, output in [(7, y), (2, x), (6, y)]
    ]


def record(name: str, owner: str, groups: Iterable[list[Case]], run: Callable[[Case], Integers]) -> None:
    """Runs every case with a seed of its own, and writes recorded/`name`.txt."""
    lines = [f"# Results of {owner}. Written by record_{name}.py."]
    for seed, unseeded in enumerate(itertools.chain.from_iterable(groups), start=1):
        case = replace(unseeded, seed=seed)
        lines.append(case.line(run(case)))
    (Path(__file__).parent / "recorded" / f"{name}.txt").write_text("\n".join(lines) + "\n")
