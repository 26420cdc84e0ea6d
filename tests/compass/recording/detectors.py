"""Seeded scenes, written as the outputs of each detector that Compass has a metric for.

The scenes keep clear of where Compass is wrong (docs/compass-plugins.md): no object has class 0, and so on.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from AIPUBuilder.Optimizer.framework import PyTensor
from AIPUBuilder.Optimizer.plugins.aipubt_op_ssd_postprocess import SSDPostProcess
from recorder import RANDOM, Array, Recorder, compass_metric, objects, small
from scipy.special import logit

PICTURES = 5
CLASSES = 4


class Box(NamedTuple):
    """In fractions of the picture."""

    centre: Array
    size: Array
    category: int
    score: float = 1

    @property
    def corners(self) -> Array:
        return np.concatenate([self.centre - self.size / 2, self.centre + self.size / 2])

    @property
    def top_first(self) -> Array:
        return self.corners[[1, 0, 3, 2]]

    def moved(self, by: float, category: int, least_score: float) -> "Box":
        centre = self.centre + RANDOM.uniform(-by, by, 2) * self.size
        return Box(centre, self.size * RANDOM.uniform(1 - by, 1 + by, 2), category, RANDOM.uniform(least_score, 1))


Encoder = Callable[[list[Box]], list[Array]]


def scene(least_score: float, mixes_classes: bool) -> tuple[list[Box], list[Box]]:
    """Objects that lie apart, and finds: near them, twice, or where there is nothing."""
    truth: list[Box] = []
    finds = []
    for place in itertools.product((0.18, 0.5, 0.82), (0.25, 0.75)):
        box = Box(
            place + RANDOM.uniform(-0.02, 0.02, 2), RANDOM.uniform(0.1, 0.19, 2), int(RANDOM.integers(1, CLASSES))
        )
        if not truth or RANDOM.random() < 0.8:
            truth.append(box)
        finds.append(box.moved(0.22, box.category, least_score))
        if RANDOM.random() < 0.5:
            finds.append(box.moved(0.25, box.category % 3 + 1 if mixes_classes else box.category, least_score))
    return truth, finds


def box_label(truth: list[Box], top_first: bool = True) -> list[Any]:
    columns = np.array([box.top_first if top_first else box.corners for box in truth]).T
    return [[box.category for box in truth], *columns.tolist()]


def grouped(count: int, places: tuple[int, ...], first_class: int = 0) -> Encoder:
    """As Compass's NMS layer gives them: the count of classes, the classes, boxes, each class's count, scores."""

    def encode(finds: list[Box]) -> list[Array]:
        finds = sorted(finds, key=lambda box: box.category)
        classes, sizes = np.unique([box.category + first_class for box in finds], return_counts=True)
        parts = [np.array([len(classes)]), padded(classes, CLASSES), padded([box.top_first for box in finds], 12)]
        parts += [padded(sizes, CLASSES), padded([box.score for box in finds], 12)]
        outputs = [np.zeros((1, 1))] * count
        for place, part in zip(places, parts, strict=True):
            outputs[place] = part[None]
        return outputs

    return encode


def padded(rows: Any, count: int) -> Array:
    rows = np.asarray(rows)
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]))])


def class_scores(finds: list[Box], classes: int = CLASSES) -> Array:
    return padded([np.eye(classes)[box.category] * box.score for box in finds], 12)


def centre_rows(finds: list[Box], side: float) -> Array:
    return padded([np.concatenate([box.centre, box.size]) * side for box in finds], 12)


def yolov5(side: float) -> Encoder:
    return lambda finds: [np.hstack([centre_rows(finds, side), np.full((12, 1), 0.8), class_scores(finds)])[None]]


def yolov1(finds: list[Box]) -> list[Array]:
    classes, objectness, boxes = np.zeros((7, 7, 20)), np.zeros((7, 7, 2)), np.zeros((7, 7, 2, 4))
    for index, box in enumerate(finds):
        x, y = (box.centre * 7).astype(int)
        classes[y, x, box.category] = RANDOM.uniform(0.7, 1)
        objectness[y, x, index % 2] = box.score
        boxes[y, x, index % 2] = [*(box.centre * 7 % 1), *np.sqrt(box.size)]
    return [np.concatenate([part.ravel() for part in (classes, objectness, boxes)])[None]]


def yolox(finds: list[Box]) -> list[Array]:
    grids = [np.zeros((side, side, 5 + CLASSES)) for side in (80, 40, 20)]
    for index, box in enumerate(finds):
        grid = grids[index % 3]
        x, y = (box.centre * len(grid)).astype(int)
        place = [*(box.centre * len(grid) % 1), *np.log(box.size * len(grid))]
        grid[y, x] = [*place, box.score, *np.eye(CLASSES)[box.category] * 0.9]
    return [np.concatenate([grid.reshape(-1, 5 + CLASSES) for grid in grids])[None]]


def yolo_grids(spelling: str, sides: tuple[int, ...], classes: int, has_logits: bool, is_nchw: bool = False) -> Encoder:
    anchors = compass_metric(spelling).anchors

    def encode(finds: list[Box]) -> list[Array]:
        grids = [np.full((side, side, 3, 5 + classes), -9.0 if has_logits else 0.0) for side in sides]
        for box in finds:
            level, anchor = RANDOM.integers(len(sides)), RANDOM.integers(3)
            x, y = (box.centre * sides[level]).astype(int)
            cell = grids[level][y, x, anchor]
            cell[:4] = [
                *logit(box.centre * sides[level] % 1),
                *np.log(box.size * 32 * min(sides) / anchors[level, anchor]),
            ]
            chances = np.array([box.score, 0.95, 0.85])
            cell[[4, 5 + box.category, 5 + box.category % 3 + 1]] = logit(chances) if has_logits else chances
        flat = [grid.reshape(1, len(grid), len(grid), -1) for grid in grids]
        return [grid.transpose(0, 3, 1, 2) for grid in flat] if is_nchw else flat

    return encode


def anchored(anchors: Array, classes: int, variances: tuple[float, float], allowed: Array | None = None) -> Encoder:
    """Offsets and scores for anchors of (x, y, width, height). A find takes any anchor, however far away."""

    def encode(finds: list[Box]) -> list[Array]:
        offsets, scores = np.zeros((len(anchors), 4)), np.zeros((len(anchors), classes))
        for box, i in zip(finds, RANDOM.permutation(len(anchors) if allowed is None else allowed), strict=False):
            offsets[i, :2] = (box.centre - anchors[i, :2]) / anchors[i, 2:] / variances[0]
            offsets[i, 2:] = np.log(box.size / anchors[i, 2:]) / variances[1]
            scores[i, min(box.category, classes - 1)] = box.score
        return [offsets[None], scores[None]]

    return encode


def efficientdet(finds: list[Box]) -> list[Array]:
    corners = compass_metric("efficientdetmAP(96)").anchors[0] / 96
    anchors = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    right_in_compass = np.flatnonzero(np.arange(len(anchors)) % 9 % 4 == 0)
    offsets, scores = anchored(anchors, CLASSES, (1, 1), right_in_compass)(finds)
    return [offsets[..., [1, 0, 3, 2]], scores]


def retinanet(finds: list[Box]) -> list[Array]:
    metric = compass_metric("retinanetmAP")
    sizes = [(60, 80), (30, 40), (15, 20), (8, 10), (4, 5)]
    scores, offsets = ([np.zeros((9, depth, *size)) for size in sizes] for depth in (CLASSES, 4))
    for box in finds:
        level, anchor = int(RANDOM.integers(5)), RANDOM.integers(9)
        y, x = RANDOM.integers(sizes[level])
        corners = metric.generate_anchors(8 << level, metric.ratios, metric.scales)[anchor].numpy()
        size = corners[2:] - corners[:2]
        shift = box.centre * (640, 480) - (np.array([x, y]) + 0.5) * (8 << level)
        offsets[level][anchor, :, y, x] = [*shift / (size + 1), *np.log(box.size * (640, 480) / (size + 1))]
        scores[level][anchor, box.category, y, x] = box.score
    return [grid.reshape(1, -1, *grid.shape[2:]) for grid in scores + offsets]


def centernet(finds: list[Box]) -> list[Array]:
    """Each find has a cell of its own, far from the others, with a lesser neighbour that is no peak."""
    sizes, offsets, heat = np.zeros((12, 16, 2)), np.zeros((12, 16, 2)), np.zeros((12, 16, CLASSES))
    for index, box in enumerate(finds):
        x, y = 4 * (index % 4), 4 * (index // 4)
        sizes[y, x], offsets[y, x] = box.size * (16, 12), box.centre * (16, 12) - (x, y)
        heat[y, x : x + 2, box.category] = box.score, 0.9 * box.score
    return [sizes[None], offsets[None], heat[None]]


def centerface(finds: list[Box]) -> list[Array]:
    heat, sizes, offsets = np.zeros((1, 160, 160)), np.zeros((2, 160, 160)), np.zeros((2, 160, 160))
    for box in finds:
        x, y = RANDOM.integers(160, size=2)
        heat[0, y, x], sizes[:, y, x] = box.score, np.log(box.size[::-1] * 160)
        offsets[:, y, x] = box.centre[::-1] * 160 - (y, x) - 0.5
    return [heat[None], sizes[None], offsets[None], np.zeros((1, 10, 160, 160))]


def detr(finds: list[Box]) -> list[Array]:
    logits = np.zeros((12, 92))
    logits[:, -1] = 6
    for query, box in enumerate(finds):
        logits[query, [2, 13, 90][box.category - 1]] = 6.2 + logit(box.score)
    return [logits[None], centre_rows(finds, 1)[None]]


def lightface(finds: list[Box]) -> list[Array]:
    scores = padded([[1 - box.score, box.score] for box in finds], 12)
    return [scores[None], padded([box.corners for box in finds], 12)[None]]


def mobiledet(recorder: Recorder) -> tuple[str, Encoder]:
    """Compass 1.3 hands its DecodeBox layer the anchors under a name that the layer does not read."""
    anchors = small(40, 4) / 5
    make_node = SSDPostProcess.create_aipu_node

    def with_anchors(*arguments: Any) -> Any:
        node = make_node(*arguments)
        for name, column in zip(("ycenter", "xcenter", "ha", "wa"), anchors.T, strict=True):
            node.constants[name] = PyTensor(name, column)
        return node

    def encode(finds: list[Box]) -> list[Array]:
        swapped = [Box(box.centre[::-1], box.size[::-1], box.category + 1, box.score) for box in finds]
        return anchored(anchors, 91, (0.1, 0.2))(swapped)

    SSDPostProcess.create_aipu_node = with_anchors
    decoding = recorder.save('{"score_threshold": 0.45}', "decoding.json")
    suppression = recorder.save('{"method": "HARD", "iou_threshold": 0.4}', "nms.json")
    return f"MobileDetSSDmAPMetric({recorder.save(anchors)},{decoding},{suppression})", encode


def record_objects(recorder: Recorder) -> None:
    def add(
        metric: str,
        encode: Encoder,
        least_score: float = 0.2,
        dataset: str = "CocoDataset",
        label: Callable[[list[Box]], Any] = box_label,
        mixes_classes: bool = True,
    ) -> None:
        scenes = [scene(least_score, mixes_classes) for _ in range(PICTURES)]
        labels = {index: label(truth) for index, (truth, _) in enumerate(scenes)}
        recorder.record(dataset, small(PICTURES, 3, 2, 3), labels, [encode(finds) for _, finds in scenes], [metric])

    def left_first(truth: list[Box]) -> list[Any]:
        return box_label(truth, top_first=False)

    def in_letterbox(truth: list[Box]) -> list[Any]:
        stretched = [Box((box.centre - 0.5) * (1, 1.25) + 0.5, box.size * (1, 1.25), box.category) for box in truth]
        return [*box_label(stretched), np.array([400, 500])]

    def in_80_classes(truth: list[Box]) -> list[Any]:
        return box_label([box._replace(category=[1, 11, 79][box.category - 1]) for box in truth])

    def fcos(finds: list[Box]) -> list[Array]:
        return [padded([box.corners * (1216, 800, 1216, 800) for box in finds], 12)[None], class_scores(finds).T[None]]

    add("mAPMetric(90,1)", grouped(6, (0, 1, 2, 3, 4), 1), dataset="VOCNHWCDataset")
    add("SSDmAPMetric", grouped(9, (2, 4, 5, 6, 7)), dataset="VOCNCHWDataset")
    add("RetinenateOnnxmAPMetric", grouped(9, (2, 4, 5, 6, 7)), label=lambda truth: np.array(box_label(truth)))
    for name in ("YOLOVOCmAPMetric", "FasterRcnnCaffemAPMetric", "FasterRcnnTorchmAPMetric"):
        add(name, grouped(9, (4, 3, 5, 6, 7)))
    add("FasterRcnnTFmAPMetric", grouped(11, (6, 5, 7, 8, 9)))
    add("YOLOV1tinyVOCmAPMetric", yolov1)
    name = "YOLOV3TfmAPMetric(96,0.5,0.4,4)"
    add(name, yolo_grids(name, (3, 6, 12), CLASSES, has_logits=True), 0.45)
    name = "YOLOV4OnnxmAPMetric"
    add(name, yolo_grids(name, (52, 26, 13), 80, has_logits=False))
    name = "YOLOV4torchmAPMetric(416,0.3,0.4,nchw,true,true)"
    add(name, yolo_grids(name, (26, 13), 80, has_logits=True, is_nchw=True), 0.2, "VOCNHWCDataset", in_letterbox)
    add("YOLOV4tflitemAPMetric", lambda finds: [class_scores(finds, 80)[None], centre_rows(finds, 512)[None]])
    add("YOLOV5onnxmAPMetric", yolov5(640))
    add("YOLOV5tflitemAPMetric", yolov5(1), 0.35)
    add("YOLOV5cocomAPMetric", yolov5(640), label=left_first)
    add("YOLOXcocomAPMetric", yolox)
    add(
        "YOLOV8onnxmAPMetric",
        lambda finds: [np.hstack([centre_rows(finds, 640), class_scores(finds)]).T[None]],
        mixes_classes=False,
    )
    add("FcosmAPMetric", fcos, 0.1)
    add("CenterNetMetric", centernet, label=left_first)
    add("DetrmAPMetric", detr, 0.6, label=in_80_classes)
    add("retinanetmAP", retinanet, 0.4)
    add("efficientdetmAP(96)", efficientdet, 0.01, label=left_first)
    add(*mobiledet(recorder))


def record_faces(recorder: Recorder) -> None:
    def add(name: str, encode: Encoder, size: tuple[int, int], least_score: float) -> None:
        scenes = [scene(least_score, False) for _ in range(PICTURES)]
        labels = {}
        for index, (truth, _) in enumerate(scenes):
            boxes = np.array([np.concatenate([box.corners[:2] * size, box.size * size]) for box in truth])
            numbers = RANDOM.permutation(len(truth)) + 1
            labels[index] = [boxes, numbers[:2], numbers[:3], numbers]
        levels = {f"{name}({level})": (name, i) for i, level in enumerate(("easy", "medium", "hard"))}
        recorder.record(
            "widerfaceDataset", small(PICTURES, 2, 2, 3), labels, [encode(finds) for _, finds in scenes], levels
        )

    def with_priors(name: str) -> Encoder:
        return anchored(compass_metric(name).anchors_data().numpy(), 2, (0.1, 0.2))

    def retinaface(finds: list[Box]) -> list[Array]:
        offsets, scores = with_priors("RetinafaceboxMetric")(finds)
        return [offsets, np.zeros((1, offsets.shape[1], 10)), scores]

    add("WiderFaceMetric", centerface, (640, 640), 0.05)
    add("CenterFaceMetric", centerface, (640, 640), 0.05)
    add("RetinafaceboxMetric", retinaface, (640, 640), 0.01)
    add("lightfaceMetric", lightface, (320, 240), 0.55)
    scenes = [scene(0.01, False) for _ in range(PICTURES)]
    labels = np.array([padded([box.corners for box in truth], 7) for truth, _ in scenes])
    outputs = [with_priors("faceboxMetric")(finds) for _, finds in scenes]
    recorder.record("NumpyDataset", small(PICTURES, 2), labels, outputs, ["faceboxMetric"])


def record_masks(recorder: Recorder) -> None:
    """Each mask is the triangle in the upper left of its box."""

    def label(truth: list[Box], side: int) -> dict[str, Array]:
        masks = np.zeros((side, side, len(truth)), bool)
        y, x = (np.mgrid[:side, :side] // 16 * 16 + 8) / side
        for index, box in enumerate(truth):
            across, down = (x - box.corners[0]) / box.size[0], (y - box.corners[1]) / box.size[1]
            masks[..., index] = (across > 0) & (down > 0) & (across + down < 1.5)
        boxes = padded([box.top_first * side for box in truth], len(truth) + 1)
        return {"mask": masks, "box": boxes, "class_id": padded([box.category for box in truth], len(truth) + 1)}

    def masks_of(finds: list[Box], first_channel: int) -> Array:
        masks = np.zeros((12, CLASSES + 1, 28, 28))
        for index, box in enumerate(finds):
            masks[index, box.category + first_channel] = np.add.outer(range(28), range(28)) < 41
        return masks * 0.875

    def matterport(finds: list[Box]) -> list[Array]:
        columns = [
            padded(column, 12)
            for column in zip(*[(box.top_first, box.score, box.category) for box in finds], strict=True)
        ]
        masks = masks_of(finds, 0).transpose(0, 2, 3, 1)
        return [part[None] for part in (columns[0], masks, columns[1], np.zeros(1), columns[2])]

    def torchvision(finds: list[Box]) -> list[Array]:
        finds = sorted(finds, key=lambda box: box.category)
        outputs = grouped(11, (4, 3, 5, 6, 7))(finds)
        outputs[5], outputs[10] = outputs[5] * 800, masks_of(finds, 1)
        return outputs

    for name, encode, side in (
        ("MaskRcnnCOCOmAPMetric", matterport, 1024),
        ("MaskRcnnTorchmAPMetric", torchvision, 800),
    ):
        scenes = [scene(0.1, True) for _ in range(2)]
        labels = objects([label(truth[:4], side) for truth, _ in scenes])
        recorder.record("NumpyDataset", small(2, 2), labels, [encode(finds) for _, finds in scenes], [name])
