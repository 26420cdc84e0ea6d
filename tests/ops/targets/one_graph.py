"""Runs a few ONNX nodes in ONNX Runtime, with no graph optimisation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from cases import Integers
from numpy.typing import NDArray
from onnx import helper, numpy_helper


def run_nodes(nodes: Sequence[onnx.NodeProto], constants: Mapping[str, NDArray[Any]]) -> Integers:
    """Returns the output of the last node."""
    output = onnx.ValueInfoProto(name=nodes[-1].output[0])
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "case", [], [output], initializers)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return np.asarray(session.run(None, {})[0], np.int64)


def channels_first(codes: Integers, dtype: str) -> NDArray[Any]:
    return np.asarray(codes.transpose(0, 3, 1, 2), dtype)


def channels_last(codes: Integers) -> Integers:
    return codes.transpose(0, 2, 3, 1)
