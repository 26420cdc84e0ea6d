"""Quantizing, fine-tuning and calibrating."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from . import _native
from ._arrays import dense
from ._errors import warn_of
from ._metrics import native_metric
from ._model import Model, ModelLike, job_on
from ._options import CalibrateOptions, FinetuneOptions, MachineOptions, QuantizeOptions, checked
from ._progress import Progress, shown
from ._result import Result
from ._running import Session
from ._samples import Samples, SampleSupply, paths_in
from ._statistics import Statistics, as_files


def quantize(
    model: ModelLike,
    samples: Samples | None = None,
    *,
    progress: Progress | bool | None = None,
    **options: Unpack[QuantizeOptions],
) -> Result:
    """Turns a float model into an integer-only one, with the bits that `requant quantize` gives.

    `model` is whatever `load` takes. `samples` are like those that the model will meet, and are one of these:

    - An array whose leading axis counts samples, or a dictionary with such an array for each input.
    - An iterable, such as a PyTorch `DataLoader`. Each item is a batch or one sample: an array, a dictionary, or a
      tuple of the inputs and then the labels. It is read once, and kept in memory.
    - ONNX Runtime's `CalibrationDataReader`.
    - Files or folders, as the command takes them.

    `progress(stage, done, total)` is told how far the work has come; `total` is 0 where it is not known. By default a
    terminal or a notebook shows a bar, and `True` or `False` overrules that. Ctrl-C stops the work.
    """
    return rounded(_native.Call.quantize, model, samples, progress, checked(options, QuantizeOptions))


def finetune(
    model: ModelLike,
    samples: Samples,
    *,
    progress: Progress | bool | None = None,
    **options: Unpack[FinetuneOptions],
) -> Result:
    """Quantizes as `quantize` does, and then trains on the samples, of which an eighth is held aside.

    With labels, which are classes, it learns those. Without, it imitates the float model.
    """
    return rounded(_native.Call.finetune, model, samples, progress, checked(options, FinetuneOptions))


def calibrate(
    model: ModelLike,
    samples: Samples,
    *,
    progress: Progress | bool | None = None,
    **options: Unpack[CalibrateOptions],
) -> Statistics:
    """Gathers the statistics of samples, to quantize from later. The arguments are those of `quantize`."""
    given = checked(options, CalibrateOptions)
    with shown(progress) as show, TemporaryDirectory() as folder:
        output = Path(given.setdefault("output", Path(folder, "statistics.rqs")))
        job_with(_native.Call.calibrate, model, samples, show, given).calibrate(show)
        return Statistics(output.read_bytes())


def rounded(
    call: _native.Call, model: ModelLike, samples: Any, progress: Progress | bool | None, options: dict[str, Any]
) -> Result:
    with shown(progress) as show, TemporaryDirectory() as folder:
        if "stats" in options:
            stats = options["stats"]
            options["stats"] = as_files(stats if isinstance(stats, list | tuple) else [stats], folder)
        result = Result(job_with(call, model, samples, show, options).quantize(show))
    warn_of(result.warnings, stacklevel=3)
    return result


def job_with(
    call: _native.Call, model: ModelLike, samples: Any, show: Progress, options: dict[str, Any]
) -> _native.Job:
    """Names and files go through the command's parser. Objects are handed over afterwards."""
    may_be_objects = options.keys() & {"labels", "data", "metric", "score"}
    objects = {name: options.pop(name) for name in may_be_objects if not paths_in(options[name])}
    if paths_in(samples):
        options["data" if call == _native.Call.finetune else "calib"] = samples

    job = job_on(model, call, options)
    if samples is not None and not paths_in(samples):
        job.set_samples(SampleSupply(samples, "the samples", show))
    if "data" in objects:
        job.set_budget_samples(SampleSupply(objects["data"], "the data", show))
    if "labels" in objects:
        job.set_labels(dense(objects["labels"]))
    if "metric" in objects:
        job.set_metric(native_metric(objects["metric"]))
    if "score" in objects:
        running = {name: options[name] for name in options.keys() & {*MachineOptions.__optional_keys__, "carry"}}
        job.set_score(lambda candidate: float(objects["score"](Session(Model(candidate), **running))))
    return job
