"""Writes fixtures/operators: small models whose results come from ONNX's reference implementation or runtime.

Each model carries its own test. After its n outputs come n constants with the expected results, and then a constant
for each of its inputs. Those whose names end in _float have an operator without an integer form.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

FOLDER = Path(__file__).parent / "fixtures/operators"
generator = np.random.default_rng(0)


def runtime(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """For the settings that the reference implementation lacks."""
    return onnxruntime.InferenceSession(model.SerializeToString())


def record(model: onnx.ModelProto, path: Path, engine: Callable[..., Any], given: dict[str, object]) -> None:
    """Saves a model with one sample and its results. Inputs that are not `given` are random."""
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    sample = {}
    for value in model.graph.input:
        kind = value.type.tensor_type
        numbers = given.get(value.name, generator.uniform(-1, 1, [axis.dim_value for axis in kind.shape.dim]))
        sample[value.name] = np.asarray(numbers, helper.tensor_dtype_to_np_dtype(kind.elem_type))
    for index, array in enumerate([*engine(model).run(None, sample), *sample.values()]):
        constant = numpy_helper.from_array(np.asarray(array), f"test{index}")
        model.graph.initializer.append(constant)
        model.graph.output.append(helper.make_tensor_value_info(constant.name, constant.data_type, None))
    onnx.save(model, path)


def write(
    name: str,
    inputs: str,
    body: str,
    outputs: str = "float y",
    opset: int = 29,
    engine: Callable[..., Any] = ReferenceEvaluator,
    **given: object,
) -> None:
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    model = parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {body} }}")
    record(model, FOLDER / f"{name}.onnx", engine, given)


def reductions() -> None:
    x = "float[2,3,4] x"
    write("reduce_mean", x, "y = ReduceMean <axes = [0, -1], keepdims = 0> (x)", opset=13)
    write("reduce_log_sum", x, "a = Abs (x)  y = ReduceLogSum <axes = [1]> (a)", opset=13)
    write("reduce_log_sum_exp", x, "y = ReduceLogSumExp <axes = [1], keepdims = 0> (x)", opset=13)
    write("lp_normalization", x, "y = LpNormalization <axis = 1> (x)")
    write("mean_variance", x, "y = MeanVarianceNormalization <axes = [0, 2]> (x)")
    write("lrn", "float[1,5,2,2] x", "y = LRN <size = 4, alpha = 2.0> (x)")
    write("lp_pool", "float[1,2,4,4] x", "y = LpPool <kernel_shape = [2, 3], pads = [0, 1, 1, 0]> (x)")
    write(
        "lp_pool_ceiling",
        "float[1,1,4,4] x",
        "y = LpPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)",
        opset=21,
        engine=runtime,
    )
    write("global_lp_pool", x, "y = GlobalLpPool (x)")
    write("threshold", x, "t = Constant <value_float = 0.25> ()  c = Greater (x, t)  n = Neg (x)  y = Where (c, x, n)")
    write("log_cum_sum_exp_float", x, "y = LogCumSumExp <axis = 1> (x)")


def products() -> None:
    equations = {
        "attention": ("bqhd,bkhd->bhqk", "float[2,3,2,4] a, float[2,5,2,4] b"),
        "ellipsis": ("i...jk,...kjl->l...i", "float[2,3,2,4,2] a, float[2,2,4,3] b"),
        "implied": ("ij,j,kl", "float[2,3] a, float[3] b, float[2,2] c"),
        "diagonal": ("i...ij->...i", "float[3,2,3,2] a"),
        "long_diagonal": ("iii->i", "float[3,3,3] a"),
        "free_axes": ("abk,cdk->dbca", "float[2,3,4] a, float[3,2,4] b"),
    }
    for name, (equation, inputs) in equations.items():
        operands = ", ".join("abc"[: inputs.count("float")])
        write(f"einsum_{name}", inputs, f'y = Einsum <equation = "{equation}"> ({operands})')
    write(
        "experts",
        "float[3,4] x, float[3,4,2] w, int64[3,2] i, float[3,2] b",
        "y = GroupedMatMul (x, w, i, b)",
        i=[[0, 2], [1, 1], [2, 0]],
    )
    write("gated_units", "float[2,3] a, float[2,3] b", "c = SwiGLU (a, b)  y = GeGLU (c, b)")


def attention() -> None:
    write(
        "attention_grouped",
        "float[2,3,8] q, float[2,3,4] k, float[2,3,4] v, float[2,2,2,2] pk, float[2,2,2,2] pv",
        'y, nk, nv = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1> (q, k, v, "", pk, pv)',
        "float y, float nk, float nv",
    )
    heads = "float[1,2,2,4] q, float[1,2,3,4] k, float[1,2,3,4] v"
    write(
        "attention_boolean_mask",
        f"{heads}, bool[2,2] m",
        "y = Attention <softcap = 2.0> (q, k, v, m)",
        m=[[True, True], [False, False]],
    )
    write(
        "attention_window",
        f"{heads}, float[2,3] m, int64[1] n",
        'y = Attention <left_window_size = 0, scale = 0.7> (q, k, v, m, "", "", n)',
        n=[2],
    )
    write(
        "rotary",
        "float[1,2,3,6] x, float[4,2] c, float[4,2] s, int64[1,3] p",
        "y = RotaryEmbedding <interleaved = 1, rotary_embedding_dim = 4> (x, c, s, p)",
        p=[[3, 0, 1]],
    )
    write(
        "linear_attention",
        "float[1,3,4] q, float[1,3,2] k, float[1,3,3] v, float[1,3,1] d, float[1,3,1] b",
        'y, s = LinearAttention <q_num_heads = 2, kv_num_heads = 1> (q, k, v, "", d, b)',
        "float y, float s",
    )
    write(
        "causal_convolution",
        "float[1,2,3] x, float[1,2,2] past",
        "w = Constant <value = float[2,1,2] {1, -0.5, 0.25, 2}> ()"
        'y, s = CausalConvWithState <dilation = 2, activation = "silu"> (x, w, "", past)',
        "float y, float s",
    )


def control() -> None:
    write(
        "scan",
        "float[2] h, float[4,2] x, float[2] gain",
        """last, y = Scan <num_scan_inputs = 1,
             body = step (float[2] before, float[2] next) => (float[2] after, float[2] out) {
               w = Constant <value = float[2,2] {0.5, -1, 0.25, 0.75}> ()
               mixed = MatMul (before, w)  sum = Add (mixed, next)  after = Tanh (sum)
               out = Mul (after, gain) }> (h, x)""",
        "float y, float last",
    )
    step = "body = step (float[2] a, float[2] b) => (float[2] sum, float[2] out) { sum = Add (a, b)  out = Neg (sum) }"
    write(
        "scan_backwards",
        "float[2] h, float[2,3] x",
        f"""last, y = Scan <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                              scan_output_axes = [1], scan_output_directions = [1], {step}> (h, x)""",
        opset=21,
        engine=runtime,
    )
    write(
        "scan_batches",
        "float[2,2] h, float[2,3,2] x",
        f'last, y = Scan <num_scan_inputs = 1, {step}> ("", h, x)',
        opset=8,
        engine=runtime,
    )
    write(
        "loop_of_branches",
        "int64 trips, float[2] x",
        """go = Constant <value = bool {1}> ()
             y = Loop <body = trip (int64 i, bool going, float[2] before) => (bool goes_on, float[2] after) {
               goes_on = Identity (going)  two = Constant <value_int = 2> ()
               rest = Mod (i, two)  odd = Cast <to = 9> (rest)
               after = If (odd) <then_branch = add () => (float[2] sum) { sum = Add (before, x) },
                                 else_branch = squash () => (float[2] bounded) { bounded = Tanh (before) }>
             }> (trips, go, x)""",
        opset=21,
        engine=runtime,
        trips=5,
    )
    write(
        "branches_on_shapes",
        "float[2,n,1] x",
        """extents = Shape (x)  zero = Constant <value_int = 0> ()  one = Constant <value_int = 1> ()
             first = Gather (extents, zero)  second = Gather (extents, one)  last = Constant <value_ints = [2]> ()
             is_empty = Equal (first, zero)  is_single = Equal (second, one)
             z = If (is_empty) <then_branch = a () => (float[] never) { never = Exp (x) },
                                else_branch = b () => (float[] always) { always = Tanh (x) }>
             y = If (is_single) <then_branch = c () => (float[] same) { same = Identity (z) }, else_branch = d () =>
               (float[] flat) { flat = Squeeze (z, last) }>""",
        x=[[[0.5], [-1]], [[2], [0.25]]],
    )
    write(
        "sequences",
        "float[2,5] x",
        """two = Constant <value_int = 2> ()  last = Constant <value_int = -1> ()
             parts = SplitToSequence <axis = 1> (x, two)  end = SequenceAt (parts, last)  negated = Neg (end)
             one = SequenceConstruct (end)  both = SequenceInsert (one, negated)
             y = ConcatFromSequence <axis = 0, new_axis = 1> (both)""",
    )


def signals() -> None:
    write("dft", "float[2,5,3,2] x", "n = Constant <value_int = 4> ()  y = DFT <axis = 1> (x, n)", opset=17)
    write("dft_real_inverse", "float[2,4,2] x", "y = DFT <inverse = 1, onesided = 1> (x)")
    write(
        "mel_spectrum",
        "float[1,40,1] x",
        """n = Constant <value_int = 16> ()  hop = Constant <value_int = 8> ()  last = Constant <value_ints = [-1]> ()
             bands = Constant <value_int = 3> ()  rate = Constant <value_int = 8000> ()
             low = Constant <value_float = 100.0> ()  high = Constant <value_float = 3900.0> ()
             window = HannWindow (n)  spectrum = STFT (x, hop, window)
             power = ReduceSumSquare <keepdims = 0> (spectrum, last)
             weights = MelWeightMatrix (bands, n, rate, low, high)  y = MatMul (power, weights)""",
    )
    write(
        "windows",
        "float[6] x",
        "n = Size (x)  a = HammingWindow <periodic = 0> (n)  b = BlackmanWindow (n)"
        "both = Add (a, b)  y = Mul (x, both)",
    )


def images() -> None:
    x = "float[1,2,4,5] x"
    for mode, padding in [("linear", "zeros"), ("cubic", "reflection"), ("nearest", "border")]:
        write(
            f"grid_sample_{mode}",
            f"{x}, float[1,2,3] theta",
            "size = Shape (x)  grid = AffineGrid (theta, size)"
            f'y = GridSample <mode = "{mode}", padding_mode = "{padding}"> (x, grid)',
            theta=[[[1.1, 0.3, 0.1], [-0.4, 1.2, 0]]],
        )
    for mode in ["avg", "max"]:
        write(
            f"roi_align_{mode}",
            f"{x}, float[2,4] boxes, int64[2] images",
            f'y = RoiAlign <mode = "{mode}", output_height = 2, output_width = 2, spatial_scale = 0.5>'
            "(x, boxes, images)",
            boxes=[[0.7, 1, 9.3, 6.1], [-4.2, 2.1, 3.1, 11.1]],
            images=[0, 0],
        )
    write(
        "max_roi_pool",
        f"{x}, float[2,5] boxes",
        "y = MaxRoiPool <pooled_shape = [2, 2]> (x, boxes)",
        opset=21,
        engine=runtime,
        boxes=[[0, 0, 1, 4, 3], [0, 3, 0, 9, 1]],
    )
    write(
        "deform_conv",
        "float[1,2,3,3] x, float[1,16,2,2] offsets, float[1,8,2,2] mask",
        "w = Constant <value = float[1,2,2,2] {1, -0.5, 0.25, 2, -1, 0.5, 0.75, 1}> ()"
        'y = DeformConv <offset_group = 2> (x, w, offsets, "", mask)',
    )
    write(
        "col2im",
        "float[1,8,6] x",
        "image = Constant <value_ints = [3, 3]> ()  block = Constant <value_ints = [2, 2]> ()"
        "y = Col2Im <pads = [0, 1, 0, 0]> (x, image, block)",
    )
    write(
        "max_unpool",
        "float[1,1,1,2] x, int64[1,1,1,2] i",
        "y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (x, i)",
        i=[[[[5, 2]]]],
    )
    write(
        "suppression",
        "float[1,4,4] boxes, float[1,2,4] scores",
        """most = Constant <value_ints = [3]> ()  overlap = Constant <value_floats = [0.5]> ()
             least = Constant <value_floats = [0.2]> ()  column = Constant <value_int = 2> ()
             kept = NonMaxSuppression (boxes, scores, most, overlap, least)
             which = Gather <axis = 1> (kept, column)  y = Gather <axis = 1> (boxes, which)""",
        "float y, int64 kept",
        boxes=[[[0, 0, 2, 2], [2, 2.2, 0, 0.2], [1, 1, 3, 3], [5, 5, 6, 6]]],
        scores=[[[0.6, 0.9, 0.5, 0.1], [0.8, 0.3, 0, 0.7]]],
    )


if __name__ == "__main__":
    for group in (reductions, products, attention, control, signals, images):
        group()
