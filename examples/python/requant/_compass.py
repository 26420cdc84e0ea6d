"""Jobs of the Compass Optimizer, with plug-ins that are Python functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

from . import _native
from ._errors import warn_of
from ._metrics import native_metric
from ._model import Model
from ._options import MachineOptions, checked, new_job, spelt
from ._progress import Progress, shown
from ._samples import PathLike, Samples, SampleSupply


@dataclass(frozen=True)
class CompassScore:
    """One metric of a job."""

    metric: str
    """As the field `metric` spells it."""
    unit: str
    """Either "%", "dB" or nothing."""
    original: float | None
    """That of the float model, if it was scored."""
    quantized: float | None
    """That of the quantized model."""


@dataclass(frozen=True)
class CompassResult:
    """What `run_compass` gives."""

    model: Model
    """The quantized model."""
    files: list[Path]
    """Those that were written, the IR's text first."""
    scores: list[CompassScore]
    """One for each metric."""
    notes: list[str]
    """What was done beyond the fields."""
    warnings: list[str]
    """Among them, each field that was not followed."""


def run_compass(
    cfg: PathLike | None = None,
    *,
    fields: Mapping[str, object] | None = None,
    datasets: Mapping[str, Callable[..., Samples]] | None = None,
    metrics: Mapping[str, Callable[..., float]] | None = None,
    progress: Progress | bool | None = None,
    **options: Unpack[MachineOptions],
) -> CompassResult:
    """Does what `requant --cfg` does. `fields` add to those of the file, or take their place.

    The fields `dataset` and `metric` may name the keys of `datasets` and `metrics`. In "Name(a, b)", the words between
    the parentheses are the function's last arguments.

    - `dataset(data, labels, *words)` takes the paths that the fields give, or None. It returns samples in memory,
      as `quantize` takes them, with their labels.
    - `metric(outputs, labels, *words)` returns a figure, as `QuantizeOptions.metric` does.
    """
    job = new_job(_native.Call.machine, checked(options, MachineOptions))
    typed = {name.lower(): spelt(value) for name, value in (fields or {}).items()}
    with shown(progress) as show:

        def open_dataset(name: str, data: Path | None, labels: Path | None, words: list[str]) -> SampleSupply:
            return SampleSupply((datasets or {})[name](data, labels, *words), str(data or "the samples"), show)

        openers = {name: partial(open_dataset, name) for name in datasets or {}}
        makers = {name: partial(native_metric, metric) for name, metric in (metrics or {}).items()}
        model, files, scores, notes, warnings = _native.run_compass(job, cfg, typed, openers, makers, show)
    warn_of(warnings, stacklevel=2)
    return CompassResult(Model(model), files, [CompassScore(*score) for score in scores], notes, warnings)
