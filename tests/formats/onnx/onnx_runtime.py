#!/usr/bin/env python3
"""Compares requant with ONNX Runtime on models that ONNX Runtime quantized, in both of its formats.

    onnx_runtime.py record                          rewrites the fixtures that quantized_test.cpp reads
    onnx_runtime.py check REQUANT MODEL SAMPLES     quantizes a float model with one input, and compares every layer

Needs numpy, onnx and onnxruntime.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper, parser
from onnxruntime import quantization

Array = NDArray[Any]

FIXTURES = Path(__file__).parent / "fixtures"
FORMATS = {"qdq": quantization.QuantFormat.QDQ, "qoperator": quantization.QuantFormat.QOperator}
CODE_TYPES = (onnx.TensorProto.UINT8, onnx.TensorProto.INT8)

SMALL_NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
small (float[1, 3, 8, 8] x) => (float[1, 5] y) {
    c1 = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
    r1 = Relu (c1)
    c2 = Conv <pads = [1, 1, 1, 1], group = 4> (r1, w2, b2)
    gate = Sigmoid (c2)
    gated = Mul (c2, gate)
    sum = Add (gated, r1)
    high = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (sum)
    mean = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (c2)
    both = Concat <axis = 1> (high, mean)
    leaky = LeakyRelu <alpha = 0.1> (both)
    pooled = GlobalAveragePool (leaky)
    flat = Flatten (pooled)
    hidden = MatMul (flat, w3)
    logits = Gemm <transB = 1> (hidden, w4, b4)
    y = Softmax (logits)
}
"""
SMALL_WEIGHTS = {
    "w1": (4, 3, 3, 3),
    "b1": (4,),
    "w2": (4, 1, 3, 3),
    "b2": (4,),
    "w3": (8, 6),
    "w4": (5, 6),
    "b4": (5,),
}


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: list[dict[str, Array]]) -> None:
        self.rest = iter(feeds)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.rest, None)


def quantize(model: onnx.ModelProto, samples: Array, form: str, out: Path) -> None:
    feeds = [{model.graph.input[0].name: sample[None]} for sample in samples]
    quantization.quantize_static(
        model,
        out,
        Samples(feeds),
        quant_format=FORMATS[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


def run_all(model: onnx.ModelProto, sample: Array) -> dict[str, Array]:
    """Every value of a model, on ONNX Runtime's exact path: no fusing, and the same weights in unsigned codes, because
    its sums of signed ones saturate on some CPUs."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    del opened.graph.value_info[:]
    for constant in opened.graph.initializer:
        if constant.data_type == onnx.TensorProto.INT8:
            unsigned = (numpy_helper.to_array(constant).astype(int) + 128).astype(np.uint8)
            constant.CopyFrom(numpy_helper.from_array(unsigned, constant.name))
    names = [name for node in model.graph.node for name in node.output if name]
    declared = {output.name for output in model.graph.output}
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in declared)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(opened.SerializeToString(), options)
    feed = {model.graph.input[0].name: sample[None]}
    return feed | dict(zip(names, session.run(names, feed), strict=True))


def describe(name: str, array: Array) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def cut_into_layers(model: onnx.ModelProto, sample: Array) -> tuple[dict[str, Array], dict[str, Array]]:
    """Makes each tensor of codes an output, and has its readers take ONNX Runtime's from a new input instead, so that
    differences cannot add up. Returns the inputs to feed and the outputs to expect."""
    values = run_all(model, sample)
    graph = model.graph
    expected = {
        name: values[name]
        for node in graph.node
        for name in node.output
        if node.op_type != "Constant" and helper.np_dtype_to_tensor_dtype(values[name].dtype) in CODE_TYPES
    }
    inputs = {graph.input[0].name: values[graph.input[0].name]}
    for node in graph.node:
        for index, name in enumerate(node.input):
            if name in expected:
                node.input[index] = f"{name}.given"
                inputs[f"{name}.given"] = expected[name]
    for listed, arrays in ((graph.input, inputs), (graph.output, expected), (graph.value_info, {})):
        del listed[:]
        listed.extend(describe(name, array) for name, array in arrays.items())
    return inputs, expected


def record() -> None:
    random = np.random.default_rng(1)
    model = parser.parse_model(SMALL_NETWORK)
    for name, extents in SMALL_WEIGHTS.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.4, extents).astype("f4"), name))
    samples = random.normal(0, 1, (16, 3, 8, 8)).astype("f4")
    FIXTURES.mkdir(exist_ok=True)
    np.save(FIXTURES / "x.npy", samples[:1])
    for form in FORMATS:
        quantize(onnx.load_from_string(model.SerializeToString()), samples, form, FIXTURES / f"{form}.onnx")
        np.save(FIXTURES / f"{form}_y.npy", run_all(onnx.load(FIXTURES / f"{form}.onnx"), samples[0])["y"])


def check(command: Path, path: Path, samples: Array, folder: Path) -> bool:
    def requant(*arguments: object) -> str:
        return subprocess.run([command, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout

    model = onnx.load(path)
    if max(entry.version for entry in model.opset_import if not entry.domain) < 13:
        model = onnx.version_converter.convert_version(model, 13)
    model.ir_version = max(model.ir_version, 7)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "float.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    samples = samples.astype(helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type))

    passed = True
    for form in FORMATS:
        quantize(onnx.load(folder / "float.onnx"), samples, form, folder / "whole.onnx")
        float_nodes = json.loads(requant("inspect", folder / "whole.onnx", "--json"))["float_nodes"]
        layers = onnx.load(folder / "whole.onnx")
        inputs, expected = cut_into_layers(layers, samples[0])
        onnx.save(layers, folder / "layers.onnx")
        batches: dict[str, Any] = {name: array[None] for name, array in inputs.items()}
        np.savez(folder / "in.npz", **batches)
        requant("run", folder / "layers.onnx", "--input", folder / "in.npz", "-o", folder / "out.npz")
        with np.load(folder / "out.npz") as actual:
            gaps = {name: np.abs(actual[name].ravel().astype(int) - want.ravel()) for name, want in expected.items()}
        worst = max(gaps, key=lambda name: gaps[name].max())
        share = np.mean(np.concatenate(list(gaps.values())) > 0)
        print(
            f"{form}: {len(gaps)} layers, {share:.4%} of codes differ, by at most {gaps[worst].max()} ({worst}); "
            f"{float_nodes} float nodes"
        )
        passed = passed and gaps[worst].max() <= 1
    return passed


def main() -> int:
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = options.add_subparsers(dest="action", required=True)
    commands.add_parser("record")
    checking = commands.add_parser("check")
    for name in ("requant", "model", "samples"):
        checking.add_argument(name, type=Path)
    arguments = options.parse_args()
    if arguments.action == "record":
        record()
        return 0
    with tempfile.TemporaryDirectory() as folder:
        return 0 if check(arguments.requant, arguments.model, np.load(arguments.samples)[:8], Path(folder)) else 1


if __name__ == "__main__":
    sys.exit(main())
