"""Times whole models in requant and in ONNX Runtime, in turn."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime

import onnx_peer
from drawing import Part, figure, ratio, ratio_chart, table

THREAD_COUNTS = (1, 2)
CALIBRATION_SAMPLES = 8  # they set the scales, which speed hardly depends on
ROUND_SECONDS = 0.15
SPIN_SECONDS = 0.1  # ONNX Runtime's workers stay busy for a while after a run

Timer = Callable[[], float]


def run(program: Path, *words: object) -> str:
    return subprocess.run([program, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout


def our_milliseconds(program: Path, model: Path, samples: Path, threads: int) -> float:
    report = run(
        program, "bench", model, "--input", samples, "--threads", threads, "--seconds", ROUND_SECONDS, "--json"
    )
    return float(json.loads(report)["median_ms"])


def peer_milliseconds(session: onnxruntime.InferenceSession, feed: onnx_peer.Feed) -> float:
    session.run(None, feed)
    times = [time.perf_counter()]
    while times[-1] - times[0] < ROUND_SECONDS or len(times) <= 3:
        session.run(None, feed)
        times.append(time.perf_counter())
    time.sleep(SPIN_SECONDS)
    return 1000 * float(np.median(np.diff(times)))


def make_timers(program: Path, folder: Path, scratch: Path) -> dict[tuple[str, int], Timer]:
    """Quantizes the model in each way, and returns a timer for each way and thread count that works."""
    float_model, model, samples = folder / "model.onnx", scratch / "model.rq", scratch / "samples.npz"
    every_feed = onnx_peer.feeds(onnx_peer.session(float_model), onnx_peer.data_file(folder, "calibration"))
    feeds = list(islice(every_feed, CALIBRATION_SAMPLES))
    np.savez(samples, allow_pickle=False, **{name: np.stack([feed[name] for feed in feeds]) for name in feeds[0]})
    run(program, "quantize", float_model, "--calib", samples, "--scheme", "w8a8", "-o", model)

    timers: dict[tuple[str, int], Timer] = {
        ("requant", threads): partial(our_milliseconds, program, model, samples, threads) for threads in THREAD_COUNTS
    }
    for name, signed_weights in (("u8u8", False), ("u8s8", True)):
        try:
            quantized = onnx_peer.quantize(folder, scratch, signed_weights, CALIBRATION_SAMPLES)
            for threads in THREAD_COUNTS:
                session = onnx_peer.session(quantized, threads)
                session.run(None, feeds[0])
                timers[name, threads] = partial(peer_milliseconds, session, feeds[0])
        except Exception as failure:  # its exceptions share no narrower base
            print(f"{folder.name}: skipped ONNX Runtime's {name}, which failed: {failure}", file=sys.stderr)
    return timers


def median_times(program: Path, folder: Path, rounds: int) -> dict[tuple[str, int], float]:
    with tempfile.TemporaryDirectory() as scratch:
        timers = make_timers(program, folder, Path(scratch))
        time.sleep(SPIN_SECONDS)
        by_round = [{key: timer() for key, timer in timers.items()} for _ in range(rounds)]
    return {key: median(times[key] for times in by_round) for key in timers}


def measure(program: Path, folders: Sequence[Path], rounds: int) -> Part:
    rows = []
    bars: dict[str, list[float | None]] = {}
    for folder in folders:
        print(f"Timing {folder.name}", file=sys.stderr)
        times = median_times(program, folder, rounds)
        for threads in THREAD_COUNTS:
            ours = times["requant", threads]
            theirs = [times.get((name, threads)) for name in ("u8u8", "u8s8")]
            gains = [ratio(milliseconds, ours) for milliseconds in theirs]
            rows.append([folder.name, str(threads), *map(figure, [ours, *theirs]), *(figure(g, "x") for g in gains)])
            if threads == 1:
                bars[folder.name] = gains

    isa = run(program, "isas").split()[0]
    paragraphs = [
        f"`{isa}` and ONNX Runtime {onnxruntime.__version__}, median of {rounds} rounds, in milliseconds.",
        table(["Model", "Threads", "requant", "u8u8", "u8s8", "Against u8u8", "Against u8s8"], rows),
    ]
    series = ["Speed on one thread over ONNX Runtime's exact u8u8", "and over its saturating u8s8"]
    return Part("\n\n".join(paragraphs), ratio_chart(series, bars))
