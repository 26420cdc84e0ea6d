"""From a torchvision classifier and a folder of pictures to a .tflite file of integers.

    python classifier_to_tflite.py PICTURES model.tflite [--model mobilenet_v2] [--weights DEFAULT]

PICTURES has a folder for each class. It needs torch, torchvision and onnx.
"""

import argparse
import io
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import requant

SIDE = 224


def to_tflite(model: bytes, loader: Iterable[Any], output: Path) -> float:
    """`loader` gives (pictures, classes). Returns the file's top-1 on the batches after those that calibrate."""
    batches = iter(loader)
    result = requant.quantize(model, islice(batches, 4), output=output)
    print(result)

    session = requant.Session(output)  # a .tflite file takes its channels last
    hits = [
        session.run(np.moveaxis(np.asarray(picture), 0, -1)[None])[0].argmax() == int(label)
        for pictures, labels in islice(batches, 16)
        for picture, label in zip(pictures, labels, strict=True)
    ]
    return 100 * float(np.mean(hits)) if hits else float("nan")


def exported(name: str, weights: str | None) -> bytes:
    import torch
    import torchvision

    network = torchvision.models.get_model(name, weights=weights).eval()
    file = io.BytesIO()
    torch.onnx.export(network, (torch.zeros(1, 3, SIDE, SIDE),), file, input_names=["image"], dynamo=False)
    return file.getvalue()


def loader_of(folder: Path, batch_size: int) -> Iterable[Any]:
    import torch
    from torchvision import datasets, transforms

    prepare = transforms.Compose(
        [
            transforms.Resize(256),
            transforms.CenterCrop(SIDE),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    return torch.utils.data.DataLoader(datasets.ImageFolder(folder, prepare), batch_size, shuffle=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--model", default="mobilenet_v2")
    parser.add_argument("--weights", default="DEFAULT", help="as torchvision names them, or 'random'")
    parser.add_argument("--batch-size", type=int, default=32)
    given = parser.parse_args()

    model = exported(given.model, None if given.weights == "random" else given.weights)
    top1 = to_tflite(model, loader_of(given.pictures, given.batch_size), given.output)
    print(f"top-1 {top1:.1f} %")


if __name__ == "__main__":
    main()
