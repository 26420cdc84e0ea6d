"""Records what other libraries make of random outputs and labels, in fixtures/metrics.npz and fixtures/metrics.txt.

Needs scikit-learn, scikit-image, pycocotools, mean-average-precision, sacrebleu, jiwer, torch and torchvision.
"""

from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import sacrebleu
import torch
from mean_average_precision import MetricBuilder
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from skimage.metrics import peak_signal_noise_ratio
from sklearn import metrics, model_selection, preprocessing
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import batched_nms, box_convert

FOLDER = Path(__file__).parent / "fixtures"
CLASSES = 3
random = np.random.default_rng(7)
arrays: dict[str, np.ndarray] = {}
lines: list[str] = []


def record(case: str, outputs: list[np.ndarray], label: np.ndarray, figures: dict[str, float]) -> None:
    arrays.update({f"{case}.{index}": output for index, output in enumerate(outputs)})
    arrays[f"{case}.label"] = label
    lines.extend(f"{case} {len(outputs)} {name} {float(figure):.9g}\n" for name, figure in figures.items())


def normal(*shape: int) -> np.ndarray:
    return random.normal(size=shape).astype(np.float32)


def classes() -> None:
    scores, labels = normal(40, 1, 6), random.integers(6, size=40)
    figures = {f"top{k}": 100 * metrics.top_k_accuracy_score(labels, scores[:, 0], k=k) for k in (1, 3)}
    record("scores", [scores], labels, figures)
    chosen = scores.argmax(-1)
    record("chosen", [chosen], labels, {"accuracy": 100 * metrics.accuracy_score(labels, chosen)})
    truths = random.integers(2, size=40)
    tied = np.round(normal(40) + truths)
    record("binary", [tied], truths, {"roc-auc": metrics.roc_auc_score(truths, tied)})


def pixels() -> None:
    labels = random.choice([0, 1, 2, 255], size=(3, 5, 6))
    scores = normal(3, 1, 5, 6, 4) + (labels[:, None, :, :, None] == np.arange(4)) - np.array([0, 0, 0, 99], np.float32)
    known = labels != 255
    truth, chosen = labels[known], scores[:, 0].argmax(-1)[known]
    iou = 100 * metrics.jaccard_score(truth, chosen, average="macro")
    f1 = 100 * metrics.f1_score(truth, chosen, average=None)
    record("nhwc", [scores], labels, {"miou": iou, "f1": f1[1], "f1(NHWC,2)": f1[2]})
    record("nchw", [scores.transpose(0, 1, 4, 2, 3).copy()], labels, {"miou(nchw)": iou})
    record("indices", [scores.argmax(-1)], labels, {"miou(4)": iou})


def likeness() -> None:
    truth = random.uniform(0, 255, size=(4, 12)).astype(np.float32)
    noisy = truth + 30 * normal(4, 12)
    figures = {
        "rmse": metrics.root_mean_squared_error(truth.ravel(), noisy.ravel()),
        "max-error": metrics.max_error(truth.ravel(), noisy.ravel()),
        "cosine": metrics.pairwise.cosine_similarity(truth.reshape(1, -1), noisy.reshape(1, -1)).item(),
        "sample-cosine": metrics.pairwise.cosine_similarity(truth, noisy).diagonal().mean(),
        "psnr(255)": np.mean(
            [peak_signal_noise_ratio(*pair, data_range=255) for pair in zip(truth, noisy, strict=True)]
        ),
    }
    record("noisy", [noisy], truth, figures)


def pairs() -> None:
    same = random.integers(2, size=23)
    first = normal(23, 4)
    second = np.where(same[:, None], first + 0.8 * normal(23, 4), normal(23, 4))
    distances = np.square(preprocessing.normalize(first) - preprocessing.normalize(second)).sum(1)
    accepted = distances < np.arange(0, 4, 0.01)[:, None]
    accuracies = []
    for others, fold in model_selection.KFold(5).split(same):
        best = (accepted[:, others] == same[others]).sum(1).argmax()
        accuracies.append(metrics.accuracy_score(same[fold], accepted[best, fold]))
    embeddings = np.stack([first, second], 1).reshape(-1, 4)
    record("pairs", [embeddings], same.repeat(2), {"pair-accuracy(5)": 100 * np.mean(accuracies)})


def tokens() -> None:
    logits, labels = 3 * normal(3, 1, 5, 11), random.integers(-1, 11, size=(3, 5))
    loss = torch.nn.functional.cross_entropy(
        torch.tensor(logits).reshape(-1, 11), torch.tensor(labels).ravel(), ignore_index=-1
    )
    record("logits", [logits], labels, {"perplexity": loss.exp().item()})

    said = random.integers(6, size=(6, 14))
    heard = np.where(random.random(said.shape) < 0.2, random.integers(-1, 6, size=said.shape), said)
    said[::2, -2:] = -1
    heard[:, 11] = 9  # the end
    truths = [" ".join(str(token) for token in row if token >= 0) for row in said]
    guesses = [" ".join(str(token) for token in row[:11] if token >= 0) for row in heard]
    figures = {"wer(9)": 100 * jiwer.wer(truths, guesses)}
    for order in (2, 4):
        scorer = sacrebleu.BLEU(tokenize="none", smooth_method="none", max_ngram_order=order)
        figures[f"bleu({order},9)"] = scorer.corpus_score(guesses, [truths]).score
    record("sentences", [heard], said, figures)


def converted(boxes: np.ndarray, source: str, target: str) -> np.ndarray:
    return box_convert(torch.tensor(boxes), source, target).numpy()


