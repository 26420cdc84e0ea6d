"""Records what the Compass Optimizer's data sets and metrics make of seeded data, for recorded_plugins_test.cpp.

Run it with Compass 1.3 on PYTHONPATH, and its own requirements and sacrebleu installed.
"""

import importlib
import re
import tempfile
from collections import OrderedDict
from contextlib import chdir
from pathlib import Path
from typing import Any

import detectors
import numpy as np
import sacrebleu
from AIPUBuilder.Optimizer import plugins
from AIPUBuilder.Optimizer.framework import QUANTIZE_METRIC_DICT
from AIPUBuilder.Optimizer.plugins.aipubt_metric_psnr import PsnrMetric
from recorder import RANDOM, Array, Recorder, objects, small

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"


def by_sample(*arrays: Array) -> list[list[Array]]:
    return [[array[index : index + 1] for array in arrays] for index in range(len(arrays[0]))]


def record_arrays(recorder: Recorder) -> None:
    pictures = small(2, 3, 2, 3)
    for name in ("NumpyNHWC2NCHWDataset", "NumpyNCHW2NHWCDataset", "NUMPYNHWCRGB2BGR", "NumpyNHWCRGB2NCBGRHWDataset"):
        recorder.record(name, pictures)
    recorder.record("NumpyWithDimDataset", pictures)
    recorder.record("MTCNNDataset", pictures)
    recorder.record(
        "FasterrcnnVocDataset", np.zeros((1, 3, 600, 600), np.uint8) + np.array([[[1]], [[2]], [[4]]], np.uint8)
    )

    three = {"b": pictures, "a": small(2, 1, 2, 2), "c": small(2, 2, 1, 1)}
    for name in (
        "NumpyMIMONCHWDataset",
        "TensorFromNumpyMultiInputDataset",
        "cgtdnnDataset",
        "StableDiffusionUNetDataset",
    ):
        recorder.record(name, three)
    recorder.record("NumpyMultiInputWithoutBatchDimDataset", {"x": small(3, 2), "shape_0": [3, 2], "y": small(4)})
    archive = Path(recorder.save({"0": pictures, "shape_0": [3, 2, 3], "1": small(2, 4)}, "zipped.npz"))
    recorder.record("NumpyZippedDataset", archive)
    recorder.record("OpTestNumpyZippedDataset", archive)

    for index in range(2):
        recorder.save({"ids": small(1, 3), "mask": small(1, 2, 2)}, f"prompt{index}.npz")
    recorder.record("NumpyMultiInputDatasetllm", np.array([b"prompt", b"prompt"]))
    recorder.save(small(1, 2, 3), "faces/a.npy")
    recorder.save({"scores": small(2), "boxes": small(4)}, "face-labels/a.npy")
    outputs = by_sample(small(1, 2), small(1, 4))
    recorder.record("MTCNNDataset", Path("faces"), Path("face-labels"), outputs, ["CosDistanceMetric"])

    samples = {index: OrderedDict(z=small(1, 3), y=small(2, 2)) for index in (1, 0, 2)}
    labels = [{"p": small(1, 5), "q": small(3)} for _ in range(3)]
    cosines = [f"{stem}CosDistanceMetric" for stem in ("", "Each", "Flatten", "OpTest")]
    outputs = by_sample(small(3, 5), small(3, 3))
    recorder.record("GeneralDictDataset", samples, labels, outputs, [*cosines, "MaxAbsErrorMetric"])
    recorder.record("NumpyMultiInputDataset", three, {0: small(2, 5), 1: small(2, 3)}, outputs[:2], cosines)


