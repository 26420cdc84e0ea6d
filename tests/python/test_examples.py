"""The programs in examples/python/examples."""

import runpy
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import EXAMPLES, FASHION, MODEL, ROOT, command, rarest_token_model

import requant


def run(name: str, *words: object, folder: Path | None = None) -> str:
    line = [sys.executable, EXAMPLES / name, *map(str, words)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True, cwd=folder).stdout


def test_quickstart() -> None:
    command("quantize", MODEL, "--calib", FASHION / "calibration.npy", "-o", "model.rq")
    command("run", "model.rq", "--input", FASHION / "data.npy", "-o", "outputs.npy")
    scores = np.array(run("quickstart.py", folder=FASHION).split()[2:], np.float32)
    assert np.array_equal(scores, np.load("outputs.npy")[0, 0])


def test_classifier_from_any_loader() -> None:
    pictures, labels = np.load(FASHION / "data.npy"), np.load(FASHION / "labels.npy")
    loader = zip(np.split(pictures, 20), np.split(labels, 20), strict=True)
    to_tflite = runpy.run_path(EXAMPLES / "classifier_to_tflite.py")["to_tflite"]
    assert to_tflite(MODEL.read_bytes(), loader, Path("model.tflite")) > 90  # the float model's is 93
    assert requant.load("model.tflite").float_nodes == []


def test_classifier_from_torchvision() -> None:
    torchvision = pytest.importorskip("torchvision")
    for index, (picture, label) in enumerate(torchvision.datasets.FakeData(10, num_classes=2)):
        Path(f"pictures/{int(label)}").mkdir(parents=True, exist_ok=True)
        picture.save(f"pictures/{int(label)}/{index}.png")
    options = ["--model", "squeezenet1_1", "--weights", "random", "--batch-size", 2]
    assert "float nodes  0" in run("classifier_to_tflite.py", "pictures", "model.tflite", *options)
    assert requant.load("model.tflite").inputs[0].shape == (1, 224, 224, 3)


def test_text_from_a_toy_model() -> None:
    example = runpy.run_path(EXAMPLES / "generate_text.py")
    onnx.save(rarest_token_model(), "model.onnx")
    model = example["quantized"](Path("model.onnx"), np.random.default_rng(0).integers(4, size=96).tolist())
    assert model.float_nodes == []
    assert list(islice(example["generate"](requant.Decoder(model), [1, 1]), 7)) == [0, 2, 3, 0, 2, 3, 0]


def test_text_from_hugging_face() -> None:
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    run("export_decoder.py", "exported")
    options = ["--tokens", 4, "--output", "model.rq"]
    text = run("generate_text.py", "exported", ROOT / "docs/architecture.md", "The capital of France is", *options)
    assert requant.load("model.rq").float_nodes == []
    assert text.startswith("The capital of France is Paris")


def test_statistics_from_a_dask_cluster_are_one_runs() -> None:
    distributed = pytest.importorskip("dask.distributed")
    import dask.array

    calibrate_on = runpy.run_path(EXAMPLES / "calibrate_with_dask.py")["calibrate_on"]
    model, samples = requant.load(MODEL), np.load(FASHION / "data.npy")[:300]
    with distributed.Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        merged = calibrate_on(client, model, dask.array.from_array(samples, chunks=(70, 1, 28, 28)))
    assert merged == requant.calibrate(model, samples, keep_samples=128)
    assert requant.quantize(model, stats=merged).model.to_bytes() == requant.quantize(model, samples).model.to_bytes()
