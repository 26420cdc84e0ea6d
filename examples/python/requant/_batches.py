"""Matching what a loader gives at one time with the inputs of a model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Array, as_array, has_numbers, is_array
from ._errors import Error

LABEL_NAMES = ("labels", "label")


class Input(NamedTuple):
    name: str
    shape: list[int] | None  # -1 is a symbolic axis
    is_optional: bool

    def fits(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            own in (-1, its) for own, its in zip(self.shape, shape, strict=True)
        )

    def refusal(self, shape: tuple[int, ...]) -> str:
        declared = ", ".join("?" if extent == -1 else str(extent) for extent in self.shape or [])
        channels_first = [1, *shape[-1:], *shape[-3:-1]]
        hint = "; the model wants channels first" if len(shape) > 2 and self.fits(channels_first) else ""
        return f"the shape {list(shape)} does not fit input '{self.name}' of shape [{declared}]{hint}"


# Each gives an array a leading axis that counts samples, in front of a whole input.
Reading = Callable[[Array, Input], Array]


def as_many(array: Array, fed: Input) -> Array:
    """The array's own leading axis counts samples, as in a file."""
    return array[:, None] if fed.shape and array.ndim == len(fed.shape) else array


def as_one(array: Array, fed: Input) -> Array:
    """The array is one input, with or without a first axis of 1."""
    return array[None] if fed.fits(array.shape) else array[None, None]


@dataclass
class Batch:
    arrays: dict[str, Array]
    labels: list[Array]
    count: int

    def copy(self) -> "Batch":
        arrays = {name: np.array(array) for name, array in self.arrays.items()}
        return Batch(arrays, [np.array(label) for label in self.labels], self.count)

    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.arrays.values(), *self.labels))


def split_item(item: Any, inputs: Sequence[Input]) -> tuple[dict[str, Any], list[Any]]:
    """An item's inputs by name, and what follows them, which may be labels."""
    names = [fed.name for fed in inputs]
    required = [fed.name for fed in inputs if not fed.is_optional]
    is_several = isinstance(item, list | tuple) and item and (is_array(item[0]) or isinstance(item[0], Mapping))
    parts = list(item) if is_several else [item]
    if not isinstance(parts[0], Mapping):
        if len(parts) < len(required):
            raise Error(f"there are {len(parts)} arrays for the inputs {required}")
        return dict(zip(required, parts, strict=False)), parts[len(required) :]

    named = {name: parts[0][name] for name in names if name in parts[0]}
    labels = [parts[0][name] for name in LABEL_NAMES if name in parts[0] and name not in names]
    others = [name for name in parts[0] if name not in names and name not in LABEL_NAMES]
    lacking = [name for name in required if name not in named]
    if lacking and len(required) == len(others) == 1:
        named[required[0]] = parts[0][others[0]]
    elif lacking:
        raise Error(f"there is no array for input '{lacking[0]}', only {list(parts[0])}")
    return named, labels[:1] or parts[1:]


def numbers_among(things: Iterable[Any]) -> Iterator[Array]:
    """A loader may also give names of files, or lists of boxes, which no metric takes."""
    for thing in things:
        is_nested = isinstance(thing, list | tuple) and not all(np.isscalar(part) for part in thing)
        if not is_nested and has_numbers(array := as_array(thing)):
            yield array


def batch_of(item: Any, inputs: Sequence[Input], readings: Sequence[Reading] | None) -> Batch:
    """Takes the first of `readings` that fits. By default an item is a batch, unless it has only lists of numbers."""
    named, rest = split_item(item, inputs)
    given = [(as_array(named[fed.name]), fed) for fed in inputs if fed.name in named]
    for array, fed in given:
        if not has_numbers(array):
            raise Error(f"expected numbers for input '{fed.name}', but found {type(named[fed.name]).__name__}")
    if readings is None:
        readings = (as_many, as_one) if any(array.ndim > 1 for array, _ in given) else (as_one, as_many)

    def fits(read: Reading, array: Array, fed: Input) -> bool:
        stack = read(array, fed)
        return stack.ndim > 0 and fed.fits(stack.shape[1:])

    for read in readings:
        if not all(fits(read, array, fed) for array, fed in given):
            continue
        stacks = {fed.name: read(array, fed) for array, fed in given}
        if len(counts := {len(stack) for stack in stacks.values()}) == 1:
            labels = [label if read is as_many else label[None] for label in numbers_among(rest)]
            return Batch(stacks, labels, counts.pop())
    for array, fed in given:
        if not any(fits(read, array, fed) for read in readings):
            raise Error(fed.refusal(array.shape))
    shapes = {fed.name: list(array.shape) for array, fed in given}
    raise Error(f"the arrays do not hold the same count of samples: {shapes}")
