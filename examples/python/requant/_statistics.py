"""What calibration saw."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from . import _native
from ._samples import PathLike


@dataclass(frozen=True)
class Statistics:
    """What `calibrate` gives, and what the option `stats` takes. It serves any scheme, and it can be pickled."""

    contents: bytes = field(repr=False)
    """Those of a .rqs file."""

    @staticmethod
    def merge(parts: Iterable["Statistics | PathLike"]) -> "Statistics":
        """What one run over all the samples gives.

        The parts are the shards of one set of samples, in any order, or several sets, which are joined in order.
        """
        with TemporaryDirectory() as folder:
            merged = Path(folder, "merged.rqs")
            _native.merge_statistics(as_files(parts, folder), merged)
            return Statistics(merged.read_bytes())


def as_files(parts: Iterable[Statistics | PathLike], folder: str) -> list[PathLike]:
    """The library merges files, so those parts that are in memory are written to `folder`."""
    files: list[PathLike] = []
    for position, part in enumerate(parts):
        if isinstance(part, Statistics):
            files.append(file := Path(folder, f"statistics-{position}.rqs"))
            file.write_bytes(part.contents)
        else:
            files.append(part)
    return files
