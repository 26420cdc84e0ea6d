"""Shows how the command's CPU time grows with the number of nodes, on graphs of several topologies.

Usage: scaling.py PATH/TO/requant [--nodes 10000 100000] [--only gemm tree]
"""

import argparse
import resource
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

CHANNELS = 4
VECTOR = (1, CHANNELS)
IMAGE = (1, CHANNELS, 2, 2)
SAMPLES = 4
STAGES = ("load", "quantize", "run")


class Builder:
    """A graph under construction, with the one input "x"."""

    def __init__(self, wanted_nodes: int) -> None:
        self.wanted_nodes = wanted_nodes
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def is_full(self, still_to_come: int = 0) -> bool:
        return len(self.nodes) + still_to_come >= self.wanted_nodes

    def constant(self, array: NDArray[Any]) -> str:
        stored = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(stored, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def layer(self, op: str, x: str, gain: float = 1.0) -> str:
        """A Gemm or a 1x1 Conv. Its weights shuffle and slightly mix the channels, so a deep chain stays finite."""
        mixing = np.eye(CHANNELS) + self.random.uniform(0, 0.01, (CHANNELS, CHANNELS))
        weights = gain * self.random.permutation(mixing / mixing.sum(axis=1, keepdims=True))
        bias = gain * self.random.normal(0, 0.05, CHANNELS)
        if op == "Conv":
            return self.add(op, x, self.constant(weights[:, :, None, None]), self.constant(bias))
        return self.add(op, x, self.constant(weights), self.constant(bias), transB=1)

    def model(self, input_shape: tuple[int, ...]) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)
        y = helper.make_tensor_value_info(self.nodes[-1].name, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "scaling", [x], [y], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def chain_of(block: Callable[[Builder, str], str]) -> Callable[[Builder], None]:
    def build(graph: Builder) -> None:
        x = "x"
        while not graph.is_full():
            x = block(graph, x)

    return build


def gemm_block(graph: Builder, x: str) -> str:
    return graph.add("Relu", graph.layer("Gemm", x))


def conv_block(graph: Builder, x: str) -> str:
    return graph.add("Relu", graph.layer("Conv", x))


def residual_block(graph: Builder, x: str) -> str:
    return graph.add("Relu", graph.add("Add", x, graph.layer("Conv", conv_block(graph, x), gain=-1e-4)))


def pointwise_block(graph: Builder, x: str) -> str:
    return graph.add("Tanh", graph.add("Mul", x, graph.constant(np.array(1.01))))


def movement_block(graph: Builder, x: str) -> str:
    rows = graph.add("Reshape", x, graph.constant(np.array([2, 8])))
    image = graph.add("Reshape", graph.add("Transpose", rows, perm=[1, 0]), graph.constant(np.array(IMAGE)))
    return graph.add("Transpose", image, perm=[0, 1, 3, 2])


def concat_of_branches(graph: Builder) -> None:
    branches = []
    while not graph.is_full(still_to_come=1):
        branches.append(conv_block(graph, "x"))
    graph.add("Concat", *branches, axis=1)


def tree_of_sums(graph: Builder) -> None:
    """Level by level, so that all the branches are live together."""
    terms: list[str] = []
    while not graph.is_full(still_to_come=len(terms)):
        terms.append(gemm_block(graph, "x"))
    for first in range(0, 2 * len(terms) - 2, 2):
        terms.append(graph.add("Add", terms[first], terms[first + 1]))


TOPOLOGIES: dict[str, tuple[Callable[[Builder], None], tuple[int, ...]]] = {
    "gemm": (chain_of(gemm_block), VECTOR),
    "conv": (chain_of(conv_block), IMAGE),
    "residual": (chain_of(residual_block), IMAGE),
    "pointwise": (chain_of(pointwise_block), VECTOR),
    "movement": (chain_of(movement_block), IMAGE),
    "concat": (concat_of_branches, IMAGE),
    "tree": (tree_of_sums, VECTOR),
}


def write_files(topology: str, nodes: int, folder: Path) -> None:
    build, input_shape = TOPOLOGIES[topology]
    graph = Builder(nodes)
    build(graph)
    onnx.save(graph.model(input_shape), folder / "model.onnx")
    np.save(folder / "samples.npy", graph.random.normal(size=(SAMPLES, *input_shape)).astype(np.float32))


def cpu_seconds(program: Path, folder: Path, *words: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([program, *words], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(program: Path, topology: str, nodes: int) -> list[float]:
    """The seconds of each of STAGES. Loading is a conversion to .rq, and quantizing includes loading."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(topology, nodes, folder)
        return [
            cpu_seconds(program, folder, "export", "model.onnx", "-o", "float.rq"),
            cpu_seconds(program, folder, "quantize", "model.onnx", "--calib", "samples.npy", "-o", "model.rq"),
            cpu_seconds(program, folder, "run", "model.rq", "--input", "samples.npy", "-o", "outputs.npy"),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Shows how CPU time grows with the number of nodes.")
    parser.add_argument("program", type=Path, help="the requant command")
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000], metavar=("FEW", "MANY"))
    parser.add_argument("--only", nargs="+", choices=TOPOLOGIES, default=list(TOPOLOGIES))
    arguments = parser.parse_args()

    print("CPU seconds for {:,} and {:,} nodes, and their ratio".format(*arguments.nodes))
    print(f"{'':10}" + "".join(f"{stage:>24}" for stage in (*STAGES, "all three")))
    for topology in arguments.only:
        few, many = (measure(arguments.program.resolve(), topology, nodes) for nodes in arguments.nodes)
        pairs = zip([*few, sum(few)], [*many, sum(many)], strict=True)
        print(f"{topology:10}" + "".join(f"{a:10.2f}{b:7.2f}{b / a:6.1f}x" for a, b in pairs), flush=True)


if __name__ == "__main__":
    main()