def record_scores(recorder: Recorder) -> None:
    def add(labels: Any, outputs: list[list[Array]], metrics: Any) -> None:
        recorder.record("NumpyDataset", small(len(labels), 1), labels, outputs, metrics)

    scores, classes = RANDOM.random((12, 4)), RANDOM.integers(4, size=12)
    add(classes, by_sample(scores), ["TopKMetric", "TopKMetric(2)"])
    add(np.eye(4)[classes], by_sample(scores), ["KeywordSpottingMetric"])
    add(classes % 2, by_sample(scores[:, :2]), ["IMDBMetric"])
    add(small(3, 4, 5), by_sample(small(3, 4, 5) + 0.01), ["delta1Metric"])
    add(small(3, 7, 9) * 1000, by_sample(small(3, 4, 5)), ["RMSEMetric"])

    class Decibels(PsnrMetric):
        def compute(self) -> float:
            return float(np.mean(self.sim_psnr))

    add(small(3, 4, 5, 3) * 50, by_sample(small(3, 1, 4, 5) / 4), {"PsnrMetric": (Decibels(), 0)})
    add(small(3, 4, 5, 1) * 50, by_sample(small(3, 4, 5, 1) * 60), {"PsnrMetric": (Decibels(), 0)})

    scores, classes = RANDOM.random((3, 6, 6, 3)), RANDOM.choice([0, 1, 2, 255], (3, 6, 6))
    add(classes, by_sample(scores), ["mIoUMetric", "mIoUMetricBase", "F1scoreMetric"])
    add(classes, by_sample(scores.transpose(0, 3, 1, 2)), ["mIoUNCHWMetric", "F1scoreMetric(NCHW)"])
    add(classes, by_sample(scores.argmax(-1)), ["mIoUafterargmaxMetric(3)"])
    resizing = QUANTIZE_METRIC_DICT["miouwithresizemetric"](4, 6)
    add(classes, by_sample(RANDOM.random((3, 4, 3, 4))), {"mIoUwithresizeMetric(4,6)": (resizing, 0)})
    centring = QUANTIZE_METRIC_DICT["mioudilation8metric"](3, 6, 6)
    labels = objects([[each, size] for each, size in zip(classes, np.array([[30, 50], [70, 45], [9, 9]]), strict=True)])
    add(labels, by_sample(RANDOM.random((3, 3, 8, 8))), {"mIoUDilation8Metric(3,6,6)": (centring, 0)})

    points, weights = (
        recorder.save(RANDOM.integers(20, size=(32, 3))),
        recorder.save(RANDOM.choice([0, 1, 2, np.inf], (32, 3))),
    )
    with chdir(recorder.folder):
        voting = {
            f"mIoUpointnetMetric({points},{weights})": (
                QUANTIZE_METRIC_DICT["mioupointnetmetric"](points, weights, 4, 32, 20, 3),
                0,
            )
        }
    cloud = np.tile(RANDOM.integers(3, size=20), (32, 1))
    recorder.record("NumpyDataset", small(32, 1), cloud, [[RANDOM.random((32, 3, 4))]], voting, batch=32)


