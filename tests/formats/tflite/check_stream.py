#!/usr/bin/env python3
"""Streams frames through a .tflite file in LiteRT, with its state carried, and compares it with the float model.

    check_stream.py MODEL.onnx FILE.tflite FRAMES.npz OUTPUT=INPUT

The last argument names the state, which starts as zeros. Needs numpy, onnxruntime and ai-edge-litert.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def in_float(path: str) -> Callable[[Arrays], Arrays]:
    session = onnxruntime.InferenceSession(path)
    names = [end.name for end in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def stored(reals: NDArray[Any], end: dict[str, Any]) -> NDArray[Any]:
    scale, zero = end["quantization"]
    if not scale:
        return reals.astype(end["dtype"])
    limits = np.iinfo(end["dtype"])
    return np.asarray(np.clip(np.round(reals / scale) + zero, limits.min, limits.max), end["dtype"])


def in_litert(path: str) -> Callable[[Arrays], Arrays]:
    runner = Interpreter(path).get_signature_runner("serving_default")

    def run(feed: Arrays) -> Arrays:
        results = runner(**{name: stored(feed[name], end) for name, end in runner.get_input_details().items()})
        grids = {name: end["quantization"] for name, end in runner.get_output_details().items()}
        return {name: (results[name].astype(np.float32) - zero) * (scale or 1) for name, (scale, zero) in grids.items()}

    return run


def streamed(run: Callable[[Arrays], Arrays], frames: Arrays, state: NDArray[Any]) -> Arrays:
    given, taken = sys.argv[4].split("=")
    rows = []
    for frame in zip(*frames.values(), strict=True):
        rows.append(run(dict(zip(frames, frame, strict=True)) | {taken: state}))
        state = rows[-1][given]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def main() -> None:
    taken = sys.argv[4].split("=")[1]
    ends = Interpreter(sys.argv[2]).get_signature_runner("serving_default").get_input_details()
    frames = {
        name: np.load(sys.argv[3])[name].reshape(-1, *end["shape"]) for name, end in ends.items() if name != taken
    }
    state = np.zeros(ends[taken]["shape"], np.float32)
    found = streamed(in_litert(sys.argv[2]), frames, state)
    for name, expected in streamed(in_float(sys.argv[1]), frames, state).items():
        print(f"{name}: {10 * np.log10(np.sum(expected**2) / np.sum((found[name] - expected) ** 2)):.1f} dB")


if __name__ == "__main__":
    main()
