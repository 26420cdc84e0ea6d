"""Turns a float neural network into an integer-only one, and runs it.

Start with `quantize` and `Session`. The options are those of the command, with `_` in the place of `-`.
"""

from . import _native
from ._compass import CompassResult, CompassScore, run_compass
from ._errors import Error, QuantizationWarning, UsageError
from ._model import Model, TensorInfo, load
from ._options import (
    CalibrateOptions,
    DataOptions,
    FinetuneOptions,
    LoadOptions,
    MachineOptions,
    ModelOptions,
    QuantizeOptions,
    RoundingOptions,
    SessionOptions,
)
from ._quantize import calibrate, finetune, quantize
from ._result import LayerDamage, OutputAccuracy, Result
from ._running import Decoder, Session
from ._statistics import Statistics

__version__: str = _native.version

__all__ = [
    "CalibrateOptions",
    "CompassResult",
    "CompassScore",
    "DataOptions",
    "Decoder",
    "Error",
    "FinetuneOptions",
    "LayerDamage",
    "LoadOptions",
    "MachineOptions",
    "Model",
    "ModelOptions",
    "OutputAccuracy",
    "QuantizationWarning",
    "QuantizeOptions",
    "Result",
    "RoundingOptions",
    "Session",
    "SessionOptions",
    "Statistics",
    "TensorInfo",
    "UsageError",
    "calibrate",
    "finetune",
    "isas",
    "load",
    "quantize",
    "run_compass",
]


def isas() -> list[str]:
    """The instruction sets that this CPU can use, fastest first."""
    return _native.isas()
