"""Tabulates the speed of whole models in requant, at default settings, beside each peer's best."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from drawing import ABSENT, Part, figure, ratio, ratio_chart, table
from model_folder import feeds, is_transformer
from model_race import OURS, PEERS, THREAD_COUNTS, Contender, installed_peers, race, run
from peer import Subject

PEER_CALIBRATION_SAMPLES = 8  # they set only a peer's scales, which its speed hardly depends on

Times = Mapping[Contender, float]


def make_subject(folder: Path, scratch: Path, twins: Mapping[str, Path]) -> Subject:
    twin = twins.get(folder.name, folder / "model.tflite")
    samples = list(islice(feeds(folder, "calibration"), PEER_CALIBRATION_SAMPLES))
    return Subject(folder, scratch, samples, is_transformer(folder), twin if twin.exists() else None)


def print_every_time(times: Times) -> None:
    for contender, milliseconds in times.items():
        title = f"{contender.runtime}, {contender.variant}, threads={contender.threads}"
        print(f"  {title}: {figure(milliseconds)} ms", file=sys.stderr)


def fastest(times: Times, threads: int, *runtimes: str) -> Contender | None:
    entered = (contender for contender in times if contender.threads == threads and contender.runtime in runtimes)
    return min(entered, key=lambda contender: times[contender], default=None)


def best_time(times: Times, threads: int, *runtimes: str) -> float | None:
    best = fastest(times, threads, *runtimes)
    return times[best] if best else None


def peer_cell(times: Times, threads: int, peer: str) -> str:
    best = fastest(times, threads, peer)
    return f"{figure(times[best])} ({best.precision})" if best else ABSENT


def gain(times: Times, threads: int) -> float | None:
    return ratio(best_time(times, threads, *PEERS), best_time(times, threads, OURS))


def row(name: str, times: Times, threads: int) -> list[str]:
    ours = figure(best_time(times, threads, OURS))
    theirs = [peer_cell(times, threads, peer) for peer in PEERS]
    return [name, str(threads), ours, *theirs, figure(gain(times, threads), "x")]


def measure(
    program: Path, folders: Sequence[Path], rounds: int, twins: Mapping[str, Path], quantized: Path | None
) -> Part:
    """`twins` has .tflite files by the names of their folders, and `quantized` keeps requant's models between runs."""
    peers = installed_peers()
    rows = []
    bars: dict[str, list[float | None]] = {}
    for folder in folders:
        print(f"Timing {folder.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            subject = make_subject(folder, Path(scratch), twins)
            model = (quantized or subject.scratch) / f"{folder.name}.rq"
            times = race(program, model, peers, subject, rounds)
        print_every_time(times)
        rows += [row(folder.name, times, threads) for threads in THREAD_COUNTS]
        bars[folder.name] = [gain(times, threads) for threads in THREAD_COUNTS]

    isa = run(program, "isas").split()[0]
    versions = [f"{name} {peer.version()}" for name, peer in peers.items()]
    paragraphs = [
        f"{', '.join([f'`{isa}`', *versions])}, median of {rounds} rounds, in milliseconds.",
        table(["Model", "Threads", OURS, *PEERS, "Against the fastest"], rows),
    ]
    series = ["Speed of requant over the fastest peer's, on one thread", "and on two threads"]
    return Part("\n\n".join(paragraphs), ratio_chart(series, bars))
