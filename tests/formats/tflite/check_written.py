#!/usr/bin/env python3
"""Writes each small model as .tflite, and hands the file to LiteRT, TFLite Micro and Vela.

    check_written.py REQUANT [CASE...]

It prints a line for each case, and rewrites the fixtures that write_test.cpp reads: the models, and whether Vela put
all of each on the NPU. Needs numpy, onnx, ai-edge-litert, tflite-micro and ethos-u-vela.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from tflite_micro.python.tflite_micro import runtime
from written_cases import CASES, FLOAT_CASES, model_of

Array = NDArray[Any]

FIXTURES = Path(__file__).resolve().parent / "written"
SAMPLES = 32


class Refused(Exception):
    pass


def requant(*arguments: str) -> None:
    done = subprocess.run([os.environ["REQUANT"], *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Refused(done.stderr.strip().splitlines()[-1].strip())


def in_litert(stored: Array, resolver: OpResolverType) -> Array:
    run = Interpreter("m.tflite", experimental_op_resolver_type=resolver).get_signature_runner("serving_default")
    return np.stack([run(x=sample)["y"] for sample in stored])


def in_micro(stored: Array) -> Array:
    interpreter = runtime.Interpreter.from_file("m.tflite", arena_size=1 << 22)
    results = []
    for sample in stored:
        interpreter.set_input(sample, 0)
        interpreter.invoke()
        results.append(interpreter.get_output(0).copy())
    return np.stack(results)


def differences(model: str, samples: Array) -> str:
    """How far the reference kernels, XNNPACK and TFLite Micro are from `model`: in codes, or in floats."""
    requant("export", model, "-o", "m.tflite")
    ends = Interpreter("m.tflite")
    (x,), (y,) = ends.get_input_details(), ends.get_output_details()
    scale, zero = x["quantization"]
    stored = samples
    if scale:
        limits = np.iinfo(x["dtype"])
        stored = (np.round(samples / scale) + zero).clip(limits.min, limits.max).astype(x["dtype"])
        samples = (stored.astype(np.float32) - zero) * np.float32(scale)
    if list(stored.shape[1:]) != list(x["shape"]):
        stored = np.ascontiguousarray(np.moveaxis(stored, 2, -1))
    np.save("x.npy", samples)
    requant("run", model, "--input", "x.npy", "-o", "y.npy")
    expected = np.load("y.npy").astype(np.float64)
    if list(expected.shape[1:]) != list(y["shape"]):
        expected = np.moveaxis(expected, 2, -1)
    scale, zero = y["quantization"]
    if scale:
        expected = np.round(expected / scale) + zero

    words = []
    for resolver in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO, None):
        try:
            found = in_micro(stored) if resolver is None else in_litert(stored, resolver)
            words.append(f"{np.abs(found - expected).max():.{0 if scale else 5}f}")
        except RuntimeError:
            words.append("fails")
    return "/".join(words)


def quantized(scheme: str, samples: Array) -> str:
    requant("quantize", "m.onnx", "--calib", "samples.npy", "--target", "litert", "--scheme", scheme, "-o", "m.rq")
    return differences("m.rq", samples)


def is_all_on_npu() -> bool:
    """What is refused for Ethos-U is given to Vela as it is written for LiteRT."""
    arguments = ["quantize", "m.onnx", "--calib", "samples.npy", "--scheme", "w8a8", "-o", "m.tflite"]
    try:
        requant(*arguments, "--target", "ethos-u")
    except Refused:
        requant(*arguments)
    vela = [sys.executable, "-m", "ethosu.vela", "--accelerator-config", "ethos-u55-128", "m.tflite"]
    printed = subprocess.run(vela, capture_output=True, text=True, check=True).stdout
    return re.search(r"CPU operators = 0\b", printed) is not None


def check(name: str, extents: str, nodes: str) -> None:
    model = model_of(extents, nodes)
    onnx.save(model, "m.onnx")
    shape = [SAMPLES, *map(int, extents.split(","))]
    samples = np.random.default_rng(1).uniform(-2, 3, shape).astype(np.float32)
    np.save("samples.npy", samples)
    words = []
    for scheme in ("float", "w8a8", "w8a16") if name in CASES else ("float",):
        try:
            words.append(
                f"{scheme} {differences('m.onnx', samples) if scheme == 'float' else quantized(scheme, samples)}"
            )
        except Refused as refusal:
            words.append(f"{scheme} is refused ({refusal})")
    folder = "float" if name not in CASES else "npu" if is_all_on_npu() else "cpu"
    for stale in FIXTURES.glob(f"*/{name}.onnx"):
        stale.unlink()
    (FIXTURES / folder).mkdir(parents=True, exist_ok=True)
    onnx.save(model, FIXTURES / folder / f"{name}.onnx")
    print(f"{name:22} {folder:5} {'  '.join(words)}", flush=True)


def main() -> None:
    os.environ["REQUANT"] = str(Path(sys.argv[1]).resolve())
    cases = CASES | FLOAT_CASES
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[2:] or cases:
            check(name, *cases[name])


if __name__ == "__main__":
    main()
