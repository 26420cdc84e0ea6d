#!/usr/bin/env python3
"""Writes models for Akida, and hands each file to quantizeml, cnn2snn and the simulator of the package akida.

It prints the share of results that differ from requant's: with quantizeml's own definitions of the layers, and in the
simulator. It also tells whether the converted model maps onto a virtual device. With no option it rewrites akida.npz,
which akida_test.cpp reads. Needs those three packages.
"""

import subprocess
import sys
import warnings

import akida
import cnn2snn
import numpy as np
import onnx
import onnxruntime
from akida_cases import CASES, draw
from judging import Array, Case, Verdict, chosen_cases, judge_all, parse_arguments, requant, results_of
from onnxruntime_extensions import get_library_path
from quantizeml.onnx_support import layers
from quantizeml.onnx_support.layers.buffer_temp_conv import btc_function, dwbtc_function
from quantizeml.onnx_support.layers.register import infer_function_parameters

SPELT_SAMPLES = 4
SPELT_FRAMES = 12


def with_their_functions(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with quantizeml's body for each function, whose inputs must come in the same order."""
    theirs = onnx.ModelProto()
    theirs.CopyFrom(model)
    kinds = sorted((name for name in dir(layers) if "uantize" in name and name[0].isupper()), key=len, reverse=True)
    for function in theirs.functions:
        kind = next(name for name in kinds if function.name.replace("InputConv", "Conv").startswith(name))
        nodes = getattr(layers, kind).build_subgraph(function.name)
        inputs, outputs, _ = infer_function_parameters(nodes)
        assert list(function.input) == inputs, (function.name, list(function.input), inputs)
        del function.node[:]
        function.node.extend(nodes)
        function.output[:] = outputs
    theirs.functions.extend([btc_function, dwbtc_function])
    return theirs


def in_onnxruntime(model: onnx.ModelProto, samples: Array, optimises: bool = True) -> Array:
    options = onnxruntime.SessionOptions()
    if not optimises:  # which breaks on a Transpose behind quantizeml's Dequantizer
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.register_custom_ops_library(get_library_path())
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    layers.reset_buffers(model)
    return np.stack([session.run(None, {model.graph.input[0].name: sample})[0] for sample in samples])


def in_simulator(model: onnx.ModelProto, converted: akida.Model, samples: Array) -> Array:
    """The simulator gives channels last. The nodes behind the Dequantizer are left to ONNX Runtime."""
    position = [node.op_type for node in model.graph.node].index("Dequantizer")
    samples = samples.astype(np.float32) if samples.dtype == np.int8 else samples  # it takes no signed bytes
    planes = np.stack([np.moveaxis(converted.predict(np.ascontiguousarray(sample)), -1, 1) for sample in samples])
    if position + 1 == len(model.graph.node):
        return planes
    planes = planes[..., 0, 0] if "Dense" in model.graph.node[position - 1].op_type else planes
    start = onnx.helper.make_tensor_value_info(
        model.graph.node[position].output[0], onnx.TensorProto.FLOAT, planes.shape[1:]
    )
    rest = onnx.helper.make_graph(
        model.graph.node[position + 1 :], "rest", [start], model.graph.output, model.graph.initializer
    )
    return in_onnxruntime(onnx.helper.make_model(rest, ir_version=10, opset_imports=model.opset_import), planes)


def maps(converted: akida.Model) -> str:
    """The mapper crashes on some graphs, so it gets a process of its own."""
    converted.save("m.fbz")
    program = "import akida; akida.Model('m.fbz').map(akida.TwelveNodesIPv2(), hw_only=True)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    reason = " ".join(done.stderr.rpartition("Error: ")[2].split())[:160] or "the mapper crashes"
    return "maps" if done.returncode == 0 else f"does not map: {reason}"


def judge(case: Case, options: list[str]) -> Verdict:
    samples = case.samples[:SPELT_SAMPLES] if case.model == "float.onnx" else case.samples
    if case.name.startswith("stream"):
        requant("stream", case.model, "-o", "frames.rq")
        frames = np.concatenate([np.moveaxis(clip, 2, 0)[:, :, :, None] for clip in case.samples])
        np.save("frames.npy", frames)
        case.model, case.calibration, samples = "frames.rq", "frames.npy", frames[:SPELT_FRAMES]
    for name in ("lowered.rq", "m.onnx"):
        requant("quantize", case.model, "--calib", case.calibration, "--target", "akida", *options, "-o", name)
    model = onnx.load("m.onnx")
    if samples.dtype == np.float32:  # the simulator multiplies by 1 / scale, which may round a tie the other way
        scale = next(
            onnx.numpy_helper.to_array(each)[0] for each in model.graph.initializer if each.name == "quantize/scale"
        )
        samples = np.round(samples / scale) * scale
    ours = results_of("lowered.rq", samples)

    stored = samples.reshape(-1, 1, *[axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim[1:]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        converted = cnn2snn.convert(model)
    found = {
        "its functions": in_onnxruntime(model, stored),
        "quantizeml": in_onnxruntime(with_their_functions(model), stored, optimises=False),
        "simulator": in_simulator(model, converted, stored),
    }
    # Dequantizing and a Softmax round in float32, far below one code.
    shares = {
        name: np.mean(~np.isclose(y.reshape(ours.shape), ours, rtol=1e-5, atol=1e-7)) for name, y in found.items()
    }
    words = ", ".join(f"{name} {share:.2%}" for name, share in shares.items()) + ", " + maps(converted)
    return Verdict(words, not any(shares.values()), "m.onnx", samples, found["simulator"].reshape(ours.shape))


def main() -> None:
    given = parse_arguments(__doc__)
    judge_all(
        given, chosen_cases(given, CASES, draw), ["--scheme w8a8", "--scheme w8a8 --power-of-two"], judge, "akida.npz"
    )


if __name__ == "__main__":
    main()
