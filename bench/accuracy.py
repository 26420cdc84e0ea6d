#!/usr/bin/env python3
"""Prints a table of task accuracy: float, requant's default int8, and ONNX Runtime's static int8.

Each FOLDER is as export_models.py writes it: model.onnx, calibration and data arrays, and labels.npy (classes) or
scores.npy (the similarity of samples 2i and 2i + 1).
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process
from scipy.stats import spearmanr

Array = NDArray[Any]


def data_file(folder: Path, stem: str) -> Path:
    return next(folder.glob(f"{stem}.np[yz]"))


def session(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def feeds(model: onnxruntime.InferenceSession, data: Path) -> Iterator[dict[str, Array]]:
    """Each sample as a batch of one."""
    arrays = dict(np.load(data)) if data.suffix == ".npz" else {model.get_inputs()[0].name: np.load(data, "r")}
    for index in range(len(next(iter(arrays.values())))):
        yield {name: np.array(array[index : index + 1]) for name, array in arrays.items()}


def run_in_peer(model: Path, data: Path) -> Array:
    peer = session(model)
    return np.stack([peer.run(None, feed)[0] for feed in feeds(peer, data)])


def float_outputs(folder: Path, _program: Path, _scratch: Path) -> Array:
    return run_in_peer(folder / "model.onnx", data_file(folder, "data"))


def our_outputs(folder: Path, program: Path, scratch: Path) -> Array:
    model, outputs = scratch / "model.rq", scratch / "outputs.npy"
    for words in (
        ["quantize", folder / "model.onnx", "--calib", data_file(folder, "calibration"), "-o", model],
        ["run", model, "--input", data_file(folder, "data"), "-o", outputs],
    ):
        subprocess.run([str(program), *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    return np.asarray(np.load(outputs))


def peer_outputs(folder: Path, _program: Path, scratch: Path) -> Array:
    """Min/max, per channel, with unsigned weights: its exact path on every CPU."""
    prepared, quantized = scratch / "prepared.onnx", scratch / "peer.onnx"
    quant_pre_process(folder / "model.onnx", prepared, skip_symbolic_shape=True)
    samples = feeds(session(prepared), data_file(folder, "calibration"))

    class Reader:
        def get_next(self) -> dict[str, Array] | None:
            return next(samples, None)

    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        prepared, quantized, Reader(), per_channel=True, activation_type=unsigned, weight_type=unsigned
    )
    return run_in_peer(quantized, data_file(folder, "data"))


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
    contenders = {"float": float_outputs, "requant": our_outputs, "onnxruntime": peer_outputs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--program", type=Path, default=Path("build/bin/requant"))
    parser.add_argument("--columns", nargs="+", choices=contenders, default=list(contenders))
    arguments = parser.parse_args()

    print("| Model |", " | ".join(arguments.columns), "|")
    print("| --- " * (1 + len(arguments.columns)) + "|")
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            results = (contenders[name](folder, arguments.program, Path(scratch)) for name in arguments.columns)
            print(f"| {folder.name} |", " | ".join(score(folder, outputs) for outputs in results), "|", flush=True)


if __name__ == "__main__":
    main()
