"""Samples as people have them, arranged as the library reads them: numbered, and with an array for each input."""

import operator
import os
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, dense, is_array
from ._batches import Batch, Input, Reading, as_many, as_one, batch_of
from ._errors import Error
from ._progress import Progress

PathLike = str | os.PathLike[str]


class CalibrationDataReader(Protocol):
    """ONNX Runtime's way to hand over samples."""

    def get_next(self) -> Any: ...


Samples = PathLike | ArrayLike | Mapping[str, Any] | Iterable[Any] | CalibrationDataReader


def paths_in(given: Any) -> list[PathLike]:
    """The files or folders, if that is all that `given` is."""
    items = given if isinstance(given, list | tuple) else [given]
    return list(items) if all(isinstance(item, str | os.PathLike) for item in items) else []


class SampleSupply:
    """What the native module reads samples from.

    The library makes several passes, and an iterable may be spent or shuffled after one. So it is read once, and kept.
    """

    def __init__(self, samples: Any, name: str, progress: Progress) -> None:
        self.name = name
        self._samples = samples
        self._progress = progress
        self._inputs: list[Input] = []
        self._batches: list[Batch] = []
        self._starts = [0]

    def open(self, inputs: Sequence[tuple[str, list[int] | None, bool]], most_bytes: int) -> int:
        self._inputs = [Input(*fed) for fed in inputs]
        if not self._batches:
            self._gather(most_bytes)
        return self._starts[-1]

    def read(self, index: int) -> list[Array | None]:
        position = bisect_right(self._starts, index) - 1
        arrays, row = self._batches[position].arrays, index - self._starts[position]
        return [dense(arrays[fed.name][row]) if fed.name in arrays else None for fed in self._inputs]

    def labels(self) -> list[list[Array]]:
        """The arrays of each sample's label; empty if there are none."""
        if not any(batch.labels for batch in self._batches):
            return []
        for position, batch in enumerate(self._batches):
            if not batch.labels or any(label.shape[:1] != (batch.count,) for label in batch.labels):
                raise Error(f"{self.name}: item {position}: expected a label for each of its {batch.count} samples")
        return [[dense(each[row]) for each in batch.labels] for batch in self._batches for row in range(batch.count)]

    def stacked_labels(self) -> Array | None:
        """The labels as one array, if each is one and they have the same shape."""
        labels = self.labels()
        is_even = bool(labels) and all(len(label) == 1 and label[0].shape == labels[0][0].shape for label in labels)
        return np.stack([label[0] for label in labels]) if is_even else None

    def _gather(self, most_bytes: int) -> None:
        samples = self._samples
        if hasattr(samples, "get_next"):
            self._add_all(iter(samples.get_next, None), (as_one, as_many), most_bytes)
        elif is_array(samples) or isinstance(samples, Mapping):
            self._add(self._batch_of(samples, (as_many,), self.name))
        else:
            self._add_all(samples, None, most_bytes)

    def _add_all(self, items: Iterable[Any], readings: Sequence[Reading] | None, most_bytes: int) -> None:
        total = operator.length_hint(items)
        copied_bytes = 0
        for position, item in enumerate(items):
            batch = self._batch_of(item, readings, f"{self.name}: item {position}")
            if not isinstance(items, list | tuple):  # a loader may fill the same memory again
                batch = batch.copy()
                copied_bytes += batch.nbytes()
            if copied_bytes > most_bytes:
                raise Error(
                    f"{self.name}: the first {self._starts[-1]} fill the memory limit of {most_bytes} bytes; "
                    "a few hundred are enough, and itertools.islice takes a part"
                )
            self._add(batch)
            self._progress("reading", position + 1, total if total > position else 0)

    def _batch_of(self, item: Any, readings: Sequence[Reading] | None, place: str) -> Batch:
        try:
            return batch_of(item, self._inputs, readings)
        except Error as cause:
            raise Error(f"{place}: {cause}") from None

    def _add(self, batch: Batch) -> None:
        self._batches.append(batch)
        self._starts.append(self._starts[-1] + batch.count)
