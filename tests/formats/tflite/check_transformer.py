#!/usr/bin/env python3
"""Takes small transformers with seeded weights to each Ethos-U, and checks the files in Vela and in LiteRT.

    check_transformer.py REQUANT [OPTION...]

The options go to `requant quantize`. It fails if Vela leaves an operator to the CPU, or if LiteRT's reference kernels
give other bits than the model that was measured. Needs numpy, onnx, onnxruntime, ai-edge-litert and ethos-u-vela.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

NPUS = {"ethos-u55": "ethos-u55-128", "ethos-u65": "ethos-u65-256", "ethos-u85": "ethos-u85-256"}
TOKENS, WIDTH, HEADS, LAYERS = 32, 64, 4, 2


class Builder:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, values: Any, kind: str = "float32") -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, kind), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def noise(self, deviation: float, *shape: int, mean: float = 0) -> str:
        return self.constant(self.random.normal(mean, deviation, shape))

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, list(inputs), [name], name, **attributes))
        return name

    def linear(self, x: str, before: int, after: int) -> str:
        return self.add("Add", self.add("MatMul", x, self.noise(before**-0.5, before, after)), self.noise(0.1, after))

    def norm(self, x: str) -> str:
        return self.add("LayerNormalization", x, self.noise(0.1, WIDTH, mean=1), self.noise(0.1, WIDTH))

    def attention(self, x: str, is_causal: bool) -> str:
        def heads(*order: int) -> str:
            split = self.add("Reshape", self.linear(x, WIDTH, WIDTH), self.constant([1, TOKENS, HEADS, -1], "int64"))
            return self.add("Transpose", split, perm=order)

        scores = self.add("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
        scores = self.add("Mul", scores, self.constant((WIDTH / HEADS) ** -0.5))
        if is_causal:
            scores = self.add("Add", scores, self.constant(np.triu(np.full((TOKENS, TOKENS), -np.inf), 1)))
        mixed = self.add("MatMul", self.add("Softmax", scores), heads(0, 2, 1, 3))
        joined = self.add("Transpose", mixed, perm=[0, 2, 1, 3])
        return self.linear(self.add("Reshape", joined, self.constant([1, TOKENS, WIDTH], "int64")), WIDTH, WIDTH)


def transformer(is_causal: bool) -> onnx.ModelProto:
    """Two channels of its residual stream are many times larger than the rest, as in trained models."""
    net = Builder()
    positions = net.random.normal(0, 0.5, (TOKENS, WIDTH))
    positions[::8, :2] += 20
    x = net.add("Add", net.linear("x", 16, WIDTH), net.constant(positions))
    for _ in range(LAYERS):
        x = net.add("Add", x, net.attention(net.norm(x), is_causal))
        hidden = net.add("Gelu", net.linear(net.norm(x), WIDTH, 4 * WIDTH))
        x = net.add("Add", x, net.linear(hidden, 4 * WIDTH, WIDTH))
    y = net.linear(net.norm(x), WIDTH, 10)
    ends = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, TOKENS, last])
        for name, last in (("x", 16), (y, 10))
    ]
    graph = helper.make_graph(net.nodes, "transformer", ends[:1], ends[1:], net.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def in_litert(file: Path, samples: Array) -> Array:
    interpreter = Interpreter(str(file), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
    results = []
    for sample in samples:
        codes = np.round(sample / np.float32(x["quantization"][0])) + x["quantization"][1]
        limits = np.iinfo(x["dtype"])
        interpreter.set_tensor(x["index"], codes.clip(limits.min, limits.max).astype(x["dtype"]))
        interpreter.invoke()
        results.append((interpreter.get_tensor(y["index"]).astype(float) - y["quantization"][1]) * y["quantization"][0])
    return np.stack(results)


def sqnr_db(folder: Path, samples: Array) -> float:
    """Of what varies between the samples, as requant judges it."""
    in_float = onnxruntime.InferenceSession(folder / "m.onnx")
    expected = np.stack([in_float.run(None, {"x": sample})[0] for sample in samples])
    noise = in_litert(folder / "m.tflite", samples) - expected
    return float(10 * np.log10(np.sum((expected - expected.mean(axis=0)) ** 2) / np.sum(noise**2)))


def output_of(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def figure(pattern: str, printed: str) -> float:
    return float(re.findall(pattern, printed)[0])


def check(folder: Path, target: str, samples: Array, others: Array) -> bool:
    requant = str(Path(sys.argv[1]).resolve())
    quantize = [requant, "quantize", "m.onnx", "--calib", "x.npy", "--target", target, *sys.argv[2:]]
    printed = figure(r"output SQNR +([\d.]+)", output_of(folder, *quantize, "-o", "m.rq"))
    output_of(folder, requant, "export", "m.rq", "-o", "m.tflite")
    output_of(folder, requant, "run", "m.rq", "--input", "x.npy", "-o", "y.npy")
    differing = np.sum(~np.isclose(np.load(folder / "y.npy"), in_litert(folder / "m.tflite", samples), atol=0))
    report = output_of(folder, sys.executable, "-m", "ethosu.vela", "--accelerator-config", NPUS[target], "m.tflite")
    on_cpu, on_npu = (figure(rf"{place} operators = (\d+)", report) for place in ("CPU", "NPU"))
    print(
        f"{target}: {on_npu:.0f} operators on the NPU and {on_cpu:.0f} on the CPU; {differing} results differ in "
        f"LiteRT; printed {printed:.1f} dB, and {sqnr_db(folder, others):.1f} dB there on other samples",
        flush=True,
    )
    return on_cpu == 0 and differing == 0


def main() -> None:
    samples, others = np.random.default_rng(1).normal(size=(2, 64, 1, TOKENS, 16)).astype(np.float32)
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.save(folder / "x.npy", samples)
        for is_causal in (False, True):
            print("decoder" if is_causal else "encoder")
            onnx.save(transformer(is_causal), folder / "m.onnx")
            verdicts += [check(folder, target, samples, others) for target in NPUS]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
