"""Small ONNX models, one for each way in which the .tflite writer spells an operator."""

import re

import numpy as np
import onnx
from onnx import numpy_helper, parser

IMAGE = "1, 3, 8, 10"
ROWS = "1, 5, 6"
CONV = "c = Conv <pads = [1, 1, 1, 1]> (x, w_4_3_3_3, w_4) "
RESIZE = CONV + "s = Constant <value = float[4] {{1, 1, {0}, {0}}}> () y = Resize <{1}> (c, , s)"
LINEAR = 'mode = "linear", coordinate_transformation_mode = '


def ints(name: str, *numbers: int) -> str:
    return f"{name} = Constant <value_ints = {list(numbers)}> () "


# The shape of x, and the nodes that lead to y. A name such as w_4_3 stands for seeded weights of that shape.
CASES = {
    "conv_same": (IMAGE, CONV + "y = Relu (c)"),
    "conv_odd_padding": (IMAGE, "y = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w_4_3_3_3)"),
    "conv_dilated": (IMAGE, "y = Conv <pads = [3, 3, 3, 3], dilations = [3, 3]> (x, w_4_3_3_3)"),
    "conv_stride_4": (IMAGE, "y = Conv <strides = [4, 4]> (x, w_4_3_3_3)"),
    "conv_groups": (IMAGE, CONV + "y = Conv <group = 2> (c, w_6_2_3_3)"),
    "conv_1d": (ROWS, "y = Conv <pads = [2, 0]> (x, w_4_5_3, w_4)"),
    "conv_clipped": (IMAGE, CONV + "a = Constant <value_float = 0.1> () y = Clip (c, a)"),
    "depthwise": (IMAGE, "y = Conv <group = 3, pads = [0, 0, 1, 1], strides = [2, 2]> (x, w_6_1_3_3, w_6)"),
    "depthwise_stride_4": (IMAGE, "y = Conv <group = 3, strides = [4, 4]> (x, w_3_1_3_3)"),
    "transposed": (IMAGE, "y = ConvTranspose <strides = [2, 2]> (x, w_3_4_2_2, w_4)"),
    "transposed_cropped": (IMAGE, "y = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w_3_4_3_3)"),
    "transposed_stride_3": (IMAGE, "y = ConvTranspose <strides = [3, 3]> (x, w_3_4_3_3)"),
    "classifier": (IMAGE, CONV + "f = Flatten (c) g = Gemm <transB = 1> (f, w_7_320, w_7) y = Softmax (g)"),
    "linear_to_one": (ROWS, "y = MatMul (x, w_6_1)"),
    "attention": (
        ROWS,
        "q = MatMul (x, w_6_4) k = Transpose <perm = [0, 2, 1]> (q) s = MatMul (q, k) "
        "a = Constant <value_float = 0.5> () t = Mul (s, a) p = Softmax (t) y = MatMul (p, x)",
    ),
    "softmax_of_columns": (ROWS, "y = Softmax <axis = 1> (x)"),
    "max_pool": (IMAGE, "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)"),
    "max_pool_ceiling": (IMAGE, "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)"),
    "average_pool": (IMAGE, "y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)"),
    "average_pool_counted": (
        IMAGE,
        "y = AveragePool <kernel_shape = [2, 2], pads = [1, 1, 0, 0], count_include_pad = 1> (x)",
    ),
    "average_pool_wide": (IMAGE, "y = AveragePool <kernel_shape = [9, 9], pads = [4, 4, 4, 4]> (x)"),
    "global_pools": (IMAGE, "a = GlobalAveragePool (x) b = GlobalMaxPool (x) y = Sub (a, b)"),
    "mean": (ROWS, ints("a", 1) + "y = ReduceMean (x, a)"),
    "sum": (ROWS, ints("a", -1) + "y = ReduceSum <keepdims = 0> (x, a)"),
    "largest": (ROWS, ints("a", 1) + "y = ReduceMax (x, a)"),
    "arg_max": (ROWS, "y = ArgMax <axis = 2> (x)"),
    "arg_max_of_columns": (ROWS, "y = ArgMax <axis = 1, keepdims = 0> (x)"),
    "maximum": (ROWS, "a = MatMul (x, w_6_6) y = Max (x, a)"),
    "prelu": (IMAGE, CONV + "y = PRelu (c, w_4_1_1)"),
    "squeeze_and_excite": (IMAGE, CONV + "p = GlobalAveragePool (c) h = HardSigmoid <alpha = 9.0> (p) y = Mul (c, h)"),
    "swish": (IMAGE, CONV + "s = Sigmoid (c) y = Mul (c, s)"),
    "faint_relu": (ROWS, "a = Constant <value_float = 0.001> () b = Mul (x, a) c = Relu (b) y = MatMul (c, w_6_2)"),
    "negated": (ROWS, "n = Neg (x) y = Concat <axis = 1> (x, n)"),
    "rescaled": (ROWS, "a = Constant <value_float = 3.0> () y = Mul (x, a)"),
    **{
        name.lower(): (ROWS, f"y = {name} (x)")
        for name in ("Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "Gelu", "Elu", "Exp", "Sin")
    },
    "nearest_2": (IMAGE, RESIZE.format(2, 'mode = "nearest"')),
    "nearest_3": (IMAGE, RESIZE.format(3, 'mode = "nearest"')),
    "nearest_ceiling": (IMAGE, RESIZE.format(1.5, 'nearest_mode = "ceil"')),
    "bilinear_2": (IMAGE, RESIZE.format(2, LINEAR + '"half_pixel"')),
    "bilinear_4": (IMAGE, RESIZE.format(4, LINEAR + '"half_pixel"')),
    "bilinear_corners": (IMAGE, CONV + ints("s", 1, 4, 15, 19) + f'y = Resize <{LINEAR}"align_corners"> (c, , , s)'),
    "pixel_shuffle": (IMAGE, 'c = Conv (x, w_8_3_1_1) y = DepthToSpace <blocksize = 2, mode = "CRD"> (c)'),
    "space_to_depth": (IMAGE, CONV + "s = SpaceToDepth <blocksize = 2> (c) y = Conv (s, w_2_16_1_1)"),
    "slice_of_pixels": (
        IMAGE,
        CONV + ints("a", 1, 0) + ints("b", 99, -1) + ints("d", 2, 3) + ints("e", 2, 3) + "y = Slice (c, a, b, d, e)",
    ),
    "slice_backwards": (
        ROWS,
        ints("a", -2) + ints("b", -99) + ints("d", 2) + ints("e", -2) + "y = Slice (x, a, b, d, e)",
    ),
    "split": (ROWS, "a, b = Split <axis = 2, num_outputs = 2> (x) y = Mul (a, b)"),
    "pad_and_crop": (ROWS, ints("p", 0, -1, 2, 0, 1, 0) + "a = Constant <value_float = 0.5> () y = Pad (x, p, a)"),
    "pad_reflect": (ROWS, ints("p", 0, 1, 2, 0, 2, 0) + 'y = Pad <mode = "reflect"> (x, p)'),
    "pad_edge": (ROWS, ints("p", 0, 1, 2, 0, 2, 0) + 'y = Pad <mode = "edge"> (x, p)'),
    "tile": (ROWS, ints("r", 1, 11, 2) + "y = Tile (x, r)"),
    "gather": (ROWS, ints("i", 4, -1, 0) + "y = Gather <axis = 2> (x, i)"),
}

# These are written in float only.
FLOAT_CASES = {
    "bilinear_3": (IMAGE, RESIZE.format(3, LINEAR + '"asymmetric"')),
    "layer_norm": (ROWS, "y = LayerNormalization (x, w_6, w_6)"),
    "instance_norm": (IMAGE, CONV + "y = InstanceNormalization (c, w_4, w_4)"),
    "quotient": (ROWS, "e = Exp (x) r = Reciprocal (e) p = Pow (r, w_6) d = Div (x, p) y = LogSoftmax (d)"),
    "selection": (ROWS, "g = Greater (x, w_6) n = Not (g) y = Where (n, x, w_5_1)"),
    "rnn": (ROWS, 'y = RNN <hidden_size = 3, direction = "reverse"> (x, w_1_3_6, w_1_3_3)'),
    "gru": ("4, 2, 6", "y = GRU <hidden_size = 3> (x, w_1_9_6, w_1_9_3, w_1_18)"),
    "gru_reset_last": (
        "4, 2, 6",
        "a, y = GRU <hidden_size = 3, linear_before_reset = 1> (x, w_1_9_6, w_1_9_3, w_1_18)",
    ),
    "lstm": (
        "7, 2, 6",
        'y = LSTM <hidden_size = 3, direction = "bidirectional"> (x, w_2_12_6, w_2_12_3, w_2_24, , w_2_2_3, w_2_2_3)',
    ),
    "lstm_batch_first": ("2, 4, 6", "y = LSTM <hidden_size = 3, layout = 1> (x, w_1_12_6, w_1_12_3)"),
}


def model_of(extents: str, nodes: str, opset: int = 20) -> onnx.ModelProto:
    model = parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : {opset}]> case (float[{extents}] x) => (y) {{ {nodes} }}'
    )
    generator = np.random.default_rng(0)
    for name in sorted(set(re.findall(r"w(?:_\d+)+", nodes))):
        weights = generator.uniform(-0.5, 0.5, [int(extent) for extent in name.split("_")[1:]])
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
    return onnx.shape_inference.infer_shapes(model)
