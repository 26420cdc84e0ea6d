"""Writes fixtures/recorded.npz: small .tflite files, with what LiteRT's reference kernels give for them.

Needs ai-edge-litert. A case has the arrays NAME/file, NAME/x0... and NAME/y0..., which stack consecutive runs.
NAME/slack, if there is one, is the number of codes by which a result may differ.
"""
import zlib
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers
from small_models import Model

RUNS = 3
FLOAT, SIGNED, ALL = ["float32"], ["float32", "int8", "int16"], ["float32", "int8", "uint8", "int16"]
SAME, VALID, RELU, RELU_N1_TO_1, RELU6, TANH = 0, 1, 1, 2, 3, 4
CASES = {}


def case(name, kinds, build, *arguments, slack=0, **options):
    for kind in kinds:
        CASES[f"{name}-{kind}"] = (lambda m, kind=kind: build(m, kind, *arguments, **options), slack)


def unary(m, kind, name, options=None, result=None, least=None, **fields):
    m.least_input = least
    grid = {"int8": (0.03, -128), "int16": (2e-4, 0)}.get(kind) if least is not None else None
    m.add(name, [m.input(kind, (6, 16), grid)], m.output(kind, result and result.get(kind), 3), options, **fields)


def binary(m, kind, name, options=None, reach=6, result=None, **fields):
    m.add(name, [m.input(kind, (2, 5, 8)), m.input(kind, (5, 1))], m.output(result or kind, reach=reach), options, **fields)


def mover(m, kind, name, shape, lists=(), options=None, outputs=1, before=(), copies=1, **fields):
    grid = m.grid(kind, 4)
    inputs = [*map(m.constant, before), *(m.input(kind, shape, grid) for _ in range(copies)), *map(m.constant, lists)]
    m.add(name, inputs, [m.output(kind, grid) for _ in range(outputs)], options, **fields)


def reduction(m, kind, name, axes, keep=False, reach=3):
    m.add(name, [m.input(kind, (2, 3, 5, 4)), m.constant(axes)], m.output(kind, reach=reach), "Reducer", keepDims=keep)


def layer(m, kind, name, options, x_shape, w_shape, axis=0, stored=None, sums=None, per_channel=True, pads=None,
          result_shape=None, **fields):
    stored = stored or ("int8" if kind == "int16" else kind)
    grid, channels = m.grid(kind, 4), w_shape[axis]
    scale = m.random.uniform(0.002, 0.004, channels if per_channel and kind != "uint8" else 1) * (16 if stored == "int4" else 1)
    x, w = m.input(kind, x_shape, grid), m.weights(stored, w_shape, scale, 120 * (kind == "uint8"), axis)
    if pads:
        x = m.add("PAD", [x, m.constant(pads)], m.tensor(kind, (), *grid))
    if stored == "float16":
        w = m.add("DEQUANTIZE", [w], m.tensor("float32", w_shape))
    sums = sums or {"float32": "float32", "int16": "int64"}.get(kind, "int32")
    bias = -1 if sums == "none" else m.weights(sums, [channels], scale * (grid[0] or 1), most=3000)
    inputs = [m.constant(result_shape), w, x, bias] if result_shape else [x, w, bias]
    m.add(name, inputs if bias >= 0 else inputs[:-1], m.output(kind, reach=7), options, **fields)


def ties(m, kind):
    """Every other sum lies half way between two codes."""
    operands = [m.input(kind, (32, 1), (1, 0)), m.constant([[1]], "int8", 1), -1]
    m.add("FULLY_CONNECTED", operands, m.output(kind, (2, 0)), "FullyConnected")


def shifted_sum(m, kind, name, options):
    m.add(name, [m.input(kind, [64], (2**-12, 0)), m.input(kind, [64], (2**-14, 0))], m.output(kind, (2**-12, 0)), options)


def conversion(m, kind, name, result, grid=None):
    m.add(name, [m.input(kind, [64])], m.output(result, grid))