def coco_map(finds: list[np.ndarray], labels: np.ndarray) -> float:
    def entry(picture: int, category: float, corners: np.ndarray) -> dict[str, Any]:
        box = converted(corners, "xyxy", "xywh").tolist()
        return {"image_id": picture, "category_id": int(category), "bbox": box, "area": box[2] * box[3]}

    objects = [
        entry(picture, row[0], row[1:5]) | {"iscrowd": int(row[5:].any())}
        for picture, rows in enumerate(labels)
        for row in rows
        if row[0] >= 0
    ]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": picture} for picture in range(len(labels))],
        "categories": [{"id": category} for category in range(CLASSES)],
        "annotations": [each | {"id": index + 1} for index, each in enumerate(objects)],
    }
    truth.createIndex()
    found = [
        entry(picture, row[5], row[:4]) | {"score": float(row[4])} for picture, rows in enumerate(finds) for row in rows
    ]
    judge = COCOeval(truth, truth.loadRes(found), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return 100 * judge.stats[0]


def voc_map(finds: np.ndarray, labels: np.ndarray) -> float:
    judge = MetricBuilder.build_evaluation_metric("map_2d", num_classes=CLASSES)
    inclusive = np.array([0, 0, 1, 1])  # its corners are the first and the last pixel
    for rows, padded in zip(finds, labels, strict=True):
        objects = padded[padded[:, 0] >= 0]
        truth = np.column_stack([objects[:, 1:5] - inclusive, objects[:, 0], np.zeros((len(objects), 2))])
        judge.add(np.column_stack([rows[:, :4] - inclusive, rows[:, 5], rows[:, 4]]), truth)
    return 100 * judge.value(iou_thresholds=0.5)["mAP"]


def suppressed(centred: np.ndarray, scores: np.ndarray, categories: np.ndarray) -> np.ndarray:
    rows = torch.tensor(np.column_stack([converted(centred, "cxcywh", "xyxy"), scores, categories])[scores > 0.2])
    return rows[batched_nms(rows[:, :4], rows[:, 4], rows[:, 5], 0.6)].numpy()


def detections() -> None:
    pictures, count = 4, 21  # as many boxes as YOLOX has cells in a picture of 32 pixels
    objects = random.uniform([8, 8, 6, 6], [24, 24, 14, 14], size=(pictures, 5, 4)).astype(np.float32)
    categories = random.integers(CLASSES, size=(pictures, 5))
    labels = np.concatenate([categories[..., None], converted(objects, "cxcywh", "xyxy")], -1).astype(np.float32)
    labels[0, 3:, 0] = -1
    nearest = np.arange(count) % 5
    boxes = objects[:, nearest] + 0.8 * normal(pictures, count, 4)
    is_true_class = categories[:, nearest, None] == np.arange(CLASSES)
    scores = (0.7 * random.random((pictures, count, CLASSES)) + 0.3 * is_true_class).astype(np.float32)
    objectness = random.random((pictures, count, 1), np.float32)

    def best_classes(weighted: np.ndarray) -> float:
        return coco_map(
            [suppressed(*each) for each in zip(boxes, weighted.max(-1), weighted.argmax(-1), strict=True)], labels
        )

    finds = np.dstack([converted(boxes, "cxcywh", "xyxy"), scores.max(-1), scores.argmax(-1)]).astype(np.float32)
    record("boxes", [finds], labels, {"voc-map": voc_map(finds, labels), "coco-map": coco_map(list(finds), labels)})
    crowded = np.dstack([labels, random.random((pictures, 5)) < 0.3])
    record("crowds", [finds], crowded, {"coco-map": coco_map(list(finds), crowded)})

    v5 = best_classes(scores * objectness)
    record("v5", [np.dstack([boxes, objectness, scores])[:, None]], labels, {"coco-map(yolov5,0.2,0.6)": v5})
    v8 = np.dstack([boxes, scores]).transpose(0, 2, 1)[:, None].copy()
    record("v8", [v8], labels, {"coco-map(yolov8,0.2,0.6)": best_classes(scores)})
    cells = np.array(
        [(x, y, step) for step in (8, 16, 32) for y in range(32 // step) for x in range(32 // step)], np.float32
    )
    raw = np.dstack([boxes[..., :2] / cells[:, 2:] - cells[:, :2], np.log(boxes[..., 2:] / cells[:, 2:])])
    record("x", [np.dstack([raw, objectness, scores])[:, None]], labels, {"coco-map(yolox,0.2,0.6)": v5})

    arrays["anchors"] = random.uniform(8, 24, size=(count, 4)).astype(np.float32)
    anchors = torch.tensor(converted(arrays["anchors"], "cxcywh", "xyxy"))
    coder = BoxCoder((10, 10, 5, 5))
    offsets = np.stack([coder.encode_single(torch.tensor(rows[:, :4]), anchors).numpy() for rows in finds])
    foreground = np.tile(np.arange(1, CLASSES), count)
    kept = [
        suppressed(boxes[picture].repeat(CLASSES - 1, 0), scores[picture, :, 1:].ravel(), foreground)
        for picture in range(pictures)
    ]
    name = "coco-map(ssd(tests/pipeline/fixtures/metrics.npz),0.2,0.6)"
    record("ssd", [offsets, scores], labels, {name: coco_map(kept, labels)})


def main() -> None:
    for part in (classes, pixels, likeness, pairs, tokens, detections):
        part()
    np.savez_compressed(FOLDER / "metrics.npz", allow_pickle=False, **arrays)
    (FOLDER / "metrics.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
