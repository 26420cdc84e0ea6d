"""ONNX Runtime as the peer that whole models are compared with, on folders as export_models.py writes them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process

Array = NDArray[Any]
Feed = dict[str, Array]

FIRST_PER_CHANNEL_OPSET = 13


def data_file(folder: Path, stem: str) -> Path:
    return next(folder.glob(f"{stem}.np[yz]"))


def session(model: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def feeds(model: onnxruntime.InferenceSession, data: Path) -> Iterator[Feed]:
    """Each sample in the types of the model's inputs; as a batch of one, if the array lacks that axis."""
    inputs = model.get_inputs()
    arrays = dict(np.load(data)) if data.suffix == ".npz" else {inputs[0].name: np.load(data, "r")}

    def sample(wanted: onnxruntime.NodeArg, index: int) -> Array:
        array = arrays[wanted.name]
        element = wanted.type.removeprefix("tensor(").removesuffix(")")
        whole = array[index] if array.ndim > len(wanted.shape) else array[index : index + 1]
        return np.array(whole, dtype="float32" if element == "float" else element)

    for index in range(len(arrays[inputs[0].name])):
        yield {wanted.name: sample(wanted, index) for wanted in inputs}


def quantize(folder: Path, scratch: Path, signed_weights: bool = False, samples: int | None = None) -> Path:
    """Min/max, per channel, with uint8 activations. Signed weights are faster, but saturate on AVX2."""
    prepared, quantized = scratch / "prepared.onnx", scratch / ("u8s8.onnx" if signed_weights else "u8u8.onnx")
    if not prepared.exists():
        model = onnx.load(folder / "model.onnx")
        if any(used.domain == "" and used.version < FIRST_PER_CHANNEL_OPSET for used in model.opset_import):
            model = onnx.version_converter.convert_version(model, FIRST_PER_CHANNEL_OPSET)
        onnx.save(model, scratch / "float.onnx")
        quant_pre_process(scratch / "float.onnx", prepared, skip_symbolic_shape=True)
    calibration = islice(feeds(session(prepared), data_file(folder, "calibration")), samples)

    class Reader:
        def get_next(self) -> Feed | None:
            return next(calibration, None)

    types = quantization.QuantType
    weights = types.QInt8 if signed_weights else types.QUInt8
    quantization.quantize_static(
        prepared, quantized, Reader(), per_channel=True, activation_type=types.QUInt8, weight_type=weights
    )
    return quantized