def rescaling_concatenation(m, kind):
    m.add("CONCATENATION", [m.input(kind, (2, 32)), m.input(kind, (2, 9))], m.output(kind), "Concatenation", axis=-1)


def matrices(m, kind):
    m.add("BATCH_MATMUL", [m.input(kind, (2, 6, 5)), m.input(kind, (1, 7, 6))], m.output(kind, reach=30), "BatchMatMul",
          adjX=True, adjY=True)


def computed_weights(m, kind):
    operands = [m.input(kind, (3, 4)), m.input(kind, (5, 4)), m.weights(kind, [5])]
    m.add("FULLY_CONNECTED", operands, m.output(kind), "FullyConnected", fusedActivationFunction=RELU)


def filled_pad(m, kind):
    grid = m.grid(kind, 4)
    m.add("PADV2", [m.input(kind, (2, 3), grid), m.constant([[1, 0], [2, 1]]), m.constant([7], kind, *grid)],
          m.output(kind, grid))


def ranking(m, kind):
    grid = m.grid(kind, 4)
    x = m.input(kind, (3, 9), grid)
    m.add("TOPK_V2", [x, m.constant(4)], [m.output(kind, grid), m.output("int32")])
    m.add("ARG_MAX", [x, m.constant(-1)], m.output("int32"), "ArgMax", outputType=2)
    least = m.add("ARG_MIN", [x, m.constant([0])], m.output("int64"), "ArgMin", outputType=4)
    m.add("ONE_HOT", [least, m.constant(3), m.constant(2, "float32"), m.constant(-1, "float32")], m.output("float32"),
          "OneHot", axis=0)


def logic(m, kind):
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


def shapes(m, kind):
    x = m.input(kind, (2, 3, 4))
    extents = m.add("SHAPE", [x], m.output("int32"), "Shape", outType=2)
    last = m.add("STRIDED_SLICE", [extents, m.constant([2]), m.constant([3]), m.constant([1])], m.tensor("int32"),
                 "StridedSlice", shrinkAxisMask=1)
    wanted = m.add("PACK", [last, m.constant(-1)], m.tensor("int32", [2]), "Pack", valuesCount=2)
    m.add("RESHAPE", [x, wanted], m.output(kind))
    m.add("RANGE", [m.constant(0), last, m.constant(2)], m.output("int32"))
    m.add("FILL", [extents, m.constant(1.5, kind)], m.output(kind))
    m.add("BROADCAST_ARGS", [extents, m.constant([5, 1, 1, 1])], m.output("int32"))
    m.add("RANK", [x], m.output("int32"))
    m.add("ZEROS_LIKE", [x], m.output(kind))


def embedding(m, kind):
    rows = m.weights(kind, (5, 4), 0.1)
    position = m.add("ARG_MAX", [m.input("float32", (3, 5)), m.constant(1)], m.tensor("int32", [3]), "ArgMax", outputType=2)
    m.add("EMBEDDING_LOOKUP", [position, rows], m.output("float32"))


def svdf(m, kind):
    is_float = kind == "float32"
    operands = [m.input(kind, (2, 6)), m.weights(kind, (8, 6), 0.004), m.weights(kind if is_float else "int16", (8, 2), 3e-5, most=30000),
                m.weights(kind if is_float else "int32", [4], 1e-8, most=10**7),
                m.tensor(kind if is_float else "int16", (2, 16), 3e-4, isVariable=True)]
    m.add("SVDF", operands, m.output(kind), "SVDF", rank=2, fusedActivationFunction=RELU)


