"""The programs in examples/python/examples."""

import runpy
import subprocess
import sys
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
    assert requant.load("model.tflite").inputs[0].shape == (1, 3, 224, 224)


def test_text_from_a_toy_model() -> None:
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1, "c": 2, "d": 3}, unk_token="a"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    onnx.save(rarest_token_model(), "model.onnx")
    Path("text").write_text(" ".join(np.random.default_rng(0).choice(list("abcd"), 96)))
    assert run("generate_text.py", ".", "text", "b b", "--tokens", 7) == "b b a c d a c d a\n"


def test_text_from_hugging_face() -> None:
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    run("export_decoder.py", "exported")
    text = run("generate_text.py", "exported", ROOT / "LICENSE", "The capital of France is", "--tokens", 4)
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
