#!/usr/bin/env python3
"""Prints a table of task accuracy: float, requant's default int8, and ONNX Runtime's static int8.

Each FOLDER is as export_models.py writes it: model.onnx, calibration and data arrays, and labels.npy (classes) or
scores.npy (the similarity of samples 2i and 2i + 1).
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from model_folder import Array, data_file, feeds
from onnx_peer import quantize, session


def run_in_peer(model: Path, folder: Path) -> Array:
    peer = session(model)
    return np.stack([peer.run(None, feed)[0] for feed in feeds(folder, "data")])


def float_outputs(folder: Path, _scratch: Path) -> Array:
    return run_in_peer(folder / "model.onnx", folder)


def our_outputs(folder: Path, scratch: Path, program: Path, options: str) -> Array:
    model, outputs = scratch / "model.rq", scratch / "outputs.npy"
    for words in (
        ["quantize", folder / "model.onnx", "--calib", data_file(folder, "calibration"), "-o", model, *options.split()],
        ["run", model, "--input", data_file(folder, "data"), "-o", outputs],
    ):
        subprocess.run([str(program), *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    return np.asarray(np.load(outputs))


def peer_outputs(folder: Path, scratch: Path) -> Array:
    """Min/max, per channel, with unsigned weights: its exact path on every CPU."""
    return run_in_peer(quantize(folder, scratch), folder)


def score(folder: Path, outputs: Array) -> str:
    if (folder / "labels.npy").exists():
        labels = np.load(folder / "labels.npy")
        return f"{100 * np.mean(outputs.reshape(len(labels), -1).argmax(1) == labels):.2f} %"
    mask = np.load(data_file(folder, "data"))["attention_mask"]
    embeddings = np.einsum("st,std->sd", mask.astype(np.float32), outputs[:, 0])
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    similarities = np.sum(embeddings[0::2] * embeddings[1::2], axis=1)
    return f"{spearmanr(similarities, np.load(folder / 'scores.npy')).statistic:.4f}"


def main() -> None:
    columns = ["float", "requant", "onnxruntime"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--program", type=Path, default=Path("build/bin/requant"))
    parser.add_argument("--columns", nargs="+", choices=columns, default=columns)
    parser.add_argument("--options", default="", help="for requant quantize, such as '--scheme w4a8 --refine best'")
    arguments = parser.parse_args()
    contenders: dict[str, Callable[[Path, Path], Array]] = {
        "float": float_outputs,
        "requant": partial(our_outputs, program=arguments.program, options=arguments.options),
        "onnxruntime": peer_outputs,
    }

    print("| Model |", " | ".join(arguments.columns), "|")
    print("| --- " * (1 + len(arguments.columns)) + "|")
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            results = (contenders[name](folder, Path(scratch)) for name in arguments.columns)
            print(f"| {folder.name} |", " | ".join(score(folder, outputs) for outputs in results), "|", flush=True)


if __name__ == "__main__":
    main()
