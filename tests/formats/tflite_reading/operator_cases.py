"""The cases, by name: what builds each, and by how many codes its results may differ."""

from collections.abc import Callable
from typing import Any

import builders
from builders import RELU, RELU6, RELU_N1_TO_1, VALID

FLOAT, SIGNED, ALL = ["float32"], ["float32", "int8", "int16"], ["float32", "int8", "uint8", "int16"]
CASES: dict[str, tuple[Callable[..., Any], int]] = {}


def case(
    name: str, kinds: list[str], build: Callable[..., Any], *arguments: Any, slack: int = 0, **options: Any
) -> None:
    for kind in kinds:
        CASES[f"{name}-{kind}"] = (lambda m, kind=kind: build(m, kind, *arguments, **options), slack)


def add_functions() -> None:
    shares = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}
    for name in ("CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE"):
        case(name, FLOAT, builders.unary, name)
    for name, kinds in {
        "ABS": SIGNED,
        "ELU": SIGNED[:2],
        "EXP": SIGNED,
        "HARD_SWISH": ALL[:3],
        "RELU": ALL,
        "RELU6": ALL,
        "RELU_0_TO_1": ALL[:3],
        "RELU_N1_TO_1": ALL[:3],
    }.items():
        case(name, kinds, builders.unary, name)
    for name, kinds in {"LOG": SIGNED, "RSQRT": SIGNED, "SQRT": FLOAT}.items():
        case(name, kinds, builders.unary, name, least=1)
    case("LOGISTIC", ALL, builders.unary, "LOGISTIC", result=shares)
    case("TANH", ALL, builders.unary, "TANH", result={**shares, "int8": (1 / 128, 0), "uint8": (1 / 128, 128)})
    case("GELU", ALL, builders.unary, "GELU", "Gelu")
    case("GELU-tanh", SIGNED, builders.unary, "GELU", "Gelu", approximate=True)
    case("LEAKY_RELU", ALL, builders.unary, "LEAKY_RELU", "LeakyRelu", alpha=0.2)
    case("SOFTMAX", ALL, builders.unary, "SOFTMAX", "Softmax", shares, beta=1)
    case("SOFTMAX-beta", SIGNED, builders.unary, "SOFTMAX", "Softmax", shares, beta=3.3)
    case("LOG_SOFTMAX", SIGNED[:2], builders.unary, "LOG_SOFTMAX", result={"int8": (1 / 16, 127)}, slack=1)
    case("L2_NORMALIZATION", FLOAT, builders.unary, "L2_NORMALIZATION", "L2Norm")
    case(
        "LRN",
        FLOAT,
        builders.mover,
        "LOCAL_RESPONSE_NORMALIZATION",
        (1, 2, 2, 7),
        (),
        "LocalResponseNormalization",
        radius=2,
        bias=1.5,
        alpha=0.1,
        beta=0.75,
    )
    for result in ALL[1:]:
        case(
            f"QUANTIZE-{result}",
            ALL if result == "int8" else ["float32", "int8"],
            builders.conversion,
            "QUANTIZE",
            result,
        )
    case("QUANTIZE-int32", ["int16"], builders.conversion, "QUANTIZE", "int32", (3e-6, 0))
    case("DEQUANTIZE", ALL[1:], builders.conversion, "DEQUANTIZE", "float32")
    case("float-ends", ["int8"], builders.float_ends)
    case("CAST", ALL, builders.conversion, "CAST", "int32")


def add_arithmetic() -> None:
    for name, options in (("ADD", "Add"), ("SUB", "Sub"), ("MUL", "Mul")):
        case(
            name, [*ALL, "int32"], builders.binary, name, options, fusedActivationFunction=RELU6 if name == "ADD" else 0
        )
    case("ADD-shifted", ["int16"], builders.shifted_sum, "ADD", "Add")
    case("SUB-shifted", ["int16"], builders.shifted_sum, "SUB", "Sub")
    case("DIV", FLOAT, builders.binary, "DIV", "Div", fusedActivationFunction=RELU_N1_TO_1)
    case("SQUARED_DIFFERENCE", SIGNED[:2], builders.binary, "SQUARED_DIFFERENCE", reach=40)
    case("PRELU", ALL[:3], builders.binary, "PRELU")
    for name in ("FLOOR_DIV", "FLOOR_MOD"):
        case(name, ["float32", "int32"], builders.quotient, name)
    for name in ("MAXIMUM", "MINIMUM"):
        case(name, ALL, builders.mover, name, (4, 8), copies=2)
    for name in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS_EQUAL"):
        case(name, ["int32"], builders.binary, name, result="bool")
    case("POW", FLOAT, lambda m, kind: m.add("POW", [m.input(kind, [8]), m.constant(3, kind)], m.output(kind)))
    case("ADD_N", FLOAT, builders.mover, "ADD_N", (4, 3), copies=3)
    case("logic", FLOAT, builders.logic)


