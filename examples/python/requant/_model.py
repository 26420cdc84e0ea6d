"""Models in memory."""

import os
from dataclasses import dataclass
from typing import Any, Protocol, Unpack

from . import _native
from ._options import LoadOptions, checked, new_job
from ._samples import PathLike


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model."""

    name: str
    """As the model has it."""
    dtype: str
    """Such as "float32"."""
    shape: tuple[int | None, ...] | None
    """None stands for a symbolic axis, or for a rank that is not known."""
    scale: float | None
    """If the elements are codes with one scale: real = scale * (code - zero_point)."""
    zero_point: int | None
    """The code of 0."""


class Model:
    """A float or quantized model, from `load` or in a `Result`. It never changes, and it can be pickled."""

    def __init__(self, native: _native.Model) -> None:
        """@private"""
        self._native = native

    @property
    def inputs(self) -> list[TensorInfo]:
        """What the model takes, in order."""
        return [info_of(*described) for described in self._native.inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        """What it gives."""
        return [info_of(*described) for described in self._native.outputs()]

    @property
    def float_nodes(self) -> list[str]:
        """The names of the nodes that compute in floating point. A model with none is integer-only."""
        return self._native.float_nodes()

    @property
    def weight_bytes(self) -> int:
        """What the parameters take once they are packed."""
        return self._native.weight_bytes()

    def save(self, path: PathLike) -> None:
        """Writes .rq, .onnx, .tflite, .circle, .tosa, .txt (Compass IR), .hpp or .h, as the extension says.

        It refuses to replace the file that the model was made from.
        """
        self._native.save(path)

    def to_bytes(self) -> bytes:
        """The contents of a .rq file."""
        return self._native.to_bytes()

    def streaming_form(self, time_axis: int = 2) -> "Model":
        """A causal model that takes one frame a run, as `requant stream` makes it."""
        return Model(self._native.streaming_form(time_axis))

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickled, (self.to_bytes(), self._native.target)

    def __repr__(self) -> str:
        inputs, outputs = ([end.name for end in ends] for ends in (self.inputs, self.outputs))
        return f"<requant.Model from {inputs} to {outputs}>"


class OnnxModel(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelLike = Model | PathLike | bytes | bytearray | memoryview | OnnxModel


def load(model: ModelLike, **options: Unpack[LoadOptions]) -> Model:
    """Reads a model from a path, from the bytes of a file, or from an `onnx.ModelProto`.

    A file is .onnx, .rq, .tflite, .circle, or .txt for Compass IR.
    """
    return Model(job_on(model, _native.Call.load, checked(options, LoadOptions)).load())


def job_on(model: ModelLike, call: _native.Call, options: dict[str, Any]) -> _native.Job:
    job = new_job(call, options)
    if isinstance(model, Model):
        job.set_model(model._native)
    elif isinstance(model, str | os.PathLike):
        job.set_model_path(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        job.set_model_bytes(bytes(model))
    elif hasattr(model, "SerializeToString"):
        job.set_model_bytes(model.SerializeToString())
    else:
        raise TypeError(f"a model is a path, bytes, an ONNX model or a requant.Model, not {type(model).__name__}")
    return job


def info_of(name: str, dtype: str, shape: list[int] | None, scale: float | None, zero_point: int | None) -> TensorInfo:
    extents = None if shape is None else tuple(None if extent == -1 else extent for extent in shape)
    return TensorInfo(name, dtype, extents, scale, zero_point)


def unpickled(contents: bytes, target: str) -> Model:
    model = load(contents)
    model._native.target = target
    return model
