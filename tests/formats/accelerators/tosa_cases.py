"""Small models for the .tosa writer: those of the .tflite writer, more, and random single operators."""

import numpy as np
from judging import tflite_cases

spelling = tflite_cases()
ints, IMAGE, ROWS, CONV = spelling.ints, spelling.IMAGE, spelling.ROWS, spelling.CONV

CAUSAL = ", ".join("0" if column <= row else "-1e9" for row in range(5) for column in range(5))
SCORES = "q = MatMul (n, w_6_4) k = Transpose <perm = [0, 2, 1]> (q) s = MatMul (q, k) "

CASES: dict[str, tuple[str, str]] = {
    **spelling.CASES,
    **{name: spelling.FLOAT_CASES[name] for name in ("bilinear_3", "layer_norm", "instance_norm", "selection")},
    "bytes": (f"uint8 of {IMAGE}", "m = Constant <value_float = 120.5> () d = Sub (x, m) y = Conv (d, w_4_3_3_3)"),
    "conv_3d": ("1, 2, 4, 5, 6", "y = Conv <pads = [1, 0, 1, 0, 0, 1], strides = [2, 1, 2]> (x, w_3_2_2_3_3, w_3)"),
    "transposed_groups": (
        IMAGE,
        "y = ConvTranspose <group = 3, strides = [2, 1], output_padding = [1, 0]> (x, w_3_2_3_2)",
    ),
    "broadcast_product": ("2, 1, 3, 4", "t = Transpose <perm = [1, 0, 3, 2]> (x) y = MatMul (x, t)"),
    "log_softmax": (ROWS, "m = MatMul (x, w_6_40) y = LogSoftmax (m)"),
    "selection_by_any": (
        ROWS,
        "t = Constant <value_float = 2.5> () g = Greater (x, t) "
        + ints("a", 2)
        + "r = ReduceMax (g, a) y = Where (r, x, w_6)",
    ),
    "selection_by_product": (ROWS, "g = Greater (x, w_6) c = Cast <to = 1> (g) y = Mul (c, x)"),
    "arg_min": (ROWS, "y = ArgMin <axis = 2> (x)"),
    "pad_wrap": (ROWS, ints("p", 0, 7, 2, 0, 2, 0) + 'y = Pad <mode = "wrap"> (x, p)'),
    "lookup": (ROWS, "i = ArgMax <axis = 2, keepdims = 0> (x) e = Gather (w_6_4, i) y = MatMul (e, w_4_3)"),
    "square_root": (ROWS, "a = Abs (x) y = Sqrt (a)"),
    "unlike_parts": (
        ROWS,
        "m = Constant <value_float = 300.0> () a = MatMul (x, w_6_2) b = Mul (a, m) s = Sigmoid (x) "
        "y = Concat <axis = 2> (b, s)",
    ),
    "encoder": (
        ROWS,
        "n = LayerNormalization (x, w_6, w_6) " + SCORES + "p = Softmax (s) a = MatMul (p, n) r = Add (x, a) "
        "h = MatMul (r, w_6_8) g = Gelu (h) y = MatMul (g, w_8_6)",
    ),
    "causal_attention": (
        ROWS,
        "n = Identity (x) " + SCORES + f"m = Constant <value = float[5, 5] {{{CAUSAL}}}> () t = Add (s, m) "
        "p = Softmax (t) y = MatMul (p, x)",
    ),
}


def draw(random: np.random.Generator) -> tuple[str, str]:
    def pick(low: int, high: int, count: int = 2) -> list[int]:
        return [int(number) for number in random.integers(low, high + 1, count)]

    height, width = pick(7, 14)
    groups, run, filters = pick(1, 3, 3)
    channels = min(groups * run, 6)
    groups = channels // run
    extents = f"{pick(1, 2)[0]}, {channels}, {height}, {width}"
    rows, columns = kernel = pick(1, 3)
    pads = [int(random.integers(0, size)) for size in kernel * 2]
    window = f"strides = {pick(1, 4)}, pads = {pads}"
    pool = f"kernel_shape = {kernel}, {window}, ceil_mode = {pick(0, 1)[0]}"
    axis = pick(1, 3)[0]
    mode = random.choice(["half_pixel", "asymmetric", "align_corners"])
    step = int(random.choice([-3, -1, 2, 3]))
    choices = [
        f"y = Conv <group = {groups}, dilations = {pick(1, 3)}, {window}> "
        f"(x, w_{groups * filters}_{run}_{rows}_{columns})",
        f"y = ConvTranspose <group = {groups}, {window}> (x, w_{channels}_{filters}_{rows}_{columns})",
        f"y = MaxPool <{pool}> (x)",
        f"y = AveragePool <{pool}, count_include_pad = {pick(0, 1)[0]}> (x)",
        ints("a", axis) + f"y = Reduce{random.choice(['Sum', 'Mean', 'Max', 'Min'])} (x, a)",
        f"y = Softmax <axis = {axis}> (x)",
        f"y = LayerNormalization (x, w_{width})",
        f"t = Tanh (x) y = {random.choice(['Add', 'Sub', 'Mul', 'Min', 'Max', 'PRelu'])} (x, t)",
        f"y = {random.choice(['Add', 'Mul', 'PRelu'])} (x, w_{height}_1)",
        ints("s", int(extents[0]), channels, *pick(7, 25))
        + f'y = Resize <mode = "{random.choice(["nearest", "linear"])}", '
        f'coordinate_transformation_mode = "{mode}"> (x, , , s)',
        ints("p", 0, 0, *pick(0, 3), 0, 0, *pick(0, 3))
        + f'y = Pad <mode = "{random.choice(["constant", "edge", "reflect"])}"> (x, p)',
        ints("a", pick(1, 5)[0]) + ints("b", 99 * step) + ints("d", 3) + ints("e", step) + "y = Slice (x, a, b, d, e)",
    ]
    return extents, choices[random.integers(len(choices))]
