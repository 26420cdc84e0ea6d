"""Records what the TOSA reference model computes. Needs the package tosa-tools.

TOSA defines integer operators and leaves the choice of multipliers to whoever lowers a model onto
them. The graphs here are built as TensorFlow Lite's are lowered.
"""

import math
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from cases import (
    Case,
    Integers,
    Shape,
    binary_cases,
    convolution_cases,
    joined,
    pooling_cases,
    record,
)
from numpy.typing import ArrayLike

TOOLS = Path(sys.executable).parent


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    bits: int

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join(map(str, self.shape))}xi{self.bits}>"


def fixed_point(ratios: ArrayLike, bits: int) -> tuple[Integers, Integers]:
    fractions, exponents = np.frexp(np.atleast_1d(ratios))
    rounded = np.floor(fractions * 2.0**bits + 0.5).astype(np.int64)
    carries = rounded >> bits
    return rounded >> carries, bits - exponents - carries


class Program:
    """A function in TOSA's MLIR dialect."""

    def __init__(self, arithmetic: str) -> None:
        self.arithmetic = arithmetic
        self.mantissa_bits = 15 if arithmetic == "tosa-16" else 31
        self.lines: list[str] = []
        self.inputs: list[tuple[Value, Integers]] = []

    def input(self, codes: Integers, bits: int) -> Value:
        value = Value(f"%input{len(self.inputs)}", codes.shape, bits)
        self.inputs.append((value, codes))
        return value

    def add(self, op: str, operands: Sequence[Value], shape: Shape, bits: int, more: str = "") -> Value:
        result = Value(f"%{len(self.lines)}", shape, bits)
        names, types = joined(v.name for v in operands), joined(v.type for v in operands)
        self.lines.append(f'{result.name} = "tosa.{op}"({names}) {{{more}}} : ({types}) -> {result.type}')
        return result

    def constant(self, numbers: ArrayLike, bits: int) -> Value:
        array = np.atleast_1d(numbers)
        contents = f"values = dense<{array.tolist()}> : {Value('', array.shape, bits).type}"
        return self.add("const", [], array.shape, bits, contents)

    def rescale(self, x: Value, scales: tuple[Integers, Integers], zeros: tuple[int, int], bits: int) -> Value:
        is_32 = self.mantissa_bits == 31
        operands = [x, self.constant(scales[0], self.mantissa_bits + 1), self.constant(scales[1], 8)]
        operands += [self.constant(zeros[0], x.bits), self.constant(zeros[1], bits)]
        mode = "DOUBLE_ROUND" if self.arithmetic == "tosa-double-round" and is_32 else "SINGLE_ROUND"
        settings = (
            f"scale32 = {is_32}, per_channel = {scales[0].size > 1}, ".lower()
            + f"rounding_mode = #tosa.rounding_mode<{mode}>, "
            + "input_unsigned = false, output_unsigned = false"
        )
        return self.add("rescale", operands, x.shape, bits, settings)

    def scaled(self, x: Value, ratios: ArrayLike, zeros: tuple[int, int], bits: int) -> Value:
        return self.rescale(x, fixed_point(ratios, self.mantissa_bits), zeros, bits)

    def run(self, result: Value) -> Integers:
        parameters = joined(f"{value.name}: {value.type}" for value, _ in self.inputs)
        header = f"func.func @main({parameters}) -> {result.type} {{"
        text = "\n".join([header, *self.lines, f"return {result.name} : {result.type}", "}"])
        names = [f"TosaInput_{index}" for index in range(len(self.inputs))]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "case.mlir").write_text(text)
            for file, (value, codes) in zip(names, self.inputs, strict=True):
                np.save(folder / file, codes.astype(f"int{64 if value.bits == 48 else value.bits}"))
            translate = ["--serialize", "case.mlir", "-o", "case.tosa"]
            evaluate = ["--tosa_file=case.tosa", "--flatbuffer_dir=.", "--output_dir=."]
            evaluate += [f"--ifm_name={joined(names)}", f"--ifm_file={joined(n + '.npy' for n in names)}"]
            evaluate += ["--ofm_name=TosaOutput_0", "--ofm_file=result.npy"]
            subprocess.run([TOOLS / "tosa-translate", *translate], cwd=folder, check=True)
            subprocess.run([TOOLS / "tosa_reference_model", *evaluate], cwd=folder, check=True)
            return np.asarray(np.load(folder / "result.npy"), np.int64)