def add_layers() -> None:
    conv = ("CONV_2D", "Conv2D", (1, 7, 6, 4))
    steps = {"strideH": 2, "strideW": 1}
    case("CONV_2D", ALL, builders.layer, *conv, (5, 3, 2, 4), **steps, dilationWFactor=2, fusedActivationFunction=RELU6)
    case("CONV_2D-groups", SIGNED, builders.layer, *conv, (6, 3, 3, 2), **steps, padding=VALID)
    case(
        "CONV_2D-padded",
        ALL,
        builders.layer,
        *conv,
        (5, 3, 3, 4),
        **steps,
        padding=VALID,
        pads=[[0, 0], [1, 2], [0, 1], [0, 0]],
    )
    case("CONV_2D-int4", ["int8"], builders.layer, *conv, (5, 3, 3, 4), **steps, stored="int4")
    case("CONV_2D-float16", FLOAT, builders.layer, *conv, (5, 3, 3, 4), **steps, stored="float16")
    case(
        "CONV_2D-short-sums", ["int16"], builders.layer, *conv, (5, 3, 3, 4), **steps, sums="int32", quantizedBiasType=2
    )
    case("CONV_3D", FLOAT, builders.layer, "CONV_3D", "Conv3D", (1, 3, 4, 5, 2), (2, 3, 2, 2, 3), 4, **steps, strideD=1)
    case(
        "DEPTHWISE_CONV_2D",
        ALL,
        builders.layer,
        "DEPTHWISE_CONV_2D",
        "DepthwiseConv2D",
        (2, 6, 5, 3),
        (1, 3, 2, 6),
        3,
        **steps,
        depthMultiplier=2,
        fusedActivationFunction=RELU,
    )
    transposed = ("TRANSPOSE_CONV", "TransposeConv", (1, 3, 4, 3), (2, 3, 4, 3))
    case("TRANSPOSE_CONV", ALL, builders.layer, *transposed, strideH=2, strideW=2, result_shape=[1, 6, 7, 2])
    case(
        "TRANSPOSE_CONV-valid",
        SIGNED,
        builders.layer,
        *transposed,
        **steps,
        padding=VALID,
        result_shape=[1, 8, 7, 2],
        sums="none",
    )
    dense = ("FULLY_CONNECTED", "FullyConnected", (2, 3, 10), (12, 10))
    case("FULLY_CONNECTED", ALL, builders.layer, *dense, per_channel=False, fusedActivationFunction=RELU)
    case("FULLY_CONNECTED-channels", SIGNED, builders.layer, *dense, keepNumDims=True)
    case("FULLY_CONNECTED-int4", ["int8", "int16"], builders.layer, *dense, stored="int4")
    case("FULLY_CONNECTED-ties", ["int8"], builders.ties)
    case("FULLY_CONNECTED-computed", FLOAT, builders.computed_weights)
    case("BATCH_MATMUL", SIGNED, builders.matrices)
    case("SVDF", SIGNED[:2], builders.svdf)
    case("LSTM", SIGNED[:2], builders.lstm, False, clip=0.9)
    case("LSTM-time-major", SIGNED[:2], builders.lstm, True, cell_scale=2**-11)
    case("LSTM-peepholes", FLOAT, builders.lstm, False, peepholes=True)


def add_pools() -> None:
    for name, kinds in {"AVERAGE_POOL_2D": ALL, "MAX_POOL_2D": ALL, "L2_POOL_2D": FLOAT}.items():
        case(
            name,
            kinds,
            builders.mover,
            name,
            (1, 7, 6, 3),
            (),
            "Pool2D",
            strideH=2,
            strideW=1,
            filterHeight=3,
            filterWidth=2,
            fusedActivationFunction=RELU_N1_TO_1,
        )
    for label, fields in {"": {}, "-corners": {"alignCorners": True}, "-centres": {"halfPixelCenters": True}}.items():
        case(
            f"RESIZE_BILINEAR{label}",
            SIGNED[:2],
            builders.mover,
            "RESIZE_BILINEAR",
            (1, 3, 5, 2),
            [[7, 4]],
            "ResizeBilinear",
            slack=1,
            **fields,
        )
        case(
            f"RESIZE_NEAREST{label}",
            SIGNED[:2],
            builders.mover,
            "RESIZE_NEAREST_NEIGHBOR",
            (1, 3, 5, 2),
            [[7, 4]],
            "ResizeNearestNeighbor",
            **fields,
        )
    case(
        "RESIZE_NEAREST-whole",
        ["int8"],
        builders.mover,
        "RESIZE_NEAREST_NEIGHBOR",
        (1, 3, 2, 2),
        [[6, 6]],
        "ResizeNearestNeighbor",
    )
    case("MEAN", ALL, builders.reduction, "MEAN", [1, 2], True)
    case("MEAN-apart", SIGNED, builders.reduction, "MEAN", [-1, 1])
    case("SUM", SIGNED, builders.reduction, "SUM", [2], reach=12)
    case("REDUCE_PROD", FLOAT, builders.reduction, "REDUCE_PROD", [1])
    for name in ("REDUCE_MAX", "REDUCE_MIN"):
        case(name, SIGNED[:2], builders.mover, name, (3, 4, 5), [[0, 2]], "Reducer")
    case("CUMSUM", FLOAT, builders.mover, "CUMSUM", (3, 4), [1], "Cumsum", exclusive=True, reverse=True)
    case("ranking", SIGNED[:2], builders.ranking)


