"""What model_speed.py asks of a peer. A peer is a module with a `version()` and a `variants(subject)`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from model_folder import Feed

Precision = Literal["float", "int8"]

# A runner runs one sample, and a loader makes a runner for a number of threads.
Runner = Callable[[], object]
Loader = Callable[[int], Runner]


@dataclass(frozen=True)
class Subject:
    """The model that is to be timed."""

    folder: Path
    scratch: Path  # for the files that peers write
    samples: list[Feed]  # peers are calibrated on all of these, and timed on the first
    is_transformer: bool
    tflite: Path | None  # the same network in LiteRT's format


@dataclass(frozen=True)
class Variant:
    """One way in which a peer runs a model. The work is left to `prepare`, so that each way can fail alone."""

    name: str
    precision: Precision
    prepare: Callable[[], Loader]
