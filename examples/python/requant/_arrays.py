"""From what people call an array to what the native module takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def is_array(thing: object) -> bool:
    return hasattr(thing, "__array__") or hasattr(thing, "__dlpack__")


def as_array(thing: Any) -> Array:
    """A view, if the numbers are in this machine's main memory."""
    if isinstance(thing, np.ndarray):
        return thing
    if hasattr(thing, "detach"):  # PyTorch hands out no tensor that needs a gradient
        thing = thing.detach().cpu()
    if hasattr(thing, "__dlpack__") and not hasattr(thing, "__array__"):
        return np.from_dlpack(thing)
    return np.asarray(thing)


def has_numbers(array: Array) -> bool:
    return array.dtype.kind in "fiub" and array.itemsize <= 8


def dense(thing: Any) -> Array:
    """Row-major, aligned, and in this machine's byte order. It copies only what is not."""
    array = as_array(thing)
    if not has_numbers(array):
        raise TypeError(f"expected an array of numbers, but found {type(thing).__name__} of {array.dtype}")
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")
