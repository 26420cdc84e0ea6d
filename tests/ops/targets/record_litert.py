"""Records what LiteRT's reference kernels compute. Needs the package ai-edge-litert."""

from importlib.metadata import version
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from cases import (
    Case,
    Encoding,
    Integers,
    Shape,
    binary_cases,
    convolution_cases,
    mean_cases,
    pooling_cases,
    record,
)
from numpy.typing import ArrayLike


def table(name: str, **fields: object) -> Any:
    """A table of the model's schema."""
    made = getattr(schema, f"{name}T")()
    vars(made).update(fields)
    return made


class OneOperator:
    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.buffers = [table("Buffer")]

    def tensor(self, shape: Shape, dtype: str, scales: ArrayLike = (), zero_point: int = 0) -> int:
        listed = np.atleast_1d(scales).tolist()
        mapping = table("QuantizationParameters", scale=listed, zeroPoint=[zero_point] * len(listed))
        kind = getattr(schema.TensorType, dtype.upper())
        self.tensors.append(table("Tensor", shape=shape, type=kind, quantization=mapping))
        return len(self.tensors) - 1

    def activation(self, shape: Shape, held: Encoding) -> int:
        return self.tensor(shape, held.dtype, held.scale, held.zero_point)

    def constant(self, codes: Integers, dtype: str, scales: ArrayLike = (), zero: int = 0) -> int:
        index = self.tensor(codes.shape, dtype, scales, zero)
        self.tensors[index].buffer = len(self.buffers)
        self.buffers.append(table("Buffer", data=codes.astype(dtype).ravel().view(np.uint8)))
        return index

    def run(self, case: Case, builtin: str, constants: list[int], options: Any) -> Integers:
        x, _, y = case.encodings()
        source, target = self.activation(case.shape, x), self.activation((1,), y)
        operator = table(
            "Operator",
            inputs=[source, *constants],
            outputs=[target],
            builtinOptions=options,
            builtinOptionsType=getattr(schema.BuiltinOptions, type(options).__name__[:-1]),
        )
        graph = table("SubGraph", tensors=self.tensors, inputs=[source], outputs=[target], operators=[operator])
        number = getattr(schema.BuiltinOperator, builtin)
        code = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=number)
        model = table("Model", version=3, operatorCodes=[code], subgraphs=[graph], buffers=self.buffers)
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")

        interpreter = Interpreter(
            model_content=bytes(builder.Output()),
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        )
        interpreter.allocate_tensors()
        interpreter.set_tensor(source, case.x_codes().astype(x.dtype))
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(target), np.int64)


def run(case: Case) -> Integers:
    x, w, _ = case.encodings()
    model = OneOperator()
    if case.op in ("Add", "Sub", "Mul"):
        other = model.constant(case.w_codes(), w.dtype, w.scale, w.zero_point)
        options = table(f"{case.op}Options", potScaleInt16=False)
        return model.run(case, case.op.upper(), [other], options)
    if case.op == "GlobalAveragePool":
        axes = model.constant(np.array([1, 2]), "int32")
        return model.run(case, "MEAN", [axes], table("ReducerOptions", keepDims=True))

    rows, columns = case.attributes.get("strides", (1, 1))
    is_padded = any(case.attributes.get("pads", ()))
    padding = schema.Padding.SAME if is_padded else schema.Padding.VALID
    window = {"padding": padding, "strideH": rows, "strideW": columns}
    if case.op == "Conv":
        scales = case.weight_scales()
        bias_type = "int64" if x.dtype == "int16" else "int32"
        weights = model.constant(case.w_codes(), "int8", scales)
        biases = model.constant(case.biases(), bias_type, scales * x.scale)
        return model.run(case, "CONV_2D", [weights, biases], table("Conv2DOptions", **window))
    height, width = case.attributes["kernel_shape"]
    options = table("Pool2DOptions", filterHeight=height, filterWidth=width, **window)
    return model.run(case, "MAX_POOL_2D" if case.op == "MaxPool" else "AVERAGE_POOL_2D", [], options)


def main() -> None:
    groups = [pooling_cases("MaxPool", "tflite", "int8")]
    for dtype in ("int8", "int16"):
        groups += [binary_cases(op, "tflite", dtype) for op in ("Add", "Sub", "Mul")]
        groups += [
            convolution_cases("tflite", dtype),
            pooling_cases("AveragePool", "tflite", dtype),
            mean_cases("tflite", dtype),
        ]
    record("litert", f"LiteRT {version('ai-edge-litert')}, reference kernels", groups, run)


if __name__ == "__main__":
    main()
