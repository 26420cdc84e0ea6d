"""Exports pretrained models, with samples, for the speed and accuracy benchmarks.

    python3 bench/export_models.py ~/models resnet18 resnet50 mobilenet_v2 --images photos/
    python3 bench/export_models.py ~/models minilm --text sts-dev.tsv

Each model gets a folder with model.onnx, calibration and data (.npy or .npz; no sample is in both), case.json (where
the weights came from), and labels.npy, scores.npy or next_tokens.npy if the samples have them. Weights come from
Hugging Face. Needs torch, onnxscript, timm, transformers and Pillow.
"""

import argparse
import csv
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub
import numpy as np
import timm
import tokenizers
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image, ImageOps

Item = TypeVar("Item")
Row = dict[str, str]

SIDE = 224
RESIZED_SIDE = 256
OPSET = 18


@dataclass(frozen=True)
class Job:
    folder: Path
    samples: Path
    calibration_count: int
    data_count: int | None

    def split(self, items: Sequence[Item]) -> tuple[list[Item], list[Item]]:
        """Calibration and scored items, each spread over the whole list, which may be sorted by class."""
        if len(items) <= self.calibration_count:
            raise SystemExit(f"{self.samples}: {len(items)} samples leave none beside those for calibration")
        chosen = set(spread(range(len(items)), self.calibration_count))
        rest = [item for index, item in enumerate(items) if index not in chosen]
        return [items[index] for index in sorted(chosen)], spread(rest, self.data_count or len(rest))

    def record(self, source: str, *, pretrained: bool = True) -> None:
        (self.folder / "case.json").write_text(json.dumps({"source": source, "pretrained": pretrained}) + "\n")
        print(f"{self.folder}: {source}, {'pretrained' if pretrained else 'SEEDED weights: for timing only'}")


