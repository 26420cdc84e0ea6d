"""Small models for Akida's writer. One whose name starts with "stream" takes clips, and is run a frame at a time."""

import numpy as np
from judging import tflite_cases

spelling = tflite_cases()
ints, IMAGE, ROWS, CONV = spelling.ints, spelling.IMAGE, spelling.ROWS, spelling.CONV

SHARED = (
    "conv_same conv_odd_padding conv_dilated conv_groups conv_1d conv_clipped depthwise transposed classifier "
    "average_pool_counted swish gelu leakyrelu nearest_2 pixel_shuffle"
)
SAME = "<pads = [1, 1, 1, 1]>"
MEANS = "m = Constant <value = float[3, 1, 1] {1.23, 0.4, 2.0}> () "
HEAD = " g = GlobalAveragePool (r) f = Flatten (g) y = Gemm <transB = 1> (f, w_5_4, w_5)"

CASES: dict[str, tuple[str, str]] = {
    **{name: spelling.CASES[name] for name in SHARED.split()},
    "bytes": (f"uint8 of {IMAGE}", CONV + "r = Relu (c)" + HEAD),
    "bytes_less_means": (
        f"uint8 of {IMAGE}",
        MEANS.replace("1.23, 0.4, 2.0", "123.7, 116.3, 103.5")
        + "d = Sub (x, m) y = Conv <pads = [3, 3, 3, 3], strides = [2, 2]> (d, w_4_3_7_7, w_4)",
    ),
    "signed_less_mean": (
        "int8 of 1, 1, 9, 6",
        "m = Constant <value_float = 83.0> () d = Sub (x, m) "
        "y = Conv <pads = [2, 0, 2, 0], strides = [2, 2]> (d, w_4_1_4_2)",
    ),
    "floats_less_means": (IMAGE, MEANS + f"d = Sub (x, m) y = Conv {SAME} (d, w_4_3_3_3, w_4)"),
    "channels_last": ("1, 8, 10, 3", f"t = Transpose <perm = [0, 3, 1, 2]> (x) y = Conv {SAME} (t, w_4_3_3_3)"),
    "large_stride": (IMAGE, "y = Conv <pads = [2, 2, 2, 2], strides = [4, 4]> (x, w_4_3_5_5)"),
    "valid": (IMAGE, "y = Conv (x, w_4_3_3_3)"),
    "separable": (
        IMAGE,
        CONV + "d = Conv <group = 4, pads = [1, 1, 1, 1], strides = [2, 2]> (c, w_4_1_3_3) r = Relu (d)" + HEAD,
    ),
    "pooled": (
        IMAGE,
        CONV + f"r = Relu (c) p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r) y = Conv {SAME} (p, w_2_4_3_3)",
    ),
    "pooled_alone": (IMAGE, "y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)"),
    "pooled_with_padding": (
        IMAGE,
        CONV + "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (c)",
    ),
    "pooled_odd": ("1, 2, 7, 9", "y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)"),
    "bytes_averaged": (f"uint8 of {IMAGE}", "y = GlobalAveragePool (x)"),
    "two_stems": (IMAGE, CONV + "d = Conv (x, w_2_3_1_1) j = Concat <axis = 1> (c, d) f = Flatten (j) y = Softmax (f)"),
    "residual": (IMAGE, CONV + f"d = Conv {SAME} (c, w_4_4_3_3) s = Add (c, d) r = Relu (s)" + HEAD),
    "linear_residual": (IMAGE, CONV + f"d = Conv {SAME} (c, w_4_4_3_3) s = Add (c, d) y = Conv (s, w_2_4_1_1)"),
    "difference": (IMAGE, f"d = Conv {SAME} (x, w_3_3_3_3) y = Sub (x, d)"),
    "shortcut": (
        IMAGE,
        CONV
        + ints("a", 0, 1)
        + ints("b", 99, 99)
        + ints("d", 2, 3)
        + ints("e", 2, 2)
        + "s = Slice (c, a, b, d, e) "
        + ints("p", 0, 1, 0, 0, 0, 2, 0, 0)
        + "y = Pad (s, p)",
    ),
    "branches": (
        IMAGE,
        CONV + "a, b = Split <axis = 1, num_outputs = 2> (c) r = Relu (b) "
        "j = Concat <axis = 1> (r, a, c) y = Conv (j, w_2_8_1_1)",
    ),
    "scaled_channels": (IMAGE, CONV + "r = Relu (c) s = Mul (r, w_4_1_1) y = Add (s, w_1_4_1_1)"),
    "relu6": (
        IMAGE,
        CONV + "a = Constant <value_float = 0.0> () b = Constant <value_float = 1.5> () y = Clip (c, a, b)",
    ),
    "upsampled": (
        IMAGE,
        CONV + "y = ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]> (c, w_4_2_3_3)",
    ),
    "perceptron": ("1, 12", "h = Gemm (x, w_12_8, w_8) r = Relu (h) y = Gemm (r, w_8_3)"),
    "stream_video": (
        "1, 2, 9, 4, 5",
        "a = Conv <pads = [3, 0, 0, 0, 0, 0]> (x, w_6_2_4_1_1, w_6) r = Relu (a) "
        "b = Conv <pads = [0, 1, 1, 0, 1, 1]> (r, w_4_6_1_3_3) s = Relu (b) "
        "y = Conv <group = 4, pads = [2, 0, 0, 0, 0, 0]> (s, w_4_1_3_1_1, w_4)",
    ),
    "stream_audio": (
        "1, 6, 20",
        "a = Conv <pads = [4, 0], dilations = [2]> (x, w_8_6_3, w_8) r = Relu (a) "
        "b = Conv <group = 2, pads = [1, 0]> (r, w_8_4_2) s = Add (r, b) y = Conv (s, w_3_8_1)",
    ),
}


def draw(random: np.random.Generator) -> tuple[str, str]:
    channels, height, width = (int(number) for number in random.integers([1, 6, 6], [5, 14, 14]))
    rows, columns, size = (int(number) for number in random.integers(1, [6, 6, 4]))
    stride = int(random.choice([1, 1, 2, 2, 4]))
    pads = [(rows - 1) // 2, (columns - 1) // 2, rows // 2, columns // 2]
    window = f"strides = [{stride}, {stride}], pads = {pads if random.integers(4) else [0] * 4}"
    pool = f"kernel_shape = [{size}, {size}], strides = {[int(random.integers(1, size + 1))] * 2}"
    padding = random.choice(["SAME_UPPER", "VALID"])
    activation = random.choice(["Identity", "Relu", "HardSwish", "Tanh"])
    choices = [
        f"c = Conv <{window}> (x, w_5_{channels}_{rows}_{columns}, w_5)",
        f"c = Conv <group = {channels}, {window}> (x, w_{channels}_1_{rows}_{columns})",
        f'a = Conv <{window}> (x, w_3_{channels}_{rows}_{columns}) c = MaxPool <{pool}, auto_pad = "{padding}"> (a)',
        f"c = AveragePool <{pool}> (x)",
        f'c = ConvTranspose <strides = [2, 2], auto_pad = "SAME_UPPER"> (x, w_{channels}_3_{rows + 1}_{columns + 1})',
        "c = GlobalAveragePool (x)",
    ]
    kind = "uint8 of " if channels in (1, 3) and random.integers(2) else ""
    return f"{kind}1, {channels}, {height}, {width}", f"{choices[random.integers(len(choices))]} y = {activation} (c)"