def record_pairs(recorder: Recorder) -> None:
    flags = RANDOM.integers(2, size=24)
    first = RANDOM.normal(size=(24, 6))
    second = first * flags[:, None] + RANDOM.normal(size=(24, 6))
    pairs = np.stack([first, second], 1).reshape(48, 6)
    mirrored = np.concatenate([pairs, pairs + RANDOM.normal(size=pairs.shape) / 4])
    recorder.record("NumpyDataset", np.ones((96, 1)), np.resize(flags, 96), by_sample(mirrored), ["ROCMetric"])
    labels = {i: [{"name1": "a"}, {"name2": "b"}, {"sameflag": str(flags[i // 4])}] for i in range(96)}
    outputs = [[np.stack([a, -b, b, a])] for a, b in zip(first, second, strict=True)]
    recorder.record("SphereFaceLFWDataset", np.ones((96, 1)), labels, outputs, ["SphereFaceMetric"], batch=4)


def record_poses(recorder: Recorder) -> None:
    count = 4
    peaks = RANDOM.integers(0, 63, (count, 16, 2))
    heat = np.zeros((count, 64, 64, 16))
    for sample, joint in np.ndindex(count, 16):
        x, y = peaks[sample, joint]
        heat[sample, y : y + 2, x : x + 2, joint] = [[0.9, 0.8], [0.7, 0.6]]
        heat[sample, (y + 20) % 60 + 2, (x + 20) % 60 + 2, joint] = 1  # highest only before the blur
    centres, scales = RANDOM.uniform(200, 400, (count, 2)), RANDOM.uniform(1, 2, count)
    places = (peaks / 64 - 0.5) * 200 * scales[:, None, None] + centres[:, None] + RANDOM.normal(0, 9, peaks.shape)
    heads = np.array([[0, 0], [30, 35]])[..., None] + RANDOM.uniform(0, 9, (2, 2, count))
    missing = (RANDOM.random((16, count)) < 0.3) * (np.arange(count) > 0)
    labels: Any = {
        "__header__": b"MATLAB",
        "__globals__": [],
        "center": centres,
        "scale": scales,
        "headboxes_src": heads,
    }
    labels |= {"pos_gt_src": places.transpose(1, 2, 0), "jnt_missing": missing.astype(np.uint8)}
    recorder.record("MpiiDataset", small(count, 2), labels, by_sample(np.zeros((count, 1)), heat), ["PCKhMetric"])

    poses = RANDOM.uniform(0.2, 0.8, (12, 1, 17, 3))
    labels = {}
    for index, pose in enumerate(poses[:, 0]):
        people = np.dstack(
            [pose[:, 1::-1] * (640, 480) + RANDOM.normal(0, 9, (2, 17, 2)), RANDOM.integers(3, size=(2, 17))]
        )
        labels[index] = {"keypoints": people.round().reshape(2, 51).tolist(), "area": RANDOM.uniform(3e3, 2e4, 2)}
        labels[index] |= {"bbox": [[0, 0, 9, 9]] * 2, "shape": (640, 480)}
    recorder.record("CocokpDataset", small(12, 2), labels, by_sample(poses), ["cocokpMetric"])

    heights = np.arange(240, 720, 40)
    curves = RANDOM.uniform([-1, 0.3, 0.8, -0.1, -0.1, -0.5, 0.3], [4, 0.45, 1, 0.1, 0.1, 0.5, 0.7], (6, 5, 7))
    labels = {}
    for index, lanes in enumerate(curves):
        xs = np.array([np.polyval(lane[3:], heights / 720) * 1280 for lane in lanes]) + RANDOM.normal(0, 12, (5, 12))
        labels[index] = [
            np.where((heights < 280) | (xs < 0), -2, xs).astype(int)[: 3 + index % 3].tolist(),
            heights.tolist(),
        ]
    figures = {f"LanenetMetric({name})": ("LanenetMetric", i) for i, name in enumerate(("accuracy", "false", "missed"))}
    recorder.record("tusimpleDataset", small(6, 2), labels, by_sample(curves.reshape(6, 35)), figures)


def record_speech(recorder: Recorder) -> None:
    speech = objects([small(frames, 2) for frames in (20, 249, 77)])
    said = objects([RANDOM.integers(1, 4, length) for length in (3, 6, 5)])
    heard = np.hstack([RANDOM.integers(1, 4, (3, 5)), np.full((3, 2), 9)])
    for name in ("AiShellDataset", "BaseLibriSpeechDataset", "LibriSpeechDataset", "LibriSpeechNCHWDataset"):
        recorder.record(name, speech, said, by_sample(heard), ["WERMetric", "WERMetric(3)"])
    encoded = objects([small(length, 3) for length in (3, 6, 5)])
    lengths = ["CosDistancewseqlenMetric", "MaxAbsErrorwseqlenMetric"]
    recorder.record("RNNTLibriSpeechDataset", speech, encoded, by_sample(small(3, 8, 3)), lengths)


def record_text(recorder: Recorder) -> None:
    tokens = RANDOM.integers(6, size=(4, 1))
    recorder.record(
        "GeneralDictDataset",
        [{"x": small(2)}] * 4,
        [{"next": np.repeat(t, 2), "note": small(2)} for t in tokens],
        by_sample(small(4, 3, 6)),
        ["LMHeadMetric"],
    )

    characters = recorder.save("a\nß\n語\n", "keys.txt")
    paths = [[1, 1, 0, 1, 2], [3, 4, 4, 1, 0], [2, 2, 2, 0, 0], [0, 3, 3, 0, 1]]
    lines = np.array(["aaß", "語 a", "ßß", "語a"])
    recorder.record("NumpyDataset", small(4, 1), lines, by_sample(np.eye(5)[paths]), [f"OcrMetric(ch,{characters})"])

    # Compass leaves BLEU to a Perl script that it does not ship.
    pieces = ["<pad>", "</s>", "▁the", "▁cat", "s", "▁sat", "▁on", "▁mat"]
    written = np.array([[2, 3, 4, 5, 6, 2, 7, 1, 3], [2, 3, 5, 6, 7, 4, 1, 0, 0], [3] * 9])
    spelt = ["the cats sat on the mat", "the cat sat on mats"]
    wanted = ["the cats sat on a mat", "the cat sat on the mats", "unused"]
    label = {"lines": 2, "gt": recorder.save("\n".join(wanted) + "\n", "wanted.txt")}
    label["vocab"] = recorder.save("".join(f"{piece}\t-1\n" for piece in pieces), "vocabulary.txt")
    figures = {
        f"{name}(multi_bleu.perl)": sacrebleu.BLEU(tokenize="none", smooth_method="none", max_ngram_order=order)
        .corpus_score(spelt, [wanted[:2]])
        .score
        / 100
        for name, order in (("IWSLTBLEUMetric", 4), ("IWSLTBLEU2gramMetric", 2))
    }
    recorder.record("IWSLTDataset", small(2, 4), objects([label] * 2), by_sample(written[:2]), figures)

    stored = {name: small(2, 3) for name in ("ids", "mask", "positions")} | {
        "k": small(2, 2, 3, 2),
        "v": small(2, 2, 3, 2),
    }
    keys, values = (np.concatenate([np.zeros((4, 2, 2048, 2)), small(4, 2, 3, 2)], 2) for _ in range(2))
    recorder.record("LLama2Dataset", stored, None, by_sample(small(4, 1), keys, values))


def record_driving(recorder: Recorder) -> None:
    cameras = []
    for angle in np.arange(6) + 0.1:
        pose = [[np.sin(angle), -np.cos(angle), 0, 0.1], [0, 0, -1, 0.3], [np.cos(angle), np.sin(angle), 0, -0.5]]
        cameras.append(np.vstack([np.array([[630, 0, 410], [0, 630, 245], [0, 0, 1]]) @ pose, [0, 0, 0, 1]]))
    view = np.broadcast_to((np.arange(2500) // 7 % 5)[:, None, None], (2500, 1, 256))
    for name, count in (("BevFormerDataset", 3), ("BevFormerStaticDataset", 82)):
        frames = {}
        for index in range(count):
            notes = {"scene_token": "ab"[min(index // 2, 1)], "can_bus": small(18).astype(float), "lidar2img": cameras}
            frames[index] = {"img": small(1, 6, 1, 1, 2), "img_metas": [[notes]]}
        recorder.record(name, frames, None, [[view]] * 3, most_samples=3)


def registered(kind: str) -> list[str]:
    """Also those that Compass loads only if a further package is there."""
    files = sorted(Path(plugins.__file__).parent.glob(f"aipubt_{kind}_*.py"))
    return [name for file in files for name in re.findall(r"^@register_plugin.*\s+class (\w+)", file.read_text(), re.M)]


def main() -> None:
    importlib.import_module("AIPUBuilder.Optimizer.plugins.aipubt_metric_Detr_mAP")
    with tempfile.TemporaryDirectory() as folder:
        recorder = Recorder(Path(folder))
        for record in (record_arrays, record_scores, record_pairs, record_poses, record_speech, record_text):
            record(recorder)
        for record in (record_driving, detectors.record_objects, detectors.record_faces, detectors.record_masks):
            record(recorder)
        recorder.write(FIXTURES, {"datasets": registered("dataset"), "metrics": registered("metric")})


if __name__ == "__main__":
    main()
