#!/usr/bin/env python3
"""Converts models to ONNX, and compares what ONNX Runtime then gives with what requant does.

    check_converted.py REQUANT [MODEL...]

By default the models are the recorded .tflite files of the tests. Each runs on a seeded stream, with its states
carried. The script prints the SQNR of each, and fails if one is far off. Needs numpy and onnxruntime.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

RECORDED = Path(__file__).resolve().parents[1] / "tflite_reading" / "fixtures" / "recorded.npz"
RUNS = 6
LEAST_DB = 20


def zeros_for(end: Any) -> NDArray[Any]:
    kind = end.type.removeprefix("tensor(").removesuffix(")")
    extents = [extent if isinstance(extent, int) else 1 for extent in end.shape]
    return np.zeros(extents, {"float": "float32"}.get(kind, kind))


def stream_for(session: onnxruntime.InferenceSession) -> Arrays:
    """Positive numbers, which every function takes."""
    random = np.random.default_rng(0)
    ends = {end.name: zeros_for(end) for end in session.get_inputs() if not end.name.startswith("state.")}
    return {name: random.uniform(1, 3, [RUNS, *end.shape]).astype(end.dtype) for name, end in ends.items()}


def in_onnx_runtime(session: onnxruntime.InferenceSession, stream: Arrays) -> Arrays:
    states = {end.name: zeros_for(end) for end in session.get_inputs() if end.name not in stream}
    names = [end.name for end in session.get_outputs()]
    runs = []
    for run in range(RUNS):
        given = {name: np.asarray(frames[run]) for name, frames in stream.items()}
        results = dict(zip(names, session.run(None, given | states), strict=True))
        states = {name: results.pop(f"next_{name}") for name in states}
        runs.append(results)
    return {name: np.stack([results[name] for results in runs]) for name in runs[0]}


def compared(requant: str, model: Path, scratch: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """All outputs in ONNX Runtime, and in requant."""
    subprocess.run([requant, "export", model, "-o", scratch / "m.onnx"], check=True)
    session = onnxruntime.InferenceSession(scratch / "m.onnx")
    stream: dict[str, Any] = stream_for(session)
    np.savez(scratch / "x.npz", **stream)
    arguments = ["run", model, "--input", scratch / "x.npz", "-o", scratch / "y.npz"]
    subprocess.run([requant, *map(str, arguments)], capture_output=True, check=True)
    found = np.concatenate([each.ravel() for each in in_onnx_runtime(session, stream).values()], dtype=np.float64)
    with np.load(scratch / "y.npz") as results:
        expected = np.concatenate([each.ravel() for each in results.values()], dtype=np.float64)
    return found, expected


def sqnr_db(found: NDArray[Any], expected: NDArray[Any]) -> float:
    noise = np.sum((found - expected) ** 2)
    return float(10 * np.log10(np.sum(expected**2) / noise)) if noise else float("inf")


def is_within_a_code(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    """ONNX rounds ties in its own way, which is much of a result that has few codes."""
    levels = np.unique(expected)
    holds_codes = len(levels) > 1 and levels.tolist() != [0, 1]  # neither a constant nor booleans
    return holds_codes and bool(np.abs(found - expected).max() <= 1.001 * np.diff(levels).min())


def recorded_files(folder: Path) -> list[Path]:
    with np.load(RECORDED) as arrays:
        files = {folder / f"{key.split('/')[0]}.tflite": arrays[key] for key in arrays if key.endswith("/file")}
    for path, contents in files.items():
        path.write_bytes(contents.tobytes())
    return list(files)


def main() -> int:
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for model in [Path(name) for name in sys.argv[2:]] or recorded_files(Path(scratch)):
            found, expected = compared(sys.argv[1], model, Path(scratch))
            measured = sqnr_db(found, expected)
            failures += not (measured >= LEAST_DB or is_within_a_code(found, expected))
            print(f"{model.stem:40} {measured:6.1f} dB", flush=True)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
