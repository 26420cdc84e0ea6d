"""Reads a model's folder, as export_models.py writes it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]


def data_file(folder: Path, stem: str) -> Path:
    return next(folder.glob(f"{stem}.np[yz]"))


def read_graph(folder: Path) -> onnx.GraphProto:
    return onnx.load(folder / "model.onnx", load_external_data=False).graph


def input_types(folder: Path) -> dict[str, tuple[np.dtype[Any], int]]:
    """The element type and the rank of each input."""
    graph = read_graph(folder)
    constants = {tensor.name for tensor in graph.initializer}
    tensors = {value.name: value.type.tensor_type for value in graph.input if value.name not in constants}
    return {
        name: (onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), len(tensor.shape.dim))
        for name, tensor in tensors.items()
    }


def feeds(folder: Path, stem: str) -> Iterator[Feed]:
    """Each sample in the types of the model's inputs; as a batch of one, if the array lacks that axis."""
    inputs, data = input_types(folder), data_file(folder, stem)
    first = next(iter(inputs))
    arrays = dict(np.load(data)) if data.suffix == ".npz" else {first: np.load(data, "r")}

    def sample(name: str, index: int) -> Array:
        array = arrays[name]
        element, rank = inputs[name]
        whole = array[index] if array.ndim > rank else array[index : index + 1]
        return np.array(whole, dtype=element)

    for index in range(len(arrays[first])):
        yield {name: sample(name, index) for name in inputs}


def is_transformer(folder: Path) -> bool:
    """Whether the model has attention, either as one operator or as a matrix product after a softmax."""
    operators = [node.op_type for node in read_graph(folder).node]
    if any(operator.endswith("Attention") for operator in operators):
        return True
    return "Softmax" in operators and "MatMul" in operators[operators.index("Softmax") :]
