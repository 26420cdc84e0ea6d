"""The models of the cases. Each function fills a Model whose activations have the type `kind`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flatbuffers import flexbuffers
from small_models import Grid, Model

VALID, RELU, RELU_N1_TO_1, RELU6, TANH = 1, 1, 2, 3, 4


def unary(
    m: Model,
    kind: str,
    name: str,
    options: str | None = None,
    result: Any = None,
    least: int | None = None,
    **fields: Any,
) -> None:
    m.least_input = least
    grid = {"int8": (0.03, -128), "int16": (2e-4, 0)}.get(kind) if least is not None else None
    m.add(name, [m.input(kind, (6, 16), grid)], m.output(kind, result and result.get(kind), 3), options, **fields)


def binary(
    m: Model, kind: str, name: str, options: str | None = None, reach: float = 6, result: Any = None, **fields: Any
) -> None:
    m.add(
        name,
        [m.input(kind, (2, 5, 8)), m.input(kind, (5, 1))],
        m.output(result or kind, reach=reach),
        options,
        **fields,
    )


def quotient(m: Model, kind: str, name: str) -> None:
    m.add(name, [m.input(kind, (8, 4)), m.constant([-3, -2, 2, 5], kind)], m.output(kind))


def mover(
    m: Model,
    kind: str,
    name: str,
    shape: Sequence[int],
    lists: Sequence[Any] = (),
    options: str | None = None,
    outputs: int = 1,
    before: Sequence[Any] = (),
    copies: int = 1,
    **fields: Any,
) -> None:
    grid = m.grid(kind, 4)
    inputs = [*map(m.constant, before), *(m.input(kind, shape, grid) for _ in range(copies)), *map(m.constant, lists)]
    m.add(name, inputs, [m.output(kind, grid) for _ in range(outputs)], options, **fields)


def reduction(m: Model, kind: str, name: str, axes: list[int], keep: bool = False, reach: float = 3) -> None:
    m.add(name, [m.input(kind, (2, 3, 5, 4)), m.constant(axes)], m.output(kind, reach=reach), "Reducer", keepDims=keep)


def layer(
    m: Model,
    kind: str,
    name: str,
    options: str | None,
    x_shape: Sequence[int],
    w_shape: Sequence[int],
    axis: int = 0,
    stored: str | None = None,
    sums: str | None = None,
    per_channel: bool = True,
    pads: list[list[int]] | None = None,
    result_shape: list[int] | None = None,
    **fields: Any,
) -> None:
    stored = stored or ("int8" if kind == "int16" else kind)
    grid, channels = m.grid(kind, 4), w_shape[axis]
    scale = m.random.uniform(0.002, 0.004, channels if per_channel and kind != "uint8" else 1) * (
        16 if stored == "int4" else 1
    )
    x, w = m.input(kind, x_shape, grid), m.weights(stored, w_shape, scale, 120 * (kind == "uint8"), axis)
    if pads:
        x = m.add("PAD", [x, m.constant(pads)], m.tensor(kind, (), *grid))
    if stored == "float16":
        w = m.add("DEQUANTIZE", [w], m.tensor("float32", w_shape))
    sums = sums or {"float32": "float32", "int16": "int64"}.get(kind, "int32")
    bias = -1 if sums == "none" else m.weights(sums, [channels], scale * (grid[0] or 1), most=3000)
    inputs = [m.constant(result_shape), w, x, bias] if result_shape else [x, w, bias]
    m.add(name, inputs if bias >= 0 else inputs[:-1], m.output(kind, reach=7), options, **fields)


def ties(m: Model, kind: str) -> None:
    """Every other sum lies half way between two codes."""
    operands = [m.input(kind, (32, 1), (1, 0)), m.constant([[1]], "int8", 1), -1]
    m.add("FULLY_CONNECTED", operands, m.output(kind, (2, 0)), "FullyConnected")


def shifted_sum(m: Model, kind: str, name: str, options: str | None) -> None:
    m.add(
        name, [m.input(kind, [64], (2**-12, 0)), m.input(kind, [64], (2**-14, 0))], m.output(kind, (2**-12, 0)), options
    )


def conversion(m: Model, kind: str, name: str, result: Any, grid: Grid | None = None) -> None:
    m.add(name, [m.input(kind, [64])], m.output(result, grid))


def rescaling_concatenation(m: Model, kind: str) -> None:
    m.add("CONCATENATION", [m.input(kind, (2, 32)), m.input(kind, (2, 9))], m.output(kind), "Concatenation", axis=-1)


def matrices(m: Model, kind: str) -> None:
    m.add(
        "BATCH_MATMUL",
        [m.input(kind, (2, 6, 5)), m.input(kind, (1, 7, 6))],
        m.output(kind, reach=30),
        "BatchMatMul",
        adjX=True,
        adjY=True,
    )


def computed_weights(m: Model, kind: str) -> None:
    operands = [m.input(kind, (3, 4)), m.input(kind, (5, 4)), m.weights(kind, [5])]
    m.add("FULLY_CONNECTED", operands, m.output(kind), "FullyConnected", fusedActivationFunction=RELU)


def filled_pad(m: Model, kind: str) -> None:
    grid = m.grid(kind, 4)
    m.add(
        "PADV2",
        [m.input(kind, (2, 3), grid), m.constant([[1, 0], [2, 1]]), m.constant([7], kind, *grid)],
        m.output(kind, grid),
    )


def ranking(m: Model, kind: str) -> None:
    grid = m.grid(kind, 4)
    x = m.input(kind, (3, 9), grid)
    m.add("TOPK_V2", [x, m.constant(4)], [m.output(kind, grid), m.output("int32")])
    m.add("ARG_MAX", [x, m.constant(-1)], m.output("int32"), "ArgMax", outputType=2)
    least = m.add("ARG_MIN", [x, m.constant([0])], m.output("int64"), "ArgMin", outputType=4)
    m.add(
        "ONE_HOT",
        [least, m.constant(3), m.constant(2, "float32"), m.constant(-1, "float32")],
        m.output("float32"),
        "OneHot",
        axis=0,
    )


def logic(m: Model, kind: str) -> None:
    a, b = m.input(kind, (4, 3)), m.input(kind, (4, 3))
    less = m.add("LESS", [a, b], m.output("bool"))
    negative = m.add("LESS", [a, m.constant(0, kind)], m.tensor("bool"))
    m.add("LOGICAL_AND", [less, m.add("LOGICAL_NOT", [negative], m.tensor("bool"))], m.output("bool"))
    either = m.add("LOGICAL_OR", [less, negative], m.output("bool"))
    rows = m.add("REDUCE_ALL", [either, m.constant([1])], m.output("bool"), "Reducer")
    m.add("REDUCE_ANY", [less, m.constant([0])], m.output("bool"), "Reducer")
    m.add("SELECT", [rows, a, b], m.output(kind))
    m.add("SELECT_V2", [less, a, m.constant([1, 2, 3], kind)], m.output(kind))
    m.add("CAST", [less], m.output(kind))


def shapes(m: Model, kind: str) -> None:
    x = m.input(kind, (2, 3, 4))
    extents = m.add("SHAPE", [x], m.output("int32"), "Shape", outType=2)
    last = m.add(
        "STRIDED_SLICE",
        [extents, m.constant([2]), m.constant([3]), m.constant([1])],
        m.tensor("int32"),
        "StridedSlice",
        shrinkAxisMask=1,
    )
    wanted = m.add("PACK", [last, m.constant(-1)], m.tensor("int32", [2]), "Pack", valuesCount=2)
    m.add("RESHAPE", [x, wanted], m.output(kind))
    m.add("RANGE", [m.constant(0), last, m.constant(2)], m.output("int32"))
    m.add("FILL", [extents, m.constant(1.5, kind)], m.output(kind))
    m.add("BROADCAST_ARGS", [extents, m.constant([5, 1, 1, 1])], m.output("int32"))
    m.add("RANK", [x], m.output("int32"))
    m.add("ZEROS_LIKE", [x], m.output(kind))


def embedding(m: Model, kind: str) -> None:
    rows = m.weights(kind, (5, 4), 0.1)
    position = m.add(
        "ARG_MAX", [m.input("float32", (3, 5)), m.constant(1)], m.tensor("int32", [3]), "ArgMax", outputType=2
    )
    m.add("EMBEDDING_LOOKUP", [position, rows], m.output("float32"))


def svdf(m: Model, kind: str) -> None:
    is_float = kind == "float32"
    operands = [
        m.input(kind, (2, 6)),
        m.weights(kind, (8, 6), 0.004),
        m.weights(kind if is_float else "int16", (8, 2), 3e-5, most=30000),
        m.weights(kind if is_float else "int32", [4], 1e-8, most=10**7),
        m.tensor(kind if is_float else "int16", (2, 16), 3e-4, isVariable=True),
    ]
    m.add("SVDF", operands, m.output(kind), "SVDF", rank=2, fusedActivationFunction=RELU)


def lstm(
    m: Model, kind: str, time_major: bool, cell_scale: float = 2**-12, clip: float = 0, peepholes: bool = False
) -> None:
    is_float, hidden, units = kind == "float32", (1 / 130, 3), 6
    operands = [m.input(kind, (4, 2, 5) if time_major else (2, 4, 5))]
    operands += [m.weights(kind, (units, 5), m.random.uniform(0.004, 0.008)) for _ in range(4)]
    operands += [m.weights(kind, (units, units), m.random.uniform(0.01, 0.06)) for _ in range(4)]
    operands += [m.weights(kind, [units]) if peepholes else -1 for _ in range(3)]
    operands += [m.weights(kind if is_float else "int32", [units], 1e-4, most=5000) for _ in range(4)]
    operands += [
        -1,
        -1,
        m.tensor(kind, (2, units), *hidden, isVariable=True),
        m.tensor(kind if is_float else "int16", (2, units), cell_scale, isVariable=True),
        -1,
        -1,
        -1,
        -1,
    ]
    inner = None if is_float else [*(m.tensor("float32", [0]) for _ in range(4)), m.tensor(kind, [0], *hidden)]
    m.add(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        m.output(kind, hidden),
        "UnidirectionalSequenceLSTM",
        inner,
        fusedActivationFunction=TANH,
        cellClip=clip,
        timeMajor=time_major,
    )


def branch(m: Model, kind: str) -> None:
    x = m.input(kind, [1])
    is_less = m.add("LESS", [x, m.constant([0], kind)], m.tensor("bool", [1]))
    m.add("IF", [is_less, m.input(kind, [4])], m.output(kind), "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    for name in ("NEG", "SQUARE"):
        m.begin()
        m.add(name, [m.input(kind, [4])], m.output(kind))


def loop(m: Model, kind: str) -> None:
    m.add(
        "WHILE",
        [m.constant([0]), m.input(kind, [4])],
        [m.output("int32"), m.output(kind)],
        "While",
        condSubgraphIndex=1,
        bodySubgraphIndex=2,
    )
    m.begin()
    m.add("LESS", [m.input("int32", [1]), m.constant([3])], m.output("bool"))
    m.input(kind, [4])
    m.begin()
    m.add("ADD", [m.input("int32", [1]), m.constant([1])], m.output("int32"), "Add")
    m.add("MUL", [m.input(kind, [4]), m.weights(kind, [4])], m.output(kind), "Mul")


def running_sum(m: Model, kind: str) -> None:
    grid = m.grid(kind, 8)

    def handle() -> int:
        return m.add("VAR_HANDLE", [], m.tensor("resource"), "VarHandle", container="", sharedName="total")

    m.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    total = handle()
    before = m.add("READ_VARIABLE", [total], m.tensor(kind, [8], *grid))
    after = m.add("ADD", [before, m.input(kind, [8])], m.tensor(kind, [8], *grid), "Add")
    m.add("ASSIGN_VARIABLE", [total, after], [])
    m.add("MUL", [before, after], m.output(kind, reach=30), "Mul")
    m.begin()
    m.add("ASSIGN_VARIABLE", [handle(), m.constant(np.arange(8), kind, *grid)], [])


def delay(m: Model, kind: str) -> None:
    """Gives the input of the run before."""

    def handle() -> int:
        return m.add("VAR_HANDLE", [], m.tensor("resource"), "VarHandle", container="a", sharedName="b")

    m.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    m.add("READ_VARIABLE", [handle()], m.output(kind))
    m.add("ASSIGN_VARIABLE", [handle(), m.input(kind, [3])], [])
    m.begin()
    m.add("ASSIGN_VARIABLE", [handle(), m.weights(kind, [3])], [])


def float_ends(m: Model, kind: str) -> None:
    codes = m.add("QUANTIZE", [m.input("float32", [32])], m.tensor(kind, (), *m.grid(kind, 4)))
    rectified = m.add("RELU", [codes], m.tensor(kind, (), *m.grid(kind, 3)))
    m.add("DEQUANTIZE", [rectified], m.output("float32"))


def detection(m: Model, kind: str, regular: bool) -> None:
    """LiteRT leaves the places after the last detection as they were, so there are enough detections to fill all."""
    anchors = m.random.uniform(0.2, 0.8, (40, 4))
    operands = [
        m.input(kind, (1, 40, 4)),
        m.input(kind, (1, 40, 4)),
        m.constant(anchors * (255 if kind == "uint8" else 1), kind, 1 / 255),
    ]
    options = {
        "max_detections": 8,
        "max_classes_per_detection": 1,
        "detections_per_class": 4,
        "num_classes": 3,
        "use_regular_nms": regular,
        "nms_score_threshold": 0.25,
        "nms_iou_threshold": 0.4,
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 6.0,
    }
    m.add(
        "TFLite_Detection_PostProcess",
        operands,
        [m.output("float32") for _ in range(4)],
        custom=list(flexbuffers.Dumps(options)),
    )


def refused_files() -> dict[str, np.ndarray]:
    """Files that are not to be read, and so have no results."""
    models = {
        name: Model(np.random.default_rng(0)) for name in ("unknown", "unwritten", "endless", "short", "data-shape")
    }
    m = models["unknown"]
    spectrum = m.add("RFFT2D", [m.input("float32", [4])], m.tensor("complex64"))
    m.add("Mine", [spectrum], m.output("float32"))
    m = models["unwritten"]
    m.add("ADD", [m.input("float32", [4]), m.tensor("float32", [4])], m.output("float32"))
    m = models["endless"]
    flag = m.input("bool", [1])
    m.add("IF", [flag, flag], m.output("bool"), "If", thenSubgraphIndex=0, elseSubgraphIndex=0)
    m = models["short"]
    m.add("ADD", [m.input("float32", [4]), m.constant([1, 2], "float32")], m.output("float32"))
    m.graph.tensors[1].shape = [1 << 30]
    m = models["data-shape"]
    m.add("RESHAPE", [m.input("float32", [4]), m.input("int32", [2])], m.output("float32"))
    return {name: np.frombuffer(model.bytes(), np.uint8) for name, model in models.items()}
