"""Trains the model in examples/fashion/ and picks its samples. It takes under two minutes on one core.

Needs torch, onnxscript, and Fashion-MNIST's four files, which Debian's dataset-fashion-mnist installs.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

EPOCHS = 3
BATCH = 100
CALIBRATION_SAMPLES = 128
SCORED_SAMPLES = 600


class Classifier(nn.Module):
    """uint8 pixels [1, 28, 28] to ten logits."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(*stage(1, 16), *stage(16, 32), *stage(32, 64))
        self.classify = nn.Linear(64 * 3 * 3, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.classify(self.features(image.float() / 255).flatten(1))
        return logits


def stage(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]


def read_split(folder: Path, name: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    def elements(file: str, header_bytes: int) -> NDArray[np.uint8]:
        return np.frombuffer(gzip.decompress((folder / file).read_bytes()), np.uint8, offset=header_bytes).copy()

    images = elements(f"{name}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    return images, elements(f"{name}-labels-idx1-ubyte.gz", 8)


def train(images: torch.Tensor, labels: torch.Tensor) -> Classifier:
    model = Classifier()
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=EPOCHS * len(images) // BATCH)
    for _ in range(EPOCHS):
        for batch in torch.split(torch.randperm(len(images)), BATCH):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(images[batch]), labels[batch].long()))
            optimizer.step()
            schedule.step()
    model.to(memory_format=torch.contiguous_format)
    return model.eval()


def save(model: Classifier, example: torch.Tensor, path: Path) -> None:
    torch.onnx.export(
        model, (example,), path, input_names=["image"], output_names=["logits"], opset_version=18, external_data=False
    )
    # The exporter's notes hold stack traces, with the paths of the machine that ran it.
    exported = onnx.load(path)
    graph = exported.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    onnx.save(exported, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=Path(__file__).resolve().parents[2] / "examples" / "fashion")
    given = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)

    images, labels = read_split(given.dataset, "train")
    test_images, test_labels = read_split(given.dataset, "t10k")
    model = train(torch.from_numpy(images), torch.from_numpy(labels))
    with torch.no_grad():
        guesses = torch.cat([model(batch).argmax(1) for batch in torch.split(torch.from_numpy(test_images), BATCH)])
    print(f"top-1 on all {len(test_labels)} test images: {100 * np.mean(guesses.numpy() == test_labels):.2f} %")

    save(model, torch.from_numpy(images[:1]), given.output / "model.onnx")
    np.save(given.output / "calibration.npy", images[:CALIBRATION_SAMPLES])
    np.save(given.output / "data.npy", test_images[:SCORED_SAMPLES])
    np.save(given.output / "labels.npy", test_labels[:SCORED_SAMPLES])


if __name__ == "__main__":
    main()
