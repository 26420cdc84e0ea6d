"""Compass jobs with plug-ins in Python."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pytest
from support import DATA, LABELS, MODEL, command

import requant


def test_plugins_give_what_the_builtin_ones_give() -> None:
    def inverted(data: Path, labels: Path | None, white: str) -> Iterable:
        pictures = int(white) - np.load(data)
        return pictures if labels is None else zip(pictures, np.load(labels), strict=True)

    def top_k(outputs: list[np.ndarray], labels: list[np.ndarray], k: str) -> float:
        return np.mean(
            [label in np.argsort(-scores[0])[: int(k)] for scores, label in zip(outputs, labels, strict=True)]
        )

    requant.load(MODEL).save("float.txt")
    np.save("data.npy", DATA)
    np.save("inverted.npy", 255 - DATA)
    np.save("labels.npy", LABELS)
    lines = ["graph = float.txt", "model_name = fashion", "output_dir = its", "metric = TopKMetric(1)"]
    lines += ["calibration_data = data.npy", "data = data.npy", "label = labels.npy"]
    Path("job.cfg").write_text("\n".join(["[Common]", *lines]))
    printed = command("--cfg", "job.cfg")

    fields = {"dataset": "Inverted(255)", "metric": "TopK(1)", "output_dir": Path("ours"), "dump": False}
    fields |= {"calibration_data": "inverted.npy", "data": "inverted.npy"}
    result = requant.run_compass("job.cfg", fields=fields, datasets={"Inverted": inverted}, metrics={"TopK": top_k})
    (score,) = result.scores
    assert score.original > 0.8
    assert f"original {score.original:.6f}, quantized {score.quantized:.6f}" in printed
    assert result.files[0] == Path("ours/fashion_o.txt")
    assert Path("ours/fashion_o.bin").read_bytes() == Path("its/fashion_o.bin").read_bytes()

    with pytest.raises(requant.Error, match="there is no dataset 'Inverted'"):
        requant.run_compass("job.cfg", fields=fields, metrics={"TopK": top_k})
