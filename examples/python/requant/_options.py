"""The command's options as keyword arguments. The command's own parser reads and checks their values."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import is_array
from ._samples import PathLike, Samples

if TYPE_CHECKING:
    from ._running import Session
    from ._statistics import Statistics

Metric = Callable[[list[Any], list[Any]], float]


class MachineOptions(TypedDict, total=False):
    """What every call takes."""

    threads: int
    """How many to use; 1 by default. Results do not depend on it."""
    isa: str
    """The instruction set: "best", or one of `isas()`."""
    memory_limit: int
    """The most that tensors may take, in GiB; 8 by default."""


class ModelOptions(MachineOptions, total=False):
    """How a model is read, and the `MachineOptions`."""

    set: Mapping[str, ArrayLike | PathLike]
    """Inputs to make constant: each a number, a list of numbers or a .npy file."""
    tflite_arithmetic: Literal["litert", "micro"]
    """Whose bits a quantized .tflite file gives."""


class LoadOptions(ModelOptions, total=False):
    """What `load` takes: `raw`, and the `ModelOptions`."""

    raw: bool
    """Take and give a quantized model's stored integers, not real numbers."""


class SessionOptions(LoadOptions, total=False):
    """What a `Session` takes: `carry`, and the `LoadOptions`."""

    carry: Mapping[str, str]
    """Outputs, and the inputs that they feed in the next run. {"present.*": "past.*"} pairs all that match."""


class DataOptions(ModelOptions, total=False):
    """How samples are read, and the `ModelOptions`. Those from `resize` on are for files."""

    carry: Mapping[str, str]
    """Outputs, and the inputs that they feed in the next sample, which may then lack them."""
    resize: int | Sequence[int]
    """The shorter side of a picture, or its height and width."""
    crop: int | Sequence[int]
    """The centre that is kept; by default the input's size."""
    mean: float | Sequence[float]
    """What is subtracted from pixels of 0 to 255."""
    deviation: float | Sequence[float]
    """What they are then divided by."""
    channel_order: Literal["rgb", "bgr"]
    """The model's order of colours."""
    order: Literal["name", "number"]
    """Whether img10 comes before img2, or after it."""


class CalibrateOptions(DataOptions, total=False):
    """What `calibrate` takes, the `DataOptions` among it."""

    output: PathLike
    """A file to save the statistics in."""
    shard: str
    """Take only part I of N of the samples, as "I/N"."""
    keep_samples: int
    """How many samples to store too, for `quantize` to check its result on; 128 are enough."""
    keep_extremes: bool
    """Store each tensor's extremes in each sample, which the calibration "mean" needs."""


class RoundingOptions(DataOptions, total=False):
    """What `quantize` and `finetune` share, the `DataOptions` among it."""

    output: PathLike
    """A file to save the model in. Its extension gives the format, and a `target` where that implies one."""
    scheme: str
    """Bits of weights and activations, such as "w4a8". By default w8a8, with the tensors widened that need it."""
    arithmetic: str
    """Whose rounding to reproduce; "exact" by default."""
    target: str
    """The runtime or device to quantize for, such as "onnxruntime", "litert" or "ethos-u"."""
    bound_weights: Literal["pairs", "quads"]
    """Give up a few decibels for faster kernels on AVX2."""
    integer_only: bool
    """Fail if a node has to stay in floating point."""
    refine: str | Sequence[str]
    """Methods that improve on plain rounding; "best" picks by itself."""
    seed: int
    """Of whatever is drawn at random."""
    calibration: str
    """How activations get their ranges, such as "mse" or "percentile:99.99"."""
    weight_calibration: str
    """The same for each channel of weights."""
    layer: Mapping[str, str]
    """Widths for the layers of a name, a pattern or a type, such as {"head*": "w8a16"}. Later ones win."""
    power_of_two: bool
    """Round the scales of activations up to powers of two."""
    stats: "Statistics | PathLike | Sequence[Statistics | PathLike]"
    """What `calibrate` gave, in the place of samples or beside them."""
    labels: ArrayLike | PathLike
    """Each sample's label. By default, those that come with the samples."""
    report: PathLike | Sequence[PathLike]
    """Files for each layer's error and what would help it: .html or .json."""
    dump: PathLike
    """A folder for each layer's float and integer tensors on the first sample."""


class QuantizeOptions(RoundingOptions, total=False):
    """What `quantize` takes: the `RoundingOptions`, and a budget, which widens as few layers as will do."""

    max_drop: float
    """Lose at most this much of `metric` or `score`, in its own unit."""
    min_sqnr: float
    """Reach this SQNR at the outputs, in decibels."""
    max_bytes: int | str
    """Keep the weights within this size, such as 250000 or "2MiB"."""
    data: Samples
    """The samples to judge on; by default those that calibrate."""
    metric: str | Metric
    """A name, such as "top5", or a function `metric(outputs, labels)` of which more is better.

    Each list has an entry for each sample: an array, or a list if there are several. Where there are no labels, the
    float model's outputs stand in for them.
    """
    score: "Callable[[Session], float]"
    """In the place of `metric`: a function that runs a model on data of its own, and of which more is better."""


class FinetuneOptions(RoundingOptions, total=False):
    """What `finetune` takes, the `RoundingOptions` among it."""

    epochs: int
    """Passes over the samples; 10 by default."""
    batch_size: int
    """Samples in a step; 8 by default."""
    learning_rate: float
    """The share of its range that a 4-bit weight may move in a step; 0.001 by default."""


def checked(options: Mapping[str, Any], known: Any) -> dict[str, Any]:
    """`options` without those that are None. `known` is one of the classes above."""
    for name in options.keys() - known.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{name}'; requant.{known.__name__} lists the options")
    return {name: value for name, value in options.items() if value is not None}


def new_job(call: _native.Call, options: Mapping[str, Any]) -> _native.Job:
    words = [word for name, value in options.items() for word in words_of("--" + name.replace("_", "-"), value)]
    return _native.Job(call, [os.fsencode(word) for word in words])


def words_of(option: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool | np.bool_):
        yield from [option] if value else []
    elif isinstance(value, Mapping):
        yield from (f"{option}={name}={spelt(each)}" for name, each in value.items())
    elif isinstance(value, list | tuple) or is_array(value):
        yield from (f"{option}={spelt(each)}" for each in np.ravel(np.asarray(value, object)))
    elif spelt(value):
        yield f"{option}={spelt(value)}"
    else:
        yield from (option, "")  # the parser would take "--option=" to lack its value


def spelt(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    return ",".join(str(number).lower() for number in np.ravel(value).tolist())