def add_movement() -> None:
    def moves(name: str, *arguments: Any, label: str = "", **fields: Any) -> None:
        case(name + label, SIGNED[:2], builders.mover, name, *arguments, **fields)

    moves("RESHAPE", (2, 6), (), "Reshape", newShape=[3, -1])
    moves("SQUEEZE", (1, 3, 1), (), "Squeeze", squeezeDims=[-1])
    moves("EXPAND_DIMS", (2, 3), [-1])
    moves("TRANSPOSE", (2, 3, 4), [[2, 0, 1]])
    moves("TILE", (2, 3), [[2, 2]])
    moves("BROADCAST_TO", (2, 1), [[3, 2, 4]])
    moves("DEPTH_TO_SPACE", (1, 2, 3, 8), (), "DepthToSpace", blockSize=2)
    moves("SPACE_TO_DEPTH", (1, 4, 6, 2), (), "SpaceToDepth", blockSize=2)
    moves("SPACE_TO_BATCH_ND", (2, 3, 4, 2), [[2, 3], [[1, 0], [0, 2]]])
    moves("SPACE_TO_BATCH_ND", (1, 5, 2), [[2], [[1, 0]]], label="-line")
    moves("BATCH_TO_SPACE_ND", (12, 2, 2, 2), [[2, 3], [[1, 0], [0, 2]]])
    moves("CONCATENATION", (2, 3), (), "Concatenation", copies=3, axis=1)
    moves("PACK", (2, 3), (), "Pack", copies=2, valuesCount=2, axis=-1)
    moves("UNPACK", (2, 3), (), "Unpack", 3, num=3, axis=1)
    moves("SPLIT", (2, 6), (), "Split", 3, [1], numSplits=3)
    moves("SPLIT_V", (2, 6), [[1, -1, 2], 1], "SplitV", 3, numSplits=3)
    moves("SLICE", (3, 4, 5), [[1, 0, 2], [2, -1, 1]])
    moves("STRIDED_SLICE", (3, 4, 5), [[-1, 0, 4], [0, 3, 0], [1, 2, -2]], "StridedSlice", shrinkAxisMask=1, endMask=4)
    moves(
        "STRIDED_SLICE",
        (3, 4, 5),
        [[0, 0, 1], [0, 0, 4], [1, 1, 1]],
        "StridedSlice",
        newAxisMask=1,
        ellipsisMask=2,
        label="-ellipsis",
    )
    moves("REVERSE_V2", (3, 4), [[1]])
    moves("MIRROR_PAD", (3, 4), [[[2, 1], [0, 3]]], "MirrorPad", mode=0)
    moves("MIRROR_PAD", (3, 4), [[[3, 1], [0, 4]]], "MirrorPad", mode=1, label="-symmetric")
    moves("GATHER", (3, 4), [[[3, 0], [1, 1]]], "Gather", axis=1)
    moves("GATHER_ND", (3, 4, 2), [[[2, 0], [1, 3]]])
    case("PADV2", SIGNED[:2], builders.filled_pad)
    case("CONCATENATION-scales", ["uint8"], builders.rescaling_concatenation)
    case("EMBEDDING_LOOKUP", SIGNED[:2], builders.embedding)
    case("shapes", FLOAT, builders.shapes)


def add_control() -> None:
    case("IF", FLOAT, builders.branch)
    case("WHILE", FLOAT, builders.loop)
    case("delay", FLOAT, builders.delay)
    case("variable", SIGNED[:2], builders.running_sum)
    case("detection", ["float32", "uint8"], builders.detection, False)
    case("detection-regular", ["float32", "uint8"], builders.detection, True)


for add in (add_functions, add_arithmetic, add_layers, add_pools, add_movement, add_control):
    add()
