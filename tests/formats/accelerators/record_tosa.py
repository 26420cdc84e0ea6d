#!/usr/bin/env python3
"""Writes models as .tosa, and hands each file to TOSA's reference model, its validator and Vela.

It prints by how many codes the reference model differs from requant, and the NPUs for which Vela compiles the file.
With no option it rewrites tosa.npz, which tosa_test.cpp reads. Needs numpy, onnx, tosa-tools and ethos-u-vela.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from judging import Array, Case, Verdict, chosen_cases, judge_all, parse_arguments, requant
from tosa_cases import CASES, draw

TOOLS = Path(sys.executable).parent
NPUS = ("ethos-u55-128", "ethos-u85-256")
SPELT_SAMPLES = 2


@dataclass
class End:
    """An input or an output, as the command prints it. Plain integers have no scale."""

    name: str
    type: str
    shape: list[int]
    scale: np.float32 | None
    zero: int

    @staticmethod
    def all_in(printed: str, verb: str) -> list["End"]:
        lines = re.findall(rf"^{verb} +(.*): (\w+) \[(.*)\](?:, scale (.*), zero point (.*))?$", printed, re.MULTILINE)
        return [
            End(
                name,
                kind,
                [int(n) for n in re.findall(r"\d+", shape)],
                np.float32(scale) if scale else None,
                int(zero or 0),
            )
            for name, kind, shape, scale, zero in lines
        ]

    def codes(self, reals: Array) -> Array:
        if self.scale is None:
            return reals
        limits = np.iinfo(self.type)
        return (np.round(reals / self.scale) + self.zero).clip(limits.min, limits.max).astype(self.type)

    def reals(self, codes: Array) -> Array:
        return codes if self.scale is None else (codes.astype(np.float32) - self.zero) * self.scale


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def in_reference_model(x: End, codes: Array, outputs: list[End]) -> list[Array]:
    np.save("codes.npy", np.ascontiguousarray(codes.view(np.int8) if codes.dtype == np.uint8 else codes))
    files = [f"result{index}.npy" for index in range(len(outputs))]
    done = run(
        TOOLS / "tosa_reference_model",
        *["--tosa_file=m.tosa", "--flatbuffer_dir=.", "--output_dir=.", "--tosa_level=EIGHTK"],
        *[f"--ifm_name={x.name}", "--ifm_file=codes.npy"],
        *[f"--ofm_name={','.join(y.name for y in outputs)}", f"--ofm_file={','.join(files)}"],
    )
    if done.returncode != 0:
        raise RuntimeError(done.stdout + done.stderr)
    return [np.load(file) for file in files]


def is_valid() -> bool:
    """For version 1.0, in the integer profile with its extension for 16 bits, at the level 8K."""
    read = run(TOOLS / "tosa-translate", "--deserialize", "m.tosa", "-o", "m.mlir")
    # The validator does not know that the extension has CONCAT, as the conformance tests of the same package do.
    joins_words = read.returncode == 0 and re.search(r"tosa\.concat .*xi16>$", Path("m.mlir").read_text(), re.MULTILINE)
    version = "1.1.draft profiles=pro_int,pro_fp" if joins_words else "1.0 profiles=pro_int"
    target = f"specification_version={version} extensions=int16 level=8k"
    checked = run(
        TOOLS / "tosa-opt", f"--tosa-attach-target={target}", "--tosa-validate=strict-op-spec-alignment", "m.mlir"
    )
    print((read.stderr + checked.stderr)[:400], end="")
    return read.returncode == 0 and checked.returncode == 0


def compiles_for(npu: str) -> bool:
    done = run(sys.executable, "-m", "ethosu.vela", "--accelerator-config", npu, "m.tosa")
    return done.returncode == 0 and re.search(r"CPU operators = 0\b", done.stdout) is not None


def as_stored(sample: Array, shape: list[int], moves: bool) -> Array:
    return np.moveaxis(sample.reshape(shape[0], shape[3], *shape[1:3]), 1, -1) if moves else sample.reshape(shape)


def is_moved(given: tuple[int, ...], shape: list[int]) -> bool:
    """No case has as many rows and columns as channels, so a change of layout shows in the shape."""
    return len(shape) == 4 and list(given[-3:]) != shape[1:]


def judge(case: Case, options: list[str]) -> Verdict:
    requant("quantize", case.model, "--calib", case.calibration, "--target", "tosa", *options, "-o", "lowered.rq")
    printed = requant("export", "lowered.rq", "-o", "m.tosa")
    (x,), outputs = End.all_in(printed, "takes"), End.all_in(printed, "gives")
    codes = x.codes(case.samples[:SPELT_SAMPLES] if case.model == "float.onnx" else case.samples)
    samples = x.reals(codes).astype(case.samples.dtype)
    np.save("x.npy", samples)
    requant("run", "lowered.rq", "--input", "x.npy", "-o", "y.npz")
    ours = np.load("y.npz")

    largest, results = 0, []
    for index, sample in enumerate(codes):
        theirs = in_reference_model(x, as_stored(sample, x.shape, is_moved(sample.shape, x.shape)), outputs)
        for y, found in zip(outputs, theirs, strict=True):
            expected = ours[y.name][index]
            found = np.moveaxis(found, -1, 1) if is_moved(expected.shape, y.shape) else found
            found = found.reshape(expected.shape)
            largest = max(largest, np.abs(y.codes(expected).astype(np.int64) - found).max())
            results.append(y.reals(found).astype(expected.dtype))
    valid = is_valid()
    npus = [npu for npu in NPUS if compiles_for(npu)]
    words = f"differs by {largest}, {'valid' if valid else 'invalid'}, compiles for {' '.join(npus) or 'none'}"
    return Verdict(words, largest == 0 and valid, "m.tosa", samples, np.stack(results[:: len(outputs)]))


def main() -> None:
    given = parse_arguments(__doc__)
    judge_all(given, chosen_cases(given, CASES, draw), ["--scheme w8a8", "--scheme w8a16"], judge, "tosa.npz")


if __name__ == "__main__":
    main()
