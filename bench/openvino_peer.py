"""OpenVINO as a peer, in float and quantized by NNCF."""

import logging
import sys
from functools import partial

from model_folder import Feed
from peer import Loader, Runner, Subject, Variant

# OpenVINO and NNCF send usage statistics unless this package fails to import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402


def version() -> str:
    return str(openvino.__version__).partition("-")[0]


def read(subject: Subject) -> openvino.Model:
    """The float model with the shapes of the samples, since fixed shapes run faster."""
    model = openvino.Core().read_model(subject.folder / "model.onnx")
    model.reshape({name: openvino.PartialShape(array.shape) for name, array in subject.samples[0].items()})
    return model


def load(model: openvino.Model, feed: Feed, threads: int) -> Runner:
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # some CPUs would otherwise get 16-bit floats
        "ENABLE_CPU_PINNING": False,  # no other contender is pinned
    }
    request = openvino.compile_model(model, "CPU", properties).create_infer_request()
    request.infer(feed)  # the request keeps these inputs for later runs
    return partial(request.infer, share_outputs=True)


def prepare_float(subject: Subject) -> Loader:
    return partial(load, read(subject), subject.samples[0])


def prepare_int8(subject: Subject) -> Loader:
    import nncf  # the float variant works without it

    nncf.set_log_level(logging.ERROR)
    quantized = nncf.quantize(
        read(subject),
        nncf.Dataset(subject.samples),
        subset_size=len(subject.samples),
        model_type=nncf.ModelType.TRANSFORMER if subject.is_transformer else None,
    )
    return partial(load, quantized, subject.samples[0])


def variants(subject: Subject) -> list[Variant]:
    return [
        Variant("float", "float", partial(prepare_float, subject)),
        Variant("NNCF int8", "int8", partial(prepare_int8, subject)),
    ]