def lstm(m, kind, time_major, cell_scale=2**-12, clip=0, peepholes=False):
    is_float, hidden, units = kind == "float32", (1 / 130, 3), 6
    operands = [m.input(kind, (4, 2, 5) if time_major else (2, 4, 5))]
    operands += [m.weights(kind, (units, 5), m.random.uniform(0.004, 0.008)) for _ in range(4)]
    operands += [m.weights(kind, (units, units), m.random.uniform(0.01, 0.06)) for _ in range(4)]
    operands += [m.weights(kind, [units]) if peepholes else -1 for _ in range(3)]
    operands += [m.weights(kind if is_float else "int32", [units], 1e-4, most=5000) for _ in range(4)]
    operands += [-1, -1, m.tensor(kind, (2, units), *hidden, isVariable=True),
                 m.tensor(kind if is_float else "int16", (2, units), cell_scale, isVariable=True), -1, -1, -1, -1]
    inner = None if is_float else [*(m.tensor("float32", [0]) for _ in range(4)), m.tensor(kind, [0], *hidden)]
    m.add("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, m.output(kind, hidden), "UnidirectionalSequenceLSTM", inner,
          fusedActivationFunction=TANH, cellClip=clip, timeMajor=time_major)


def branch(m, kind):
    x = m.input(kind, [1])
    is_less = m.add("LESS", [x, m.constant([0], kind)], m.tensor("bool", [1]))
    m.add("IF", [is_less, m.input(kind, [4])], m.output(kind), "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    for name in ("NEG", "SQUARE"):
        m.begin()
        m.add(name, [m.input(kind, [4])], m.output(kind))


def loop(m, kind):
    m.add("WHILE", [m.constant([0]), m.input(kind, [4])], [m.output("int32"), m.output(kind)], "While",
          condSubgraphIndex=1, bodySubgraphIndex=2)
    m.begin()
    m.add("LESS", [m.input("int32", [1]), m.constant([3])], m.output("bool"))
    m.input(kind, [4])
    m.begin()
    m.add("ADD", [m.input("int32", [1]), m.constant([1])], m.output("int32"), "Add")
    m.add("MUL", [m.input(kind, [4]), m.weights(kind, [4])], m.output(kind), "Mul")


def running_sum(m, kind):
    grid = m.grid(kind, 8)

    def handle():
        return m.add("VAR_HANDLE", [], m.tensor("resource"), "VarHandle", container="", sharedName="total")

    m.add("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    total = handle()
    before = m.add("READ_VARIABLE", [total], m.tensor(kind, [8], *grid))
    after = m.add("ADD", [before, m.input(kind, [8])], m.tensor(kind, [8], *grid), "Add")
    m.add("ASSIGN_VARIABLE", [total, after], [])
    m.add("MUL", [before, after], m.output(kind, reach=30), "Mul")
    m.begin()
    m.add("ASSIGN_VARIABLE", [handle(), m.constant(np.arange(8), kind, *grid)], [])


def detection(m, kind, regular):
    """LiteRT leaves the places after the last detection as they were, so there are enough detections to fill all."""
    anchors = m.random.uniform(0.2, 0.8, (40, 4))
    operands = [m.input(kind, (1, 40, 4)), m.input(kind, (1, 40, 4)),
                m.constant(anchors * (255 if kind == "uint8" else 1), kind, 1 / 255)]
    options = {"max_detections": 8, "max_classes_per_detection": 1, "detections_per_class": 4, "num_classes": 3,
               "use_regular_nms": regular, "nms_score_threshold": 0.25, "nms_iou_threshold": 0.4,
               "y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0}
    m.add("TFLite_Detection_PostProcess", operands, [m.output("float32") for _ in range(4)],
          custom=list(flexbuffers.Dumps(options)))


def add_functions():
    shares = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}
    for name in ("CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE", "RELU_0_TO_1"):
        case(name, FLOAT, unary, name)
    for name, kinds in {"ABS": SIGNED, "ELU": SIGNED[:2], "EXP": SIGNED, "HARD_SWISH": ALL[:3], "RELU": ALL,
                        "RELU6": ALL, "RELU_N1_TO_1": ALL[:3]}.items():
        case(name, kinds, unary, name)
    for name, kinds in {"LOG": SIGNED, "RSQRT": SIGNED, "SQRT": FLOAT}.items():
        case(name, kinds, unary, name, least=1)
    case("LOGISTIC", ALL, unary, "LOGISTIC", result=shares)
    case("TANH", ALL, unary, "TANH", result={**shares, "int8": (1 / 128, 0), "uint8": (1 / 128, 128)})
    case("GELU", ALL, unary, "GELU", "Gelu")
    case("GELU-tanh", SIGNED, unary, "GELU", "Gelu", approximate=True)
    case("LEAKY_RELU", ALL, unary, "LEAKY_RELU", "LeakyRelu", alpha=0.2)
    case("SOFTMAX", ALL, unary, "SOFTMAX", "Softmax", shares, beta=1)
    case("SOFTMAX-beta", SIGNED, unary, "SOFTMAX", "Softmax", shares, beta=3.3)
    case("LOG_SOFTMAX", SIGNED[:2], unary, "LOG_SOFTMAX", result={"int8": (1 / 16, 127)}, slack=1)
    case("L2_NORMALIZATION", FLOAT, unary, "L2_NORMALIZATION", "L2Norm")
    case("LRN", FLOAT, mover, "LOCAL_RESPONSE_NORMALIZATION", (1, 2, 2, 7), (), "LocalResponseNormalization", radius=2,
         bias=1.5, alpha=0.1, beta=0.75)
    for result in ALL[1:]:
        case(f"QUANTIZE-{result}", ALL if result == "int8" else ["float32", "int8"], conversion, "QUANTIZE", result)
    case("QUANTIZE-int32", ["int16"], conversion, "QUANTIZE", "int32", (3e-6, 0))
    case("DEQUANTIZE", ALL[1:], conversion, "DEQUANTIZE", "float32")
    case("CAST", ALL, conversion, "CAST", "int32")


def add_arithmetic():
    for name, options in (("ADD", "Add"), ("SUB", "Sub"), ("MUL", "Mul")):
        case(name, [*ALL, "int32"], binary, name, options, fusedActivationFunction=RELU6 if name == "ADD" else 0)
    case("ADD-shifted", ["int16"], shifted_sum, "ADD", "Add")
    case("SUB-shifted", ["int16"], shifted_sum, "SUB", "Sub")
    case("DIV", FLOAT, binary, "DIV", "Div", fusedActivationFunction=RELU_N1_TO_1)
    case("SQUARED_DIFFERENCE", SIGNED[:2], binary, "SQUARED_DIFFERENCE", reach=40)
    case("PRELU", ALL[:3], binary, "PRELU", slack=1)
    for name in ("FLOOR_DIV", "FLOOR_MOD"):
        case(name, ["float32", "int32"], binary, name)
    for name in ("MAXIMUM", "MINIMUM"):
        case(name, ALL, mover, name, (4, 8), copies=2)
    for name in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS_EQUAL"):
        case(name, ["int32"], binary, name, result="bool")
    case("POW", FLOAT, lambda m, kind: m.add("POW", [m.input(kind, [8]), m.constant(3, kind)], m.output(kind)))
    case("ADD_N", FLOAT, mover, "ADD_N", (4, 3), copies=3)
    case("logic", FLOAT, logic)


def add_layers():
    conv = ("CONV_2D", "Conv2D", (1, 7, 6, 4))
    steps = {"strideH": 2, "strideW": 1}
    case("CONV_2D", ALL, layer, *conv, (5, 3, 2, 4), **steps, dilationWFactor=2, fusedActivationFunction=RELU6)
    case("CONV_2D-groups", SIGNED, layer, *conv, (6, 3, 3, 2), **steps, padding=VALID)
    case("CONV_2D-padded", ALL, layer, *conv, (5, 3, 3, 4), **steps, padding=VALID, pads=[[0, 0], [1, 2], [0, 1], [0, 0]])
    case("CONV_2D-int4", ["int8"], layer, *conv, (5, 3, 3, 4), **steps, stored="int4")
    case("CONV_2D-float16", FLOAT, layer, *conv, (5, 3, 3, 4), **steps, stored="float16")
    case("CONV_2D-short-sums", ["int16"], layer, *conv, (5, 3, 3, 4), **steps, sums="int32", quantizedBiasType=2)
    case("CONV_3D", FLOAT, layer, "CONV_3D", "Conv3D", (1, 3, 4, 5, 2), (2, 3, 2, 2, 3), 4, **steps, strideD=1)
    case("DEPTHWISE_CONV_2D", ALL, layer, "DEPTHWISE_CONV_2D", "DepthwiseConv2D", (2, 6, 5, 3), (1, 3, 2, 6), 3, **steps,
         depthMultiplier=2, fusedActivationFunction=RELU)
    transposed = ("TRANSPOSE_CONV", "TransposeConv", (1, 3, 4, 3), (2, 3, 4, 3))
    case("TRANSPOSE_CONV", ALL, layer, *transposed, strideH=2, strideW=2, result_shape=[1, 6, 7, 2])
    case("TRANSPOSE_CONV-valid", SIGNED, layer, *transposed, **steps, padding=VALID, result_shape=[1, 8, 7, 2], sums="none")
    dense = ("FULLY_CONNECTED", "FullyConnected", (2, 3, 10), (12, 10))
    case("FULLY_CONNECTED", ALL, layer, *dense, per_channel=False, fusedActivationFunction=RELU)
    case("FULLY_CONNECTED-channels", SIGNED, layer, *dense, keepNumDims=True)
    case("FULLY_CONNECTED-int4", ["int8", "int16"], layer, *dense, stored="int4")
    case("FULLY_CONNECTED-ties", ["int8"], ties)
    case("FULLY_CONNECTED-computed", FLOAT, computed_weights)
    case("BATCH_MATMUL", SIGNED, matrices)
    case("SVDF", SIGNED[:2], svdf)
    case("LSTM", SIGNED[:2], lstm, False, clip=0.9)
    case("LSTM-time-major", SIGNED[:2], lstm, True, cell_scale=2**-11)
    case("LSTM-peepholes", FLOAT, lstm, False, peepholes=True)


def add_pools():
    for name, kinds in {"AVERAGE_POOL_2D": ALL, "MAX_POOL_2D": ALL, "L2_POOL_2D": FLOAT}.items():
        case(name, kinds, mover, name, (1, 7, 6, 3), (), "Pool2D", strideH=2, strideW=1, filterHeight=3, filterWidth=2,
             fusedActivationFunction=RELU_N1_TO_1)
    for label, fields in {"": {}, "-corners": {"alignCorners": True}, "-centres": {"halfPixelCenters": True}}.items():
        case(f"RESIZE_BILINEAR{label}", SIGNED[:2], mover, "RESIZE_BILINEAR", (1, 3, 5, 2), [[7, 4]], "ResizeBilinear",
             slack=1, **fields)
        case(f"RESIZE_NEAREST{label}", SIGNED[:2], mover, "RESIZE_NEAREST_NEIGHBOR", (1, 3, 5, 2), [[7, 4]],
             "ResizeNearestNeighbor", **fields)
    case("RESIZE_NEAREST-whole", ["int8"], mover, "RESIZE_NEAREST_NEIGHBOR", (1, 3, 2, 2), [[6, 6]], "ResizeNearestNeighbor")
    case("MEAN", ALL, reduction, "MEAN", [1, 2], True)
    case("MEAN-apart", SIGNED, reduction, "MEAN", [-1, 1])
    case("SUM", SIGNED, reduction, "SUM", [2], reach=12)
    case("REDUCE_PROD", FLOAT, reduction, "REDUCE_PROD", [1])
    for name in ("REDUCE_MAX", "REDUCE_MIN"):
        case(name, SIGNED[:2], mover, name, (3, 4, 5), [[0, 2]], "Reducer")
    case("CUMSUM", FLOAT, mover, "CUMSUM", (3, 4), [1], "Cumsum", exclusive=True, reverse=True)
    case("ranking", SIGNED[:2], ranking)


def add_movement():
    def moves(name, *arguments, label="", **fields):
        case(name + label, SIGNED[:2], mover, name, *arguments, **fields)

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
    moves("STRIDED_SLICE", (3, 4, 5), [[0, 0, 1], [0, 0, 4], [1, 1, 1]], "StridedSlice", newAxisMask=1, ellipsisMask=2,
          label="-ellipsis")
    moves("REVERSE_V2", (3, 4), [[1]])
    moves("MIRROR_PAD", (3, 4), [[[2, 1], [0, 3]]], "MirrorPad", mode=0)
    moves("MIRROR_PAD", (3, 4), [[[3, 1], [0, 4]]], "MirrorPad", mode=1, label="-symmetric")
    moves("GATHER", (3, 4), [[[3, 0], [1, 1]]], "Gather", axis=1)
    moves("GATHER_ND", (3, 4, 2), [[[2, 0], [1, 3]]])
    case("PADV2", SIGNED[:2], filled_pad)
    case("CONCATENATION-scales", ["uint8"], rescaling_concatenation)
    case("EMBEDDING_LOOKUP", SIGNED[:2], embedding)
    case("shapes", FLOAT, shapes)


def add_control():
    case("IF", FLOAT, branch)
    case("WHILE", FLOAT, loop)
    case("variable", SIGNED[:2], running_sum)
    case("detection", ["float32", "uint8"], detection, False)
    case("detection-regular", ["float32", "uint8"], detection, True)


def refused_files():
    """Files that are not to be read, and so have no results."""
    models = {name: Model(np.random.default_rng(0)) for name in ("unknown", "unwritten", "endless", "short", "data-shape")}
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


def sample(model, end):
    kind, least = np.dtype(end["dtype"]), model.least_input
    if kind.kind == "f":
        reals = model.random.normal(size=end["shape"]) * 2
        return (np.abs(reals) if least else reals).astype(kind)
    if not end["quantization"][0]:
        return model.random.choice([-7, -3, -2, -1, 1, 2, 3, 7], end["shape"]).astype(kind)
    low = end["quantization"][1] + least if least else np.iinfo(kind).min
    return model.random.integers(low, np.iinfo(kind).max + 1, end["shape"]).astype(kind)


def recorded(name, build, slack):
    model = Model(np.random.default_rng(zlib.crc32(name.encode())))
    build(model)
    file = model.bytes()
    # The reference kernel of LRN leaves the last channel out of each window, unlike TensorFlow and LiteRT's usual one.
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if name.startswith("LRN") else OpResolverType.BUILTIN_REF
    judge = Interpreter(model_content=file, experimental_op_resolver_type=kernels)
    judge.allocate_tensors()
    runs = []
    for _ in range(RUNS):
        inputs = [sample(model, end) for end in judge.get_input_details()]
        for end, given in zip(judge.get_input_details(), inputs):
            judge.set_tensor(end["index"], given)
        judge.invoke()
        runs.append({f"x{i}": given for i, given in enumerate(inputs)}
                    | {f"y{i}": judge.get_tensor(end["index"]) for i, end in enumerate(judge.get_output_details())})
    arrays = {key: np.stack([run[key] for run in runs]) for key in runs[0]} | {"file": np.frombuffer(file, np.uint8)}
    if slack:
        arrays["slack"] = np.array(slack)
    return {f"{name}/{key}": array for key, array in arrays.items()}


def main():
    for add in (add_functions, add_arithmetic, add_layers, add_pools, add_movement, add_control):
        add()
    arrays = {}
    for name, (build, slack) in CASES.items():
        arrays |= recorded(name, build, slack)
    np.savez_compressed(Path(__file__).parent / "fixtures" / "recorded.npz", **arrays)
    np.savez_compressed(Path(__file__).parent / "fixtures" / "refused.npz", **refused_files())


if __name__ == "__main__":
    main()
