"""Writes the fixtures of ONNX Runtime's own operators, and of its dynamic quantization, with the results that it gives.

The former go to fixtures/operators and the latter to fixtures/dynamic, in the form of make_operator_fixtures.py.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from make_operator_fixtures import FOLDER, generator, record
from onnx import numpy_helper, parser
from onnxruntime.quantization import quantize_dynamic

HEADER = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
Constants = dict[str, np.ndarray]


def reals(*shape: int) -> np.ndarray:
    return generator.uniform(-0.7, 0.7, shape).astype(np.float32)


def codes(*shape: int) -> np.ndarray:
    return generator.integers(0, 256, shape).astype(np.uint8)


def scales(greatest: float, *shape: int) -> np.ndarray:
    return generator.uniform(greatest / 2, greatest, shape).astype(np.float32)


def unoptimised(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def parse(inputs: str, body: str, outputs: str, constants: Constants) -> onnx.ModelProto:
    """In the body, `ms.` stands for ONNX Runtime's domain."""
    model = parser.parse_model(f"{HEADER} g ({inputs}) => ({outputs}) {{ {body.replace('ms.', 'com.microsoft.')} }}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    return model


def write(name: str, inputs: str, body: str, constants: Constants, outputs: str = "float y", **given: object) -> None:
    record(parse(inputs, body, outputs, constants), FOLDER / f"{name}.onnx", unoptimised, given)


def layers() -> None:
    write(
        "fused_gelus",
        "float[2,4] x",
        "a = ms.Gelu (x)  b = ms.BiasGelu (x, bias)  c = ms.FastGelu (x, bias)  d = ms.QuickGelu (x)",
        {"bias": 3 * reals(4)},
        "float a, float b, float c, float d",
    )
    write(
        "fused_conv",
        "float[1,2,3,3] x, float[1,2,2,2] z",
        'y = ms.FusedConv <activation = "HardSigmoid", activation_params = [0.3, 0.4]> (x, w, b, z)',
        {"w": reals(2, 2, 2, 2), "b": reals(2)},
    )
    write(
        "fused_products",
        "float[3,4] x, float[4,2,3] p, float[5,2,4] q",
        """y = ms.FusedGemm <activation = "LeakyRelu", activation_alpha = 0.2, transB = 1, beta = 2.0> (x, w, b)
           z = ms.FusedMatMul <alpha = 0.5, transA = 1, transB = 1, transBatchA = 1, transBatchB = 1> (p, q)""",
        {"w": reals(2, 4), "b": reals(2)},
        "float y, float z",
    )
    write(
        "fused_normalisations",
        "float[1,3,4] x, float[1,3,4] skip",
        """a, , , b = ms.SkipLayerNormalization (x, skip, gamma, beta, bias)
           c = ms.SkipSimplifiedLayerNormalization <epsilon = 0.1> (x, skip, gamma, bias)
           d = SimplifiedLayerNormalization <axis = -1, epsilon = 0.01> (x, gamma)""",
        {"gamma": reals(4), "beta": reals(4), "bias": reals(4)},
        "float a, float b, float c, float d",
    )
    write(
        "matmul_in_blocks",
        "float[2,40] x",
        """y = ms.MatMulNBits <K = 40, N = 2, bits = 4, block_size = 16> (x, w4, scale, zeros, "", bias)
           z = ms.MatMulNBits <K = 40, N = 2, bits = 2, block_size = 16> (x, w2, scale)""",
        {"w4": codes(2, 3, 8), "w2": codes(2, 3, 4), "scale": scales(0.05, 6), "zeros": codes(4), "bias": reals(2)},
        "float y, float z",
    )


ENCODER = """x, lengths = ms.EmbedLayerNormalization (ids, segments, words, places, kinds, gamma, beta, mask)
             y = ms.Attention <num_heads = 2> (x, w, b, lengths)"""
ENCODER_INPUTS = "int32[2,3] ids, int32[2,3] segments, int32[2,3] mask"
ENCODER_SAMPLE: dict[str, object] = {
    "ids": [[1, 4, 2], [3, 0, 1]],
    "segments": [[0, 1, 1], [0, 0, 1]],
    "mask": [[1, 1, 1], [1, 1, 0]],
}


def encoder_weights() -> Constants:
    tables = {"words": reals(5, 4), "places": reals(3, 4), "kinds": reals(2, 4)}
    return tables | {"gamma": 1 + reals(4), "beta": reals(4), "w": reals(4, 12), "b": reals(12)}


def attention() -> None:
    write("fused_encoder", ENCODER_INPUTS, ENCODER, encoder_weights(), "float y", **ENCODER_SAMPLE)
    write(
        "fused_attention_past",
        "float[2,2,4] x, int32[4] bounds, float[2,2,2,3,2] past",
        """y, present = ms.Attention <num_heads = 2, unidirectional = 1, scale = 2.0> (x, w, b, bounds, past)
           z = ms.Attention <num_heads = 2, qkv_hidden_sizes = [2, 2, 8]> (x, w, b)""",
        {"w": reals(4, 12), "b": reals(12)},
        "float y, float present, float z",
        bounds=[5, 4, 1, 0],
    )
    write(
        "multi_head_attention",
        "float[2,2,4] q, float[2,2,4] k, float[2,2,4] v, int32[2,3] mask, float[1,2,2,3] offsets,"
        "float[2,2,1,2] keys, float[2,2,1,2] values",
        """y, all_keys, all_values = ms.MultiHeadAttention <num_heads = 2, unidirectional = 1>
               (q, k, v, b, mask, offsets, keys, values)
           z = ms.MultiHeadAttention <num_heads = 2> (q, all_keys, all_values)""",
        {"b": reals(12)},
        "float y, float all_keys, float all_values, float z",
        mask=[[1, 1, 1], [1, 0, 1]],
    )
    angles = 4 * reals(6, 8)
    caches = {"cos": np.cos(angles), "sin": np.sin(angles)}
    write(
        "fused_rotary",
        "float[1,2,32] x, float[1,2,2,20] heads, int64[1,2] ids, int64[1] first",
        """y = ms.RotaryEmbedding (x, ids, cos, sin)
           z = ms.RotaryEmbedding <interleaved = 1, num_heads = 2, rotary_embedding_dim = 16>
               (heads, first, cos, sin)""",
        caches,
        "float y, float z",
        ids=[[4, 1]],
        first=[3],
    )
    write(
        "group_query_prompt",
        "float[2,3,64] qkv, int32[2] lasts",
        """y, keys, values = ms.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, local_window_size = 2,
               do_rotary = 1> (qkv, "", "", "", "", lasts, total, cos, sin)""",
        caches | {"total": np.array(3, np.int32)},
        "float y, float keys, float values",
        lasts=[2, 0],
    )
    write(
        "group_query_positions",
        "float[2,2,48] qkv, int32[2] lasts, int64[2,2] ids, float[2,1,2,2] offsets",
        """y, keys, values = ms.GroupQueryAttention <num_heads = 1, kv_num_heads = 1, do_rotary = 1,
               rotary_interleaved = 1> (qkv, "", "", "", "", lasts, total, cos, sin, ids, offsets)""",
        caches | {"total": np.array(2, np.int32)},
        "float y, float keys, float values",
        lasts=[1, 1],
        ids=[[3, 0], [5, 1]],
    )
    for name, room in {"group_query_growing": 2, "group_query_in_place": 4}.items():
        write(
            name,
            f"float[2,1,32] q, float[2,1,16] k, float[2,1,16] v, float[2,1,{room},16] past_keys,"
            f"float[2,1,{room},16] past_values, int32[2] lasts",
            """y, keys, values = ms.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, do_rotary = 1,
                   softcap = 1.0> (q, k, v, past_keys, past_values, lasts, total, cos, sin)""",
            caches | {"total": np.array(3, np.int32)},
            "float y, float keys, float values",
            lasts=[2, 1],
        )


def write_dynamic(name: str, model: onnx.ModelProto, given: dict[str, object], fuses: bool = False) -> None:
    """Weights have 7 bits, so that ONNX Runtime's sums do not saturate on any CPU."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for value in model.graph.output:
            value.type.tensor_type.ClearField("shape")
        settings = {"DefaultTensorType": onnx.TensorProto.FLOAT, "MatMulConstBOnly": fuses}
        quantize_dynamic(model, path, per_channel=True, reduce_range=True, extra_options=settings)
        if fuses:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            options.optimized_model_filepath = str(Path(folder) / "fused.onnx")
            onnxruntime.InferenceSession(path, options)
            path = Path(options.optimized_model_filepath)
        record(onnx.load(path), FOLDER.parent / f"dynamic/{name}.onnx", unoptimised, given)


def dynamic() -> None:
    products = """a = MatMul (x, u)  b = MatMul (x, v)  c = Add (a, bias)  d = Relu (c)  t = Transpose (b)
                  e = MatMul (d, t)  y = MatMul (e, w)"""
    weights = {"u": reals(6, 4), "v": reals(6, 4), "bias": reals(4), "w": reals(3, 2)}
    write_dynamic("products", parse("float[3,6] x", products, "float y", weights), {})
    write_dynamic("fused_products", parse("float[3,6] x", products, "float y", weights), {}, fuses=True)

    convolutions = "a = Conv <pads = [1, 1, 1, 1]> (x, u, bias)  b = Relu (a)  y = Conv <group = 2> (b, v)"
    weights = {"u": reals(4, 2, 3, 3), "bias": reals(4), "v": reals(2, 2, 2, 2)}
    write_dynamic("convolutions", parse("float[1,2,4,4] x", convolutions, "float y", weights), {})

    embeddings = """a = Gather (words, ids)  b = Mul (a, gain)  c = Gather (kinds, ids)  d = Add (b, c)  e = Tanh (d)
                    f = MatMul (e, w)  g = Gather (others, ids)  h = MatMul (g, w)  y = Add (f, h)"""
    weights = {name: reals(5, 4) for name in ("words", "kinds", "others")}
    weights |= {"gain": np.array(2, np.float32), "w": reals(4, 3)}
    write_dynamic("embeddings", parse("int64[4] ids", embeddings, "float y", weights), {"ids": [4, 0, 2, 1]})

    write_dynamic("encoder", parse(ENCODER_INPUTS, ENCODER, "float y", encoder_weights()), ENCODER_SAMPLE)
    weights = {"w": reals(1, 12, 4), "r": reals(1, 12, 3), "b": reals(1, 24)}
    write_dynamic("lstm", parse("float[4,1,4] x", "y = LSTM <hidden_size = 3> (x, w, r, b)", "float y", weights), {})


if __name__ == "__main__":
    for group in (layers, attention, dynamic):
        group()
