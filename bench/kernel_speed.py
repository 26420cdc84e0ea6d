"""Runs bench-kernels on the fastest instruction set, interleaved with the peers that it was built with."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from drawing import Part, figure, ratio, ratio_chart, table

PEERS = {"onednn": "oneDNN", "xnnpack": "XNNPACK", "gemmlowp": "gemmlowp"}


class Case(NamedTuple):
    kernel: str
    shape: str
    types: str

    def __str__(self) -> str:
        return self.kernel if self.shape == "flat" else f"{self.kernel} {self.shape}"


class Comparison(NamedTuple):
    """A case against the fastest of some peers, which run it at 8 bits."""

    case: Case
    peers: tuple[str, ...]

    def __str__(self) -> str:
        return f"4-bit {self.case}" if self.case.types == "w4a8" else str(self.case)


COMPARISONS = (
    Comparison(Case("convolution", "3x3-56x56x64-64", "w8a8"), ("onednn",)),
    Comparison(Case("gemm", "256x256x256", "w8a8"), ("xnnpack",)),
    Comparison(Case("gemm", "1024x1024x1024", "w8a8"), ("xnnpack",)),
    Comparison(Case("gemm", "256x256x256", "w4a8"), ("onednn",)),
    Comparison(Case("gemm", "1024x1024x1024", "w4a8"), ("onednn",)),
    Comparison(Case("depthwise", "3x3-112x112x32", "w8a8"), ("onednn", "xnnpack")),
    Comparison(Case("depthwise", "3x3-14x14x576", "w8a8"), ("onednn", "xnnpack")),
    Comparison(Case("requantize", "flat", "a8"), ("gemmlowp",)),
    Comparison(Case("table", "flat", "a8"), ("xnnpack",)),
    Comparison(Case("add", "flat", "a8"), ("xnnpack",)),
    Comparison(Case("softmax", "128", "a8"), ("xnnpack",)),
)


class Results:
    """Every repetition of every benchmark, by case and runner."""

    def __init__(self, program: Path, rounds: int) -> None:
        def output(*flags: str) -> str:
            return subprocess.run([program, *flags], check=True, stdout=subprocess.PIPE, text=True).stdout

        names = output("--benchmark_list_tests").split()
        self.isa = next(runner for name in names if (runner := name.rpartition("/")[2]) not in PEERS)
        self.cases = list(dict.fromkeys(Case(*name.split("/")[:3]) for name in names))
        report = output(
            f"--benchmark_filter=/(w8a8|w4a8|a8)/({'|'.join([self.isa, *PEERS])})$",
            f"--benchmark_repetitions={rounds}",
            "--benchmark_enable_random_interleaving",
            "--benchmark_min_time=0.002",
            "--benchmark_format=json",
        )
        self.runs: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for run in json.loads(report)["benchmarks"]:
            if run["run_type"] == "iteration":
                self.runs[run["run_name"]].append(run)

    def counter(self, case: Case, runner: str, *names: str) -> float | None:
        values = [run[name] for run in self.runs["/".join([*case, runner])] for name in names if name in run]
        return median(values) if values else None

    def rate(self, case: Case, runner: str) -> float | None:
        return self.counter(case, runner, "GMAC/s", "Gelements/s")

    def chosen_kernel(self, case: Case) -> str:
        return str(self.runs["/".join([*case, self.isa])][0]["label"])

    def fastest_peer(self, comparison: Comparison) -> tuple[str, float | None]:
        case = comparison.case._replace(types=comparison.case.types.replace("w4", "w8"))
        peer = max(comparison.peers, key=lambda name: self.rate(case, name) or 0)
        return PEERS[peer], self.rate(case, peer)


def layer_table(results: Results) -> str:
    rows = [
        [
            str(case),
            results.chosen_kernel(case),
            figure(results.rate(case, results.isa)),
            figure(results.counter(case, results.isa, "%limit"), " %"),
            figure(results.rate(case._replace(types="w4a8"), results.isa)),
            figure(results.rate(case, "onednn")),
            figure(results.rate(case, "xnnpack")),
        ]
        for case in results.cases
        if case.types == "w8a8"
    ]
    return table(["Layer", "Kernel", "w8a8", "Of the port limit", "w4a8", "oneDNN", "XNNPACK"], rows)


def measure(program: Path, rounds: int) -> Part:
    results = Results(program, rounds)
    rows = []
    bars: dict[str, list[float | None]] = {}
    for comparison in COMPARISONS:
        ours = results.rate(comparison.case, results.isa)
        peer, theirs = results.fastest_peer(comparison)
        gain = ratio(ours, theirs)
        if comparison.case.types == "a8":  # the layers have a table of their own
            rows.append([str(comparison), figure(ours), peer, figure(theirs), figure(gain, "x")])
        bars[f"{comparison}, {peer}"] = [gain]

    paragraphs = [
        f"`{results.isa}`, median of {rounds} rounds. Layers are in GMAC/s, the rest in elements a nanosecond.",
        table(["Kernel", "requant", "Peer", "Its speed", "Ratio"], rows),
        layer_table(results),
    ]
    return Part("\n\n".join(paragraphs), ratio_chart(["Speed of requant over the peer's"], bars))
