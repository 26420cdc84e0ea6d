#!/usr/bin/env python3
"""Writes each small model as .circle, in float and in bytes, and has onert run the file.

    record_onert.py REQUANT [CASE...]

It prints how far onert is from the model that the file was written from. Without CASE it rewrites onert.npz for
circle_test.cpp, which has NAME/model, and for each form NAME/FORM/file, NAME/FORM/x and NAME/FORM/y. Needs numpy, onnx,
onert and circle-schema.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import onert
import onnx
from circle_schema import circle
from numpy.typing import NDArray
from onert.native.libnnfw_api_pybind import prepare_config
from written_cases import CASES, CONV, FLOAT_CASES, IMAGE, ROWS, ints, model_of

Array = NDArray[Any]

REQUANT = Path(sys.argv[1]).resolve()
VOLUME = "2, 3, 4, 5, 3"

# What onert lacks, beside the cases of .tflite.
OWN_CASES = {
    "transposed_rectified": (IMAGE, "c = ConvTranspose <strides = [2, 3]> (x, w_3_4_3_2, w_4) y = Relu (c)"),
    "transposed_same": (IMAGE, 'y = ConvTranspose <strides = [2, 2], auto_pad = "SAME_UPPER"> (x, w_3_2_4_3)'),
    "slice_of_volume": (
        VOLUME,
        ints("a", 1, 1, 2) + ints("b", 2, 3, 5) + ints("d", 0, 2, 3) + "y = Slice (x, a, b, d)",
    ),
    "pad_of_volume": (VOLUME, ints("p", 0, 1, 0, 2, 0, 1, 0, 0, 0, 1) + "y = Pad (x, p)"),
    "table_between_layers": (IMAGE, CONV + "g = Gelu (c) y = Conv (g, w_2_4_1_1)"),
    "constant_first_factor": (ROWS, "y = MatMul (w_4_5, x)"),
    "smallest": (ROWS, ints("a", 1) + "y = ReduceMin (x, a)"),
    "mean_of_line": (ROWS, "y = GlobalAveragePool (x)"),
    "pool_of_convolution": (IMAGE, CONV + "y = AveragePool <kernel_shape = [2, 2]> (c)"),
    "ceiling_and_sign": (ROWS, "a = Ceil (x) b = Sign (x) y = Add (a, b)"),
    "rms_norm": (ROWS, "a = MatMul (x, w_6_6) y = RMSNormalization (a, w_6)"),
}


def requant(*arguments: str) -> None:
    subprocess.run([REQUANT, *arguments], capture_output=True, check=True)


def in_onert(path: str, x: Array) -> Array:
    """`infer` of onert 0.1 fails on an input of uint8, so the session inside it is used."""
    session = onert.infer.session(path).session
    session.set_prepare_config(prepare_config.ENABLE_INTERNAL_OUTPUT_ALLOC)
    session.prepare()
    session.set_input(0, x)
    session.run()
    return np.array(session.get_output(0))


def map_of(tensor: Any) -> tuple[float, int] | None:
    codes = tensor.quantization
    return None if codes is None else (codes.scale[0], int(codes.zeroPoint[0]))


def recorded(model: str, samples: Array) -> tuple[dict[str, Array], float]:
    """The file and one run of it, and onert's largest difference from `model` on all samples: in codes, or floats."""
    requant("export", model, "-o", "m.circle")
    file = Path("m.circle").read_bytes()
    graph = circle.Model.ModelT.InitFromPackedBuf(file).subgraphs[0]
    x, y = graph.tensors[graph.inputs[0]], graph.tensors[graph.outputs[0]]
    stored = samples
    if codes := map_of(x):
        stored = (np.round(samples / codes[0]) + codes[1]).clip(0, 255).astype(np.uint8)
        samples = (stored.astype(np.float32) - codes[1]) * np.float32(codes[0])
    if list(stored.shape[1:]) != list(x.shape):
        stored = np.ascontiguousarray(np.moveaxis(stored, 2, -1))
    np.save("x.npy", samples)
    requant("run", model, "--input", "x.npy", "-o", "y.npy")
    expected = np.load("y.npy").astype(np.float64)
    if list(expected.shape[1:]) != list(y.shape):
        expected = np.moveaxis(expected, 2, -1)
    if codes := map_of(y):
        expected = np.round(expected / codes[0]) + codes[1]
    found = np.stack([in_onert("m.circle", sample) for sample in stored])
    return {"file": np.frombuffer(file, np.uint8), "x": stored[0], "y": found[0]}, np.abs(found - expected).max()


def check(name: str, extents: str, nodes: str) -> dict[str, Array]:
    model = model_of(extents, nodes, opset=23 if name == "rms_norm" else 20)
    onnx.save(model, "m.onnx")
    samples = np.random.default_rng(1).uniform(-2, 3, [16, *map(int, extents.split(","))]).astype(np.float32)
    np.save("samples.npy", samples)
    forms = {"float": "m.onnx"}
    if name != "bilinear_3":  # which is written in floats only
        requant("quantize", "m.onnx", "--calib", "samples.npy", "--target", "circle", "-o", "m.rq")
        forms["bytes"] = "m.rq"
    arrays = {f"{name}/model": np.frombuffer(model.SerializeToString(), np.uint8)}
    print(f"{name:22}", end="", flush=True)
    for form, path in forms.items():
        run, difference = recorded(path, samples)
        arrays |= {f"{name}/{form}/{key}": array for key, array in run.items()}
        print(f"  {form} {difference:<8.2g}", end="", flush=True)
    print()
    return arrays


def builtins_in(file: Array) -> set[int]:
    return {entry.builtinCode for entry in circle.Model.ModelT.InitFromPackedBuf(file.tobytes()).operatorCodes}


def main() -> None:
    """A run in floats is large, so it is kept only if it has a builtin that no earlier one has."""
    seen: set[int] = set()
    cases = CASES | FLOAT_CASES | OWN_CASES
    arrays: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name in sys.argv[2:] or cases:
            case = check(name, *cases[name])
            in_float = builtins_in(case[f"{name}/float/file"])
            arrays |= {key: array for key, array in case.items() if "/float/" not in key or not in_float <= seen}
            seen |= in_float
    if not sys.argv[2:]:
        np.savez_compressed(Path(__file__).parent / "onert.npz", **arrays)


if __name__ == "__main__":
    main()
