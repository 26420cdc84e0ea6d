"""What quantizing gives."""

import html
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from . import _native
from ._errors import Error
from ._model import Model
from ._samples import PathLike


@dataclass(frozen=True)
class OutputAccuracy:
    """How near an output is to the float model's."""

    name: str
    """Of the output."""
    sqnr_db: float
    """Its signal over its noise, in decibels."""
    other_lengths_db: float | None
    """The same on longer and shorter inputs, if an axis is symbolic."""


@dataclass(frozen=True)
class LayerDamage:
    """What rounding one layer's output does to that output, were all before it exact."""

    name: str
    """Of the layer."""
    op: str
    """Its operator."""
    sqnr_db: float
    """Its signal over its noise, in decibels."""
    bits: int
    """The width of its output."""


class Result:
    """A quantized model, and how near it is to the float one.

    `print` shows what the command would, and a notebook shows the report.
    """

    def __init__(self, native: _native.Result) -> None:
        """@private"""
        self._native = native
        self.model: Model = Model(native.model())
        """The quantized model."""
        self.sqnr_db: float = native.sqnr_db()
        """That of the worst output. NaN if there were no samples to judge on."""
        self.outputs: list[OutputAccuracy] = [OutputAccuracy(*output) for output in native.outputs()]
        """The figures of each output."""
        self.layers: list[LayerDamage] = [LayerDamage(*layer) for layer in native.layers()]
        """Those of each layer, the worst first."""
        self.notes: list[str] = native.notes()
        """What was done beyond the scheme."""
        self.warnings: list[str] = native.warnings()
        """Why the model may not serve. Each was also raised as a `QuantizationWarning`."""

    def save(self, path: PathLike) -> None:
        """Saves the model, as `Model.save` does."""
        self.model.save(path)

    def save_report(self, path: PathLike) -> None:
        """Writes each layer's error as a page (.html) or as .json. The option `report` adds advice to it."""
        self._native.save_report(path)

    def __repr__(self) -> str:
        return self._native.summary().rstrip()

    def _repr_html_(self) -> str:
        return self._notebook_view

    @cached_property
    def _notebook_view(self) -> str:
        with TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            try:
                self.save_report(page)
            except Error as reason:
                return "<pre>" + html.escape(f"{self}\nThere is no report: {reason}") + "</pre>"
            source = html.escape(page.read_text("utf-8", errors="replace"))
        # The frame keeps the page's styles and script apart from the notebook's.
        return f'<div><iframe sandbox="allow-scripts" width="100%" height="640" srcdoc="{source}"></iframe></div>'
