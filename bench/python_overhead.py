"""Measures what the Python package adds to the times of `requant bench`. Both must be installed, or on the paths.

    python bench/python_overhead.py [DECODER.rq]

DECODER.rq is a language model, as examples/python/examples/generate_text.py saves it.
"""

import argparse
import json
import runpy
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import requant

ROOT = Path(__file__).parents[1]
ROUNDS = 7  # the two sides take turns, so that a busy moment falls on both
CACHED_TOKENS = 63


def commands_seconds(model: Path, inputs: dict[str, np.ndarray], folder: Path) -> float:
    np.savez(folder / "sample.npz", allow_pickle=False, **{name: array[None] for name, array in inputs.items()})
    words = ["requant", "bench", str(model), "--input", str(folder / "sample.npz"), "--seconds", "0.3", "--json"]
    return json.loads(subprocess.run(words, check=True, capture_output=True).stdout)["median_ms"] / 1e3


def median_seconds(action: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return median(times)


def race(in_python: Callable[[], float], in_command: Callable[[], float]) -> tuple[float, float]:
    rounds = [(in_python(), in_command()) for _ in range(ROUNDS)]
    return median(first for first, _ in rounds), median(second for _, second in rounds)


def time_a_call(folder: Path) -> None:
    samples = np.load(ROOT / "examples/fashion/calibration.npy")
    model = folder / "fashion.rq"
    session = requant.Session(requant.quantize(ROOT / "examples/fashion/model.onnx", samples, output=model).model)
    image = samples[:1]
    ours, commands = race(
        lambda: median_seconds(lambda: session.run(image), 5000),
        lambda: commands_seconds(model, {"image": image}, folder),
    )
    print(f"a run    {ours * 1e6:.1f} us, against {commands * 1e6:.1f}: {(ours - commands) * 1e6:+.1f} us")


def time_a_step(model: Path, folder: Path) -> None:
    """The command gets a full cache. The decoder's has that size throughout, and is part filled."""
    generate = runpy.run_path(str(ROOT / "examples/python/examples/generate_text.py"))["generate"]
    loaded = requant.load(model)
    decoder = requant.Decoder(loaded, capacity=CACHED_TOKENS + 1)
    prompt = list(range(100, 116))

    def in_python() -> float:
        decoder.reset()
        tokens = generate(decoder, prompt)
        next(tokens)
        return median_seconds(lambda: next(tokens), CACHED_TOKENS - len(prompt))

    step = {
        "input_ids": np.array([prompt[:1]]),
        "attention_mask": np.ones((1, CACHED_TOKENS + 1), np.int64),
        "position_ids": np.array([[CACHED_TOKENS]]),
    }
    for cache in loaded.inputs:
        step.setdefault(cache.name, np.zeros([extent or CACHED_TOKENS for extent in cache.shape or ()], cache.dtype))
    ours, commands = race(in_python, lambda: commands_seconds(model, step, folder))
    print(f"a token  {ours * 1e3:.2f} ms, against {commands * 1e3:.2f}: {ours / commands - 1:+.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("decoder", type=Path, nargs="?")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        time_a_call(Path(scratch))
        if given.decoder:
            time_a_step(given.decoder, Path(scratch))
