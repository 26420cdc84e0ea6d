"""Checks the `compass` arithmetic against whole layers that Compass Optimizer quantized and ran.

Usage: check_compass_layers.py FOLDER TEST_PROGRAM

Each subfolder of FOLDER holds a one-layer model (quant.txt, quant.bin), its input codes
(quant_input.npz) and Compass's output codes (quant_expected.npz). The multipliers that the model
stores are not read: requant derives its own from the scales. Layers that have no equivalent among
requant's operators are passed over.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case, Encoding, Integers, Shape, joined
from numpy.typing import NDArray

Layer = dict[str, str]


def encoding_of(layer: Layer) -> Encoding:
    """Compass writes x = (q + z) / s."""
    steps, offset, codes = (json.loads(layer[f"layer_top_{name}"])[0] for name in ("scale", "zp", "range"))
    scale = np.float32(1) / np.float32(steps)
    return Encoding(layer["layer_top_type"].strip("[]"), float(scale), -offset, tuple(codes))


def constant(layer: Layer, name: str, contents: bytes) -> NDArray[Any]:
    offset, size = int(layer[f"{name}_offset"]), int(layer[f"{name}_size"])
    array = np.frombuffer(contents[offset : offset + size], layer[f"{name}_type"])
    return array.reshape(json.loads(layer[f"{name}_shape"]))


def window(layer: Layer) -> dict[str, Shape]:
    def numbers(*names: str) -> Shape:
        return tuple(int(layer[name]) for name in names)

    return {
        "strides": numbers("stride_y", "stride_x"),
        "dilations": numbers("dilation_y", "dilation_x"),
        "pads": numbers("pad_top", "pad_left", "pad_bottom", "pad_right"),
    }


def convolution(case: Case, layer: Layer, contents: bytes) -> tuple[Case, str]:
    weights = constant(layer, "weights", contents).astype(np.int64)
    channels = len(weights)
    if "weights_scale_offset" in layer:
        steps = constant(layer, "weights_scale", contents)
    else:
        steps = np.array(json.loads(layer["weights_scale"]), np.float32)
    scales = np.float32(1) / np.repeat(steps, channels // steps.size)
    # Compass's biases include the input's zero point.
    folded = case.encodings()[0].zero_point * weights.reshape(channels, -1).sum(axis=1)
    biases = constant(layer, "biases", contents) + folded
    settings = {"weight_limit": 127, "octaves": 0, "bias_limit": 0}
    attributes = window(layer) | {"group": (int(layer["group"]),)}
    case = replace(case, op="Conv", w=Encoding("int8", 1), w_shape=weights.shape)
    listed = f"w_codes={joined(weights.ravel())} w_scales={joined(scales)} biases={joined(biases)}"
    return replace(case, settings=settings, attributes=attributes), listed


def translate(layers: list[Layer], inputs: list[Integers], contents: bytes) -> tuple[Case, str] | None:
    """The case of a model whose last layer reads only inputs, and the fields that list its data."""
    *sources, layer = layers
    kind, method = layer["layer_type"], layer.get("method", "")
    is_plain = layer.get("with_activation", "NONE") == "NONE" and inputs[0].ndim == 4
    if not is_plain or any(source["layer_type"] != "Input" for source in sources):
        return None
    if kind not in ("Convolution", "DepthwiseConv", "Eltwise", "Add", "Sub", "Mul", "Pooling", "GlobalPool"):
        return None
    case = Case(kind, "compass", inputs[0].shape, encoding_of(sources[0]), encoding_of(layer))
    if kind in ("Convolution", "DepthwiseConv"):
        return convolution(case, layer, contents) if layer["weights_type"] == "int8" else None
    if kind not in ("Pooling", "GlobalPool"):
        op = method.capitalize() if kind == "Eltwise" else kind
        case = replace(case, op=op, w=encoding_of(sources[1]), w_shape=inputs[1].shape)
        return (case, f"w_codes={joined(inputs[1].ravel())}") if inputs[1].ndim == 4 else None
    if method not in ("AVG", "MAX"):
        return None
    op = "AveragePool" if method == "AVG" else "MaxPool"
    if kind == "GlobalPool":
        return replace(case, op=f"Global{op}"), ""
    attributes = window(layer) | {"kernel_shape": (int(layer["kernel_y"]), int(layer["kernel_x"]))}
    for flag in ("ceil_mode", "count_include_pad") if method == "AVG" else ("ceil_mode",):
        attributes[flag] = (int(layer[flag].lower() == "true"),)
    return replace(case, op=op, attributes=attributes), ""


def line_of(folder: Path) -> str | None:
    sections = (folder / "quant.txt").read_text().strip().split("\n\n")[1:]
    layers = [dict(line.split("=", 1) for line in text.strip().splitlines()) for text in sections]
    arrays = [list(np.load(folder / f"quant_{name}.npz").values()) for name in ("input", "expected")]
    if not arrays[0]:
        return None
    # Axis 0 counts samples, which join the batch.
    inputs = [array.astype(np.int64).reshape(-1, *array.shape[2:]) for array in arrays[0]]
    translated = translate(layers, inputs, (folder / "quant.bin").read_bytes())
    if translated is None:
        return None
    case, listed = translated
    return f"name={folder.name} {case.line(arrays[1][0])} x_codes={joined(inputs[0].ravel())} {listed}"


def main() -> int:
    folder, program = sys.argv[1:]
    models = sorted(Path(folder).glob("*/quant_expected.npz"))
    lines = [line for model in models if (line := line_of(model.parent))]
    print(f"checking {len(lines)} of {len(models)} layers", flush=True)
    with tempfile.NamedTemporaryFile("w") as file:
        print("\n".join(lines), file=file, flush=True)
        command = [program, "--no-skip", "--test-case=*REQUANT_CASES"]
        return subprocess.run(command, env=os.environ | {"REQUANT_CASES": file.name}, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
