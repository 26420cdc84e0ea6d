"""Running models."""

from collections.abc import Mapping
from typing import Any, Unpack

from . import _native
from ._arrays import Array, dense
from ._errors import Error
from ._model import Model, ModelLike, job_on
from ._options import ModelOptions, SessionOptions, checked


class Session:
    """Runs a float or quantized model on inputs of any shape that it takes, and keeps a stream's state.

    A run lets other Python threads go on. Those that share a session take turns; with one each, they run at once.
    """

    def __init__(self, model: ModelLike, **options: Unpack[SessionOptions]) -> None:
        """Takes whatever `load` takes."""
        job = job_on(model, _native.Call.run, checked(options, SessionOptions))
        loaded = job.load()
        self.model: Model = Model(loaded)
        """The model that it runs."""
        self._native = _native.Session(loaded, job)
        self._names = [each.name for each in self.model.inputs]
        self._required = self._native.required_inputs()

    def run(self, *inputs: Any) -> list[Array]:
        """Takes an array for each input that is not carried, or one dictionary of them, and gives each output.

        An array is NumPy's, or anything with `__array__` or `__dlpack__`. It is read where it lies if it is
        row-major and of the input's type. Other types are converted, if an integer input can hold their numbers.
        """
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            named = inputs[0]
            for name in named.keys() - self._names:
                raise Error(f"the model has no input '{name}', only {self._names}")
        elif len(inputs) == len(self._names):
            return self._native.run([dense(array) for array in inputs])
        elif len(inputs) == len(self._required):
            named = dict(zip(self._required, inputs, strict=True))
        else:
            raise Error(f"there are {len(inputs)} arrays for the inputs {self._required}")
        return self._native.run([dense(named[name]) if name in named else None for name in self._names])

    def reset(self) -> None:
        """Starts a new stream: forgets what is carried, and what streaming operators remember."""
        self._native.reset()


class Decoder:
    """Runs a language model token by token. It keeps the key and value cache, and fills the mask and the positions."""

    def __init__(
        self,
        model: ModelLike,
        *,
        capacity: int | None = None,
        mask: str | None = None,
        positions: str | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        """`capacity` is the count of tokens that there is room for at first; it doubles when they are more.

        `mask` and `positions` name those inputs, if they are not "attention_mask" and "position_ids".
        """
        choices = _native.DecoderOptions()
        for name, value in {"capacity": capacity, "mask": mask, "positions": positions}.items():
            if value is not None:
                setattr(choices, name, value)
        job = job_on(model, _native.Call.load, checked(options, ModelOptions))
        self._native = _native.Decoder(job.load(), job, choices)

    def run(self, *inputs: Any) -> list[Array]:
        """Takes the new tokens as [batch, count], and then any other inputs. Gives the outputs that are no cache."""
        return self._native.run([dense(array) for array in inputs])

    @property
    def length(self) -> int:
        """How many tokens of each sequence it has seen."""
        return self._native.length()

    def reset(self) -> None:
        """Starts a new sequence."""
        self._native.reset()
