"""Metrics that are Python functions."""

from collections.abc import Callable, Sequence
from typing import Any

from ._arrays import Array

Lists = list[list[Array]]


def native_metric(metric: Callable[..., float], arguments: Sequence[str] = ()) -> Callable[[Lists, Lists], float]:
    def entries(samples: Lists) -> list[Any]:
        return [arrays[0] if len(arrays) == 1 else arrays for arrays in samples]

    return lambda outputs, labels: float(metric(entries(outputs), entries(labels), *arguments))
