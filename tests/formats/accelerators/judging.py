"""What the scripts that hand written files to their owners' tools share: the command, the cases and the records."""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]

FOLDER = Path(__file__).resolve().parent


class Refused(Exception):
    pass


def requant(*arguments: str) -> str:
    done = subprocess.run([os.environ["REQUANT"], *arguments], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Refused(" ".join(done.stderr.split()))
    return done.stdout


def results_of(model: str, samples: Array) -> Array:
    np.save("x.npy", samples)
    requant("run", model, "--input", "x.npy", "-o", "y.npy")
    return np.load("y.npy")


def tflite_cases() -> ModuleType:
    """The small models of the .tflite writer, and the way to spell more."""
    spec = importlib.util.spec_from_file_location("written_cases", FOLDER.parent / "tflite" / "written_cases.py")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@dataclass
class Case:
    """A float model in a file, with samples to calibrate it on and samples to run."""

    name: str
    model: str
    calibration: str
    samples: Array

    @staticmethod
    def spelt(name: str, extents: str, nodes: str) -> "Case":
        """`extents` may start with the type uint8 or int8, which a Cast then turns into x."""
        kind, _, extents = extents.rpartition(" of ")
        model = tflite_cases().model_of(extents, nodes)
        shape = [32, *map(int, extents.split(","))]
        samples: Array = np.random.default_rng(1).uniform(-2, 3, shape).astype(np.float32)
        if kind:
            samples = np.random.default_rng(1).integers(0, 256, shape).astype(kind)
            model.graph.input[0].name = "bytes"
            model.graph.input[0].type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(samples.dtype)
            model.graph.node.insert(0, onnx.helper.make_node("Cast", ["bytes"], ["x"], to=onnx.TensorProto.FLOAT))
        onnx.save(model, "float.onnx")
        np.save("calibration.npy", samples)
        return Case(name, "float.onnx", "calibration.npy", samples)


@dataclass
class Verdict:
    """`words` are printed. The rest is recorded, if the owner's tool gave `results` from `file`."""

    words: str
    agrees: bool
    file: str
    samples: Array
    results: Array


# Writes a case with some options, leaves the lowered model in lowered.rq, and has the file run.
Judge = Callable[[Case, list[str]], Verdict]


def stored(path: str) -> Array:
    return np.frombuffer(Path(path).read_bytes(), np.uint8)


def checksum(file: Path) -> int:
    """An ONNX file names the release that wrote it. Every release counts as 0.1.0, so that records outlive it."""
    return zlib.crc32(
        re.sub(rb"requant\x1a[\x05-\x08]\d+\.\d+\.\d+", b"requant\x1a\x050.1.0", file.read_bytes(), count=1)
    )


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("requant", type=Path)
    parser.add_argument("cases", nargs="*", help="only these; the records are rewritten if none is named")
    parser.add_argument("--seeded", type=int, nargs=2, metavar=("SEED", "COUNT"), help="random single operators")
    parser.add_argument("--model", type=lambda name: Path(name).resolve(), nargs=3, metavar=("ONNX", "CALIB", "DATA"))
    parser.add_argument("--samples", type=int, default=8, help="how many of DATA to run")
    parser.add_argument("--options", default="", help="more options for quantize, such as '--scheme w8a16'")
    return parser.parse_args()


def chosen_cases(
    given: argparse.Namespace,
    listed: dict[str, tuple[str, str]],
    draw: Callable[[np.random.Generator], tuple[str, str]],
) -> Iterator[Case]:
    if given.model:
        model, calibration, data = given.model
        yield Case(model.parent.name, str(model), str(calibration), np.load(data)[: given.samples])
    elif given.seeded:
        for seed in range(given.seeded[0], sum(given.seeded)):
            extents, nodes = draw(np.random.default_rng(seed))
            yield Case.spelt(f"seed {seed}: [{extents}] {nodes}", extents, nodes)
    else:
        for name in given.cases or listed:
            yield Case.spelt(name, *listed[name])


def judge_all(
    given: argparse.Namespace, cases: Iterator[Case], settings: list[str], judge: Judge, records: str
) -> None:
    """Exits with 1 if a tool disagrees. A case that is refused is printed, and is not recorded."""
    os.environ["REQUANT"] = str(given.requant.resolve())
    arrays: dict[str, Array] = {}
    failures = 0
    settings = [given.options] if given.model or given.options else settings
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for case in cases:
            for options in map(str.split, settings):
                key = " ".join([case.name, *options[1:]]) if options[:1] == ["--scheme"] else case.name
                try:
                    judged = replace(case)  # a judge may put a streaming form in its place
                    verdict = judge(judged, options)
                except Refused as refusal:
                    print(f"{key:32} is refused: {refusal}", flush=True)
                    continue
                except Exception as failure:  # the tools raise all kinds
                    print(f"{key:32} FAILS: {' '.join(str(failure).split())[:400]}", flush=True)
                    failures += 1
                    continue
                print(f"{key:32} {verdict.words}{'' if verdict.agrees else '  DISAGREES'}", flush=True)
                failures += not verdict.agrees
                arrays[f"{key}.float"] = stored(judged.model)
                arrays[f"{key}.lowered"] = stored("lowered.rq")
                arrays[f"{key}.crc"] = np.array([checksum(Path(verdict.file))], np.int64)
                arrays[f"{key}.x"] = verdict.samples
                arrays[f"{key}.y"] = verdict.results
    if failures:
        sys.exit(1)
    if not (given.cases or given.seeded or given.model or given.options):
        np.savez_compressed(FOLDER / records, **arrays)  # type: ignore[arg-type]
