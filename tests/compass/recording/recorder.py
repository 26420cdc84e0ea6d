"""Runs one of Compass's data sets and its metrics on given files and outputs, and keeps what they give."""

import json
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from AIPUBuilder.Optimizer.framework import QUANTIZE_DATASET_DICT, QUANTIZE_METRIC_DICT, PyGraph
from torch.utils.data import DataLoader

Array = np.typing.NDArray[Any]
RANDOM = np.random.default_rng(7)


def objects(items: list[Any]) -> Array:
    """An array with one object for each item, whatever their shapes."""
    array = np.empty(len(items), dtype=object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def small(*shape: int) -> Array:
    """Eighths, which compress well."""
    return (RANDOM.integers(1, 40, shape) / 8).astype(np.float32)


def digest(numbers: torch.Tensor) -> float:
    """A sum that depends on the order of the elements."""
    flat = numbers.double().flatten().numpy()
    return float(flat @ (np.arange(flat.size) % 13 + 1))


def compass_metric(spelling: str) -> Any:
    name, _, arguments = spelling.rstrip(")").partition("(")
    return QUANTIZE_METRIC_DICT[name.lower()](*(arguments.split(",") if arguments else []))


class Recorder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.arrays: dict[str, Array] = {}
        self.cases: list[dict[str, Any]] = []

    def save(self, contents: Any, name: str = "") -> str:
        """Saves a file as Compass's users do, and gives its name. A path is there already."""
        if contents is None or isinstance(contents, Path):
            return str(contents or "")
        name = name or f"{len(list(self.folder.iterdir()))}.npy"
        (self.folder / name).parent.mkdir(exist_ok=True)
        if isinstance(contents, str):
            (self.folder / name).write_text(contents)
        elif name.endswith(".npz"):
            np.savez(self.folder / name, **contents)
        else:
            np.save(self.folder / name, contents)
        return name

    def record(
        self,
        dataset: str,
        data: Any,
        label: Any = None,
        outputs: list[list[Array]] | None = None,
        metrics: dict[str, Any] | list[str] | None = None,
        batch: int = 1,
        most_samples: int = 1000,
    ) -> None:
        """`outputs` has a list for each batch. In a dictionary of `metrics`, a value is the figure of a reference, or
        Compass's spelling and which of its figures is meant."""
        case: dict[str, Any] = {"dataset": dataset, "data": self.save(data), "label": self.save(label)}
        outputs = [[np.asarray(output, dtype=np.float32) for output in each] for each in outputs or []]
        with chdir(self.folder):
            opened = QUANTIZE_DATASET_DICT[dataset.lower()](case["data"], case["label"] or None)
            inputs, targets = self.read(opened, outputs, batch, most_samples)
            wanted = metrics if isinstance(metrics, dict) else {name: (name, 0) for name in metrics or []}
            case["figures"] = {name: self.figure(source, outputs, targets) for name, source in wanted.items()}
        shapes = [np.array([sample[i].shape for sample in inputs]) for i in range(len(inputs[0]))]
        case["inputs"] = [np.where((each == each[0]).all(0), each[0], -1).tolist() for each in shapes]
        case["samples"] = len(opened) // batch
        case["digests"] = [[digest(each) for each in sample] for sample in inputs]
        case["outputs"] = [f"outputs/{len(self.cases)}/{i}" for i in range(len(outputs[0]) if outputs else 0)]
        for i, name in enumerate(case["outputs"]):
            self.arrays[name] = np.stack([each[i] for each in outputs])
        print(dataset, case["figures"])
        self.cases.append(case)

    @staticmethod
    def read(opened: Any, outputs: list[list[Array]], batch: int, most: int) -> tuple[list[Any], list[Any]]:
        """A data set with a `consumer` reads the outputs of the sample before from it."""
        opened.consumer = PyGraph()
        inputs, targets = [], []
        for index, (given, target) in enumerate(
            DataLoader(opened, batch, collate_fn=getattr(opened, "collate_fn", None))
        ):
            inputs.append(given if isinstance(given, list) else [given])
            targets.append(target)
            if len(inputs) == most:
                break
            if outputs:
                opened.consumer.output_tensors = [
                    SimpleNamespace(betensor=torch.tensor(each)) for each in outputs[index]
                ]
        return inputs, targets

    @staticmethod
    def figure(source: Any, outputs: list[list[Array]], targets: list[Any]) -> float:
        if isinstance(source, float):
            return source
        metric = compass_metric(source[0]) if isinstance(source[0], str) else source[0]
        for each, target in zip(outputs, targets, strict=True):
            metric([torch.tensor(output) for output in each], target)
        return float(np.ravel(metric.compute())[source[1]])

    def write(self, fixtures: Path, names: dict[str, list[str]]) -> None:
        for path in sorted(path for path in self.folder.rglob("*") if path.is_file()):
            self.arrays[f"files/{path.relative_to(self.folder)}"] = np.frombuffer(path.read_bytes(), np.uint8)
        np.savez_compressed(fixtures / "plugins.npz", allow_pickle=False, **self.arrays)
        lines = [json.dumps(each, separators=(",", ":")) for each in [names, *self.cases]]
        (fixtures / "plugins.jsonl").write_text("\n".join(lines) + "\n")