def spread(items: Sequence[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def read_table(path: Path, columns: Sequence[str]) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        if missing := [column for column in columns if column not in (reader.fieldnames or [])]:
            raise SystemExit(f"{path}: the first line must name the tab-separated columns {missing}")
        return list(reader)


class Logits(torch.nn.Module):
    """A transformers classifier that returns a plain tensor."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(*inputs).logits


def export(model: torch.nn.Module, example: dict[str, NDArray[Any]], path: Path, dynamic_shapes: Any = None) -> None:
    torch.onnx.export(
        model.eval(),
        tuple(torch.from_numpy(array) for array in example.values()),
        path,
        input_names=list(example),
        output_names=["logits"],
        dynamic_shapes=dynamic_shapes,
        opset_version=OPSET,
        external_data=False,
        verbose=False,
    )


# ---- Image classifiers ----------------------------------------------------------------------------------------------


def read_pixels(path: Path) -> NDArray[np.float32]:
    """The centre of the picture as [3, SIDE, SIDE] in [0, 1]. One of that size already is taken as it is."""
    with Image.open(path) as stored:
        picture = ImageOps.exif_transpose(stored).convert("RGB")
    if picture.size != (SIDE, SIDE):
        square = ImageOps.fit(picture, (RESIZED_SIDE, RESIZED_SIDE), Image.Resampling.BICUBIC)
        picture = ImageOps.crop(square, (RESIZED_SIDE - SIDE) // 2)
    return np.asarray(picture, np.float32).transpose(2, 0, 1) / np.float32(255)


def save_images(job: Job, mean: Sequence[float], deviation: Sequence[float], *, labelled: bool) -> NDArray[np.float32]:
    """Writes the samples, and returns those for calibration."""
    files = sorted(path for path in job.samples.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    calibration, data = job.split(files)
    offset, scale = (np.array(numbers, np.float32).reshape(3, 1, 1) for numbers in (mean, deviation))
    for name, paths in (("calibration", calibration), ("data", data)):
        array = np.lib.format.open_memmap(job.folder / f"{name}.npy", "w+", np.float32, (len(paths), 3, SIDE, SIDE))
        for index, path in enumerate(paths):
            array[index] = (read_pixels(path) - offset) / scale
        array.flush()

    table = job.samples / "labels.tsv"
    (job.folder / "labels.npy").unlink(missing_ok=True)
    if labelled and table.exists():
        labels = {row["file"]: int(row["label"]) for row in read_table(table, ["file", "label"])}
        if unlabelled := [path.name for path in data if path.name not in labels]:
            raise SystemExit(f"{table}: no label for {unlabelled[0]}")
        np.save(job.folder / "labels.npy", np.array([labels[path.name] for path in data], np.int64))
    images: NDArray[np.float32] = np.load(job.folder / "calibration.npy")
    return images


def tame_seeded_network(model: torch.nn.Module, images: torch.Tensor) -> None:
    """Gives a network of random weights two traits of a trained one: its activations neither fade nor turn chaotic.

    Batch normalisation gets real statistics. With random weights, it and a rectifier that cuts half of all values
    multiply any small disturbance by 1.2 in every layer. A positive offset, so that a sixth are cut, damps that.
    """
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.bias)
    torch.optim.swa_utils.update_bn([images], model)


def timm_classifier(name: str, job: Job, *, may_seed: bool = False) -> None:
    pretrained = True
    try:
        model: Any = timm.create_model(name, pretrained=True)
    except OSError:
        if not may_seed:
            raise
        pretrained = False
        torch.manual_seed(0)
        model = timm.create_model(name)
    images = save_images(job, model.pretrained_cfg["mean"], model.pretrained_cfg["std"], labelled=pretrained)
    if not pretrained:
        tame_seeded_network(model, torch.from_numpy(images[:32]))
    export(model, {"image": images[:1]}, job.folder / "model.onnx")
    job.record(f"timm/{name}", pretrained=pretrained)


def vision_transformer(job: Job) -> None:
    source = "google/vit-base-patch16-224"
    images = save_images(job, mean=[0.5] * 3, deviation=[0.5] * 3, labelled=True)
    model = transformers.AutoModelForImageClassification.from_pretrained(source)
    export(Logits(model), {"pixel_values": images[:1]}, job.folder / "model.onnx")
    job.record(source)


# ---- Text encoders --------------------------------------------------------------------------------------------------


def save_sentences(
    job: Job, tokenizer: Any, columns: Sequence[str], target: str, tokens: int, inputs: Sequence[str]
) -> list[Row]:
    """Writes the sentences of each row one after another, padded or cut to `tokens`. Returns the scored rows."""
    tokenizer.enable_truncation(tokens)
    tokenizer.enable_padding(length=tokens)
    calibration_rows, scored_rows = job.split(read_table(job.samples, [*columns, target]))
    scored = [row[column] for row in scored_rows for column in columns]
    calibration = sorted({row[column] for row in calibration_rows for column in columns} - set(scored))

    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    for name, sentences in (("calibration", calibration), ("data", scored)):
        encodings = tokenizer.encode_batch(sentences)
        arrays = {key: np.array([getattr(each, fields[key]) for each in encodings], np.int64) for key in inputs}
        np.savez(job.folder / f"{name}.npz", allow_pickle=False, **arrays)
    return scored_rows


def minilm(job: Job) -> None:
    """Samples 2i and 2i + 1 are the pair whose similarity is scores[i]."""
    source = "Xenova/all-MiniLM-L6-v2"
    tokenizer = tokenizers.Tokenizer.from_file(huggingface_hub.hf_hub_download(source, "tokenizer.json"))
    inputs = ["input_ids", "attention_mask", "token_type_ids"]
    rows = save_sentences(job, tokenizer, ["sentence1", "sentence2"], "score", 128, inputs)
    np.save(job.folder / "scores.npy", np.array([float(row["score"]) for row in rows], np.float32))
    shutil.copyfile(huggingface_hub.hf_hub_download(source, "onnx/model.onnx"), job.folder / "model.onnx")
    job.record(source)


def distilbert(job: Job) -> None:
    source = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source)
    inputs = ["input_ids", "attention_mask"]
    rows = save_sentences(job, tokenizer.backend_tokenizer, ["sentence"], "label", 64, inputs)
    np.save(job.folder / "labels.npy", np.array([int(row["label"]) for row in rows], np.int64))

    with np.load(job.folder / "calibration.npz") as arrays:
        example = {name: arrays[name][:1] for name in inputs}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source)
    any_length = {1: torch.export.Dim.DYNAMIC}
    export(Logits(model), example, job.folder / "model.onnx", dynamic_shapes=((any_length, any_length),))
    job.record(source)


# ---- Language models ------------------------------------------------------------------------------------------------


def distilgpt2(job: Job) -> None:
    """Windows of 128 tokens: the first 16,000 tokens are scored, and those after them calibrate."""
    source = "distilbert/distilgpt2"
    window = 128
    scored = job.data_count or 16_000 // window
    windows = scored + job.calibration_count
    tokenizer = tokenizers.Tokenizer.from_file(huggingface_hub.hf_hub_download(source, "tokenizer.json"))
    tokens = np.array(tokenizer.encode(job.samples.read_text(encoding="utf-8-sig")).ids, np.int64)
    if len(tokens) <= windows * window:
        raise SystemExit(f"{job.samples}: {len(tokens)} tokens do not fill {windows} windows of {window}")
    inputs, following = (tokens[first : first + windows * window].reshape(windows, window) for first in (0, 1))
    np.save(job.folder / "data.npy", inputs[:scored])
    np.save(job.folder / "next_tokens.npy", following[:scored])
    np.save(job.folder / "calibration.npy", inputs[scored:])
    model = transformers.AutoModelForCausalLM.from_pretrained(source, use_cache=False, attn_implementation="eager")
    export(Logits(model), {"input_ids": inputs[:1]}, job.folder / "model.onnx")
    job.record(source)


# Each model's exporter, and the option that gives its samples.
MODELS: dict[str, tuple[Callable[[Job], None], str]] = {
    "resnet18": (partial(timm_classifier, "resnet18.a1_in1k"), "images"),
    "resnet50": (partial(timm_classifier, "resnet50.a1_in1k"), "images"),
    "mobilenet_v2": (partial(timm_classifier, "mobilenetv2_100.ra_in1k", may_seed=True), "images"),
    "vit_base": (vision_transformer, "images"),
    "minilm": (minilm, "text"),
    "distilbert_sst2": (distilbert, "text"),
    "distilgpt2": (distilgpt2, "text"),
}


def count(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="a folder outside the repository")
    parser.add_argument("models", nargs="+", choices=MODELS, metavar="model", help=", ".join(MODELS))
    parser.add_argument("--images", type=Path, help="JPEG or PNG files, and optionally labels.tsv (file, label)")
    parser.add_argument(
        "--text",
        type=Path,
        help="a tab-separated table (sentence1, sentence2, score for minilm; sentence, label for distilbert_sst2), "
        "or plain text for distilgpt2",
    )
    parser.add_argument("--calibration", type=count, default=64, help="images or rows to calibrate on (default 64)")
    parser.add_argument("--data", type=count, help="images or rows to score (default: all the others)")
    given = parser.parse_args()

    for name in given.models:
        option = MODELS[name][1]
        if getattr(given, option) is None or not getattr(given, option).exists():
            parser.error(f"{name} needs --{option}, naming something that exists")
    for name in given.models:
        exporter, option = MODELS[name]
        (given.output / name).mkdir(parents=True, exist_ok=True)
        exporter(Job(given.output / name, getattr(given, option), given.calibration, given.data))


if __name__ == "__main__":
    main()
