"""ONNX Runtime as a peer: in float, in static int8, and for transformers in dynamic int8."""

import os
from functools import partial
from itertools import islice
from pathlib import Path

# ONNX Runtime is asked not to send usage statistics before it is loaded.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process

from model_folder import Feed, feeds
from peer import Loader, Runner, Subject, Variant

FIRST_PER_CHANNEL_OPSET = 13


def version() -> str:
    return str(onnxruntime.__version__)


def session(model: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def preprocess(folder: Path, scratch: Path) -> Path:
    """The float model as the quantizers want it. It is made once for each scratch folder."""
    prepared = scratch / "prepared.onnx"
    if not prepared.exists():
        model = onnx.load(folder / "model.onnx")
        if any(used.domain == "" and used.version < FIRST_PER_CHANNEL_OPSET for used in model.opset_import):
            model = onnx.version_converter.convert_version(model, FIRST_PER_CHANNEL_OPSET)
        onnx.save(model, scratch / "float.onnx")
        quant_pre_process(scratch / "float.onnx", prepared, skip_symbolic_shape=True)
    return prepared


def quantize(folder: Path, scratch: Path, signed_weights: bool = False, samples: int | None = None) -> Path:
    """Min/max, per channel, with uint8 activations. Signed weights are faster, but saturate on AVX2."""
    prepared, quantized = preprocess(folder, scratch), scratch / ("u8s8.onnx" if signed_weights else "u8u8.onnx")
    calibration = islice(feeds(folder, "calibration"), samples)

    class Reader:
        def get_next(self) -> Feed | None:
            return next(calibration, None)

    types = quantization.QuantType
    weights = types.QInt8 if signed_weights else types.QUInt8
    quantization.quantize_static(
        prepared, quantized, Reader(), per_channel=True, activation_type=types.QUInt8, weight_type=weights
    )
    return quantized


def load(model: Path, feed: Feed, threads: int) -> Runner:
    return partial(session(model, threads).run, None, feed)


def prepare_float(subject: Subject) -> Loader:
    return partial(load, subject.folder / "model.onnx", subject.samples[0])


def prepare_static(subject: Subject, signed_weights: bool) -> Loader:
    quantized = quantize(subject.folder, subject.scratch, signed_weights, len(subject.samples))
    return partial(load, quantized, subject.samples[0])


def prepare_dynamic(subject: Subject) -> Loader:
    """Matrix products and embeddings are quantized, and convolutions stay in float."""
    quantized = subject.scratch / "dynamic.onnx"
    prepared = preprocess(subject.folder, subject.scratch)
    quantization.quantize_dynamic(prepared, quantized, op_types_to_quantize=["MatMul", "Attention", "Gather"])
    return partial(load, quantized, subject.samples[0])


def variants(subject: Subject) -> list[Variant]:
    found = [
        Variant("float", "float", partial(prepare_float, subject)),
        Variant("static u8u8", "int8", partial(prepare_static, subject, signed_weights=False)),
        Variant("static u8s8", "int8", partial(prepare_static, subject, signed_weights=True)),
    ]
    if subject.is_transformer:
        found.append(Variant("dynamic int8", "int8", partial(prepare_dynamic, subject)))
    return found