def window(case: Case, kernel: Shape, channels: int) -> tuple[Shape, str]:
    """The output's shape, and the attributes `pad` and `stride`."""
    top, left, bottom, right = case.attributes.get("pads", (0, 0, 0, 0))
    strides = case.attributes.get("strides", (1, 1))
    height = (case.shape[1] + top + bottom - kernel[0]) // strides[0] + 1
    width = (case.shape[2] + left + right - kernel[1]) // strides[1] + 1
    text = f"pad = array<i64: {top}, {bottom}, {left}, {right}>, stride = array<i64: {joined(strides)}>"
    return (case.shape[0], height, width, channels), text


def lower(case: Case, program: Program) -> Value:
    if case.op == "Rescale":
        sums, mantissas, shifts = case.rescale_inputs()
        source = program.input(sums, case.settings["sum_bits"])
        return program.rescale(source, (mantissas, shifts), (0, 0), 16)

    x, w, y = case.encodings()
    bits = np.iinfo(x.dtype).bits
    source = program.input(case.x_codes(), bits)
    if case.op == "Add":
        shared = math.ldexp(max(x.scale, w.scale), 1 - 20)
        left = program.scaled(source, x.scale / shared, (x.zero_point, 0), 32)
        right = program.scaled(program.input(case.w_codes(), bits), w.scale / shared, (w.zero_point, 0), 32)
        total = program.add("add", [left, right], case.shape, 32)
        return program.scaled(total, shared / y.scale, (0, y.zero_point), bits)

    zero = program.constant(x.zero_point, bits)
    if case.op == "AveragePool":
        kernel = case.attributes["kernel_shape"]
        shape, text = window(case, kernel, case.shape[3])
        text += f", kernel = array<i64: {joined(kernel)}>, acc_type = i32"
        return program.add("avg_pool2d", [source, zero, zero], shape, bits, text)

    sum_bits = 32 if bits == 8 else 48
    if sum_bits == 48:
        program.mantissa_bits = 15
    shape, text = window(case, case.w_shape[1:3], case.w_shape[0])
    text += f", dilation = array<i64: 1, 1>, acc_type = i{sum_bits}"
    operands = [source, program.input(case.w_codes(), 8), program.input(case.biases(), sum_bits)]
    total = program.add("conv2d", [*operands, zero, program.constant(0, 8)], shape, sum_bits, text)
    ratios = x.scale * case.weight_scales().astype(np.float64) / y.scale
    return program.scaled(total, ratios, (0, y.zero_point), bits)


def run(case: Case) -> Integers:
    program = Program(case.arithmetic)
    return program.run(lower(case, program))


def rescale_case(arithmetic: str, mantissa_bits: int, sum_bits: int) -> Case:
    settings = {"mantissa_bits": mantissa_bits, "sum_bits": sum_bits}
    return Case("Rescale", arithmetic, (256, 4096), settings=settings)


def main() -> None:
    groups = [
        [rescale_case("tosa", 31, 32), rescale_case("tosa-double-round", 31, 32)],
        [rescale_case("tosa-16", 15, 32), rescale_case("tosa-16", 15, 48)],
        convolution_cases("tosa", "int16")[2:],
        pooling_cases("AveragePool", "tosa", "int8"),
        pooling_cases("AveragePool", "tosa", "int16"),
    ]
    for arithmetic in ("tosa", "tosa-double-round", "tosa-16"):
        groups.append(convolution_cases(arithmetic, "int8")[2:])
    groups += [binary_cases("Add", arithmetic, "int8") for arithmetic in ("tosa", "tosa-double-round")]
    record("tosa", f"the TOSA reference model of tosa-tools {version('tosa-tools')}", groups, run)


if __name__ == "__main__":
    main()
