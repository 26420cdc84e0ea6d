"""Times one model in requant and in every variant of every peer, in interleaved rounds."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from types import ModuleType
from typing import NamedTuple

import numpy as np

from model_folder import data_file
from peer import Precision, Runner, Subject, Variant

OURS = "requant"
PEERS = {"ONNX Runtime": "onnx_peer", "OpenVINO": "openvino_peer", "LiteRT": "litert_peer"}
THREAD_COUNTS = (1, 2)
ROUND_SECONDS = 0.15
SPIN_SECONDS = 0.1  # a peer's workers stay busy for a while after a run

Timer = Callable[[], float]


class Contender(NamedTuple):
    runtime: str
    variant: str
    precision: Precision
    threads: int


@contextmanager
def skipping_failure(what: str) -> Iterator[None]:
    """Turns a peer's failure into a message, and keeps what the peer prints apart from the tables."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as failure:  # the peers' exceptions share no narrower base
        print(f"Skipped {what}: {failure}", file=sys.stderr)


def installed_peers() -> dict[str, ModuleType]:
    peers = {}
    for name, module in PEERS.items():
        with skipping_failure(name):
            peers[name] = import_module(module)
    return peers


def run(program: Path, *words: object) -> str:
    return subprocess.run([program, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout


def our_milliseconds(program: Path, model: Path, samples: Path, threads: int) -> float:
    report = run(
        program, "bench", model, "--input", samples, "--threads", threads, "--seconds", ROUND_SECONDS, "--json"
    )
    return float(json.loads(report)["median_ms"])


def peer_milliseconds(runner: Runner) -> float:
    runner()
    times = [time.perf_counter()]
    while times[-1] - times[0] < ROUND_SECONDS or len(times) <= 3:
        runner()
        times.append(time.perf_counter())
    time.sleep(SPIN_SECONDS)
    return 1000 * float(np.median(np.diff(times)))


def our_timers(program: Path, folder: Path, model: Path) -> dict[Contender, Timer]:
    """Quantizes at default settings on the whole calibration file, unless `model` is there already."""
    samples = data_file(folder, "calibration")
    if model.exists():
        print(f"Reusing {model}", file=sys.stderr)
    else:
        run(program, "quantize", folder / "model.onnx", "--calib", samples, "-o", model)
    return {
        Contender(OURS, "default", "int8", threads): partial(our_milliseconds, program, model, samples, threads)
        for threads in THREAD_COUNTS
    }


def peer_timers(name: str, peer: ModuleType, subject: Subject) -> dict[Contender, Timer]:
    """A timer for each variant and thread count that gets through a first run."""
    variants: list[Variant] = []
    with skipping_failure(f"{name} on {subject.folder.name}"):
        variants = peer.variants(subject)

    timers: dict[Contender, Timer] = {}
    for variant in variants:
        with skipping_failure(f"{name}'s {variant.name} on {subject.folder.name}"):
            load = variant.prepare()
            for threads in THREAD_COUNTS:
                runner = load(threads)
                runner()
                timers[Contender(name, variant.name, variant.precision, threads)] = partial(peer_milliseconds, runner)
    return timers


def race(
    program: Path, model: Path, peers: Mapping[str, ModuleType], subject: Subject, rounds: int
) -> dict[Contender, float]:
    """The median over the rounds of each contender's milliseconds. `model` is the place of requant's file."""
    timers = our_timers(program, subject.folder, model)
    for name, peer in peers.items():
        timers |= peer_timers(name, peer, subject)
    time.sleep(SPIN_SECONDS)
    by_round = [{contender: timer() for contender, timer in timers.items()} for _ in range(rounds)]
    return {contender: median(times[contender] for times in by_round) for contender in timers}
