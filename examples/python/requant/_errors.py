"""What the package raises, and what it warns of."""

import warnings
from collections.abc import Iterable


class Error(Exception):
    """A model, a file or data cannot be used. The message names the file, node or field, and then the cause."""


class UsageError(Error, ValueError):
    """Options make no sense, whatever the model is. The message spells them as the command does."""


class QuantizationWarning(UserWarning):
    """A reason why a quantized model may not serve."""


def warn_of(reasons: Iterable[str], stacklevel: int) -> None:
    for reason in reasons:
        warnings.warn(reason, QuantizationWarning, stacklevel=stacklevel + 1)
