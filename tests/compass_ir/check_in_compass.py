"""Checks that Compass Optimizer runs the IR that requant writes to requant's own results.

Needs PyTorch, and a checkout of Arm-China/Compass_Optimizer on PYTHONPATH. Each subfolder of CASES
holds a float model (model.txt or model.onnx) and its samples (input.npz). The model is written as
float IR, and quantized and written as integer IR. A quantized model beside it (quant.txt, with
quant_input.npz) is read and written again. whole_models.py writes such a folder.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import AIPUBuilder.Optimizer.ops  # noqa: F401 (registers the operators)
import numpy as np
from AIPUBuilder.Optimizer.framework import QuantizeGraph
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


class Refused(Exception):
    """requant declined to read or write a model."""


def load(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


class Checker:
    def __init__(self, program: Path, options: list[str], scratch: Path) -> None:
        self.program, self.options, self.scratch = program, options, scratch
        self.written = scratch / "written.txt"

    def requant(self, *arguments: object) -> None:
        done = subprocess.run([self.program, *map(str, arguments)], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise (Refused if done.returncode == 1 else RuntimeError)(done.stderr.strip())

    def run(self, model: Path, inputs: Arrays) -> list[NDArray[Any]]:
        np.savez(self.scratch / "in.npz", allow_pickle=False, **inputs)
        self.requant("run", model, "--input", self.scratch / "in.npz", "-o", self.scratch / "out.npz", "--raw")
        return list(load(self.scratch / "out.npz").values())

    def compare(self, model: Path, samples: Arrays, are_codes: bool = False) -> None:
        """Runs `model` here, and the IR that was written for it both here and in Compass."""
        compass = QuantizeGraph.parse(str(self.written), str(self.written.with_suffix(".bin")))
        QuantizeGraph.deduce_quantization_infos(compass)
        ports = compass.input_tensors
        inputs = [
            array if are_codes else as_stored(array, port) for array, port in zip(samples.values(), ports, strict=True)
        ]
        results = [run_in_compass(compass, sample) for sample in zip(*inputs, strict=True)]
        for source, names in ((model, list(samples)), (self.written, [port.name for port in ports])):
            for ours, theirs in zip(
                self.run(source, dict(zip(names, inputs, strict=True))), zip(*results, strict=True), strict=True
            ):
                require_same(ours.ravel(), np.concatenate([each.ravel() for each in theirs]), source.name)

    def float_model(self, case: Path) -> None:
        self.requant("export", model_of(case), "-o", self.written)
        self.compare(model_of(case), load(case / "input.npz"))

    def our_integers(self, case: Path) -> None:
        quantized = self.scratch / "quantized.rq"
        self.requant("quantize", model_of(case), "--calib", case / "input.npz", *self.options, "-o", quantized)
        self.requant("export", quantized, "-o", self.written)
        self.compare(quantized, load(case / "input.npz"))

    def their_integers(self, case: Path) -> None:
        self.requant("export", case / "quant.txt", "-o", self.written)
        self.compare(case / "quant.txt", load(case / "quant_input.npz"), are_codes=True)


def model_of(case: Path) -> Path:
    return case / "model.txt" if (case / "model.txt").exists() else case / "model.onnx"


def run_in_compass(graph: Any, sample: tuple[NDArray[Any], ...]) -> list[NDArray[Any]]:
    """Takes and gives stored numbers, as Compass's own forward tool does."""
    graph.current_batch_size, graph.current_batch_idx = 1, 0
    for port in graph.input_tensors:
        port.pnode.quantized = False
    graph.enable_fit_dtype()
    outputs = graph.forward(
        [array.reshape(port.ir_shape) for array, port in zip(sample, graph.input_tensors, strict=True)]
    )
    return [port.to_numpy().astype(np.int64 if "INT" in port.ir_dtype.name else np.float32) for port in outputs]


def as_stored(numbers: NDArray[Any], port: Any) -> NDArray[Any]:
    """The host's part: floats become the codes of a quantized input."""
    if numbers.dtype.kind != "f" or "INT" not in port.ir_dtype.name:
        return numbers
    return np.asarray(np.clip(np.rint(numbers * float(port.scale) - float(port.zerop)), port.qmin, port.qmax), np.int32)


def require_same(ours: NDArray[Any], theirs: NDArray[Any], source: str) -> None:
    if ours.size != theirs.size:
        raise ValueError(f"{source} gives {ours.size} values, and Compass {theirs.size}")
    if theirs.dtype.kind == "f":
        peak = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        same = np.isclose(ours, theirs, rtol=1e-3, atol=1e-4 * peak, equal_nan=True)
    else:
        same = ours == theirs
    if not same.all():
        worst = np.abs(ours.astype(np.float64) - theirs).max()
        raise ValueError(f"{source}: {np.count_nonzero(~same)} of {same.size} values differ, by up to {worst:g}")


def outcome(check: Callable[[Path], None], case: Path) -> tuple[str, str]:
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            check(case)
    except Refused as refusal:
        return "refused", str(refusal)
    except (Exception, SystemExit) as failure:  # Compass exits on what it cannot run
        return "failed", repr(failure)
    return "equal", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the requant command")
    parser.add_argument("cases", type=Path)
    parser.add_argument("prefixes", nargs="*", default=[""], help="check only the cases whose names start so")
    parser.add_argument("--scheme", default="w8a8")
    parser.add_argument("--zhouyi", action="store_true", help="quantize with that target's defaults, and no scheme")
    parser.add_argument("--only", choices=("float", "ours", "theirs"))
    arguments = parser.parse_args()

    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        plain = ["--arithmetic", "compass", "--scheme", arguments.scheme]
        options = ["--target", "zhouyi"] if arguments.zhouyi else plain
        checker = Checker(arguments.program.resolve(), options, Path(scratch))
        checks = {"float": checker.float_model, "ours": checker.our_integers, "theirs": checker.their_integers}
        for case in sorted(path.parent for path in arguments.cases.glob("*/input.npz")):
            for kind, check in checks.items():
                is_wanted = case.name.startswith(tuple(arguments.prefixes)) and arguments.only in (None, kind)
                if not is_wanted or (kind == "theirs" and not (case / "quant.txt").exists()):
                    continue
                verdict, reason = outcome(check, case)
                counts[verdict] += 1
                if reason:
                    print(f"{verdict} {case.name} ({kind}): {reason}", flush=True)
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in ("equal", "refused", "failed")))
    return int(counts["failed"] > 0 or counts["equal"] == 0)


if __name__ == "__main__":
    sys.exit(main())
