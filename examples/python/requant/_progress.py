"""Showing how far long work has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], object]


class ProgressLine:
    """One line on standard error, which is drawn ten times a second at most, and not at all for short work."""

    WIDTH = 30

    def __init__(self) -> None:
        self._next_draw = time.monotonic() + 0.5
        self._length = 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() < self._next_draw:
            return
        self._next_draw = time.monotonic() + 0.1
        if total == 0:
            self._draw(f"{stage} {done}")
        else:
            self._draw(f"{stage} [{'#' * (self.WIDTH * done // total):.<{self.WIDTH}}] {done}/{total}")

    def erase(self) -> None:
        if self._length > 0:
            self._draw("")
            print(end="\r", file=sys.stderr, flush=True)

    def _draw(self, line: str) -> None:
        print("\r" + line.ljust(self._length), end="", file=sys.stderr, flush=True)
        self._length = len(line)


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def shown(progress: Progress | bool | None) -> Iterator[Progress]:
    if callable(progress):
        yield progress
    elif progress or (progress is None and is_watched()):
        line = ProgressLine()
        try:
            yield line
        finally:
            line.erase()
    else:
        yield lambda stage, done, total: None
