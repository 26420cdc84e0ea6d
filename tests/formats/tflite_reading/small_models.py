"""Builds small .tflite files with LiteRT's own schema classes."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

Grid = tuple[float | None, int]


class Model:
    """Operators go into the subgraph that was begun last."""

    def __init__(self, generator: np.random.Generator) -> None:
        self.random = generator
        self.file = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.least_input: int | None = None
        self.begin()

    def begin(self) -> None:
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.file.subgraphs.append(self.graph)

    def tensor(
        self, kind: str, shape: Sequence[int] = (), scale: Any = None, zero: int = 0, axis: int = 0, **fields: Any
    ) -> int:
        """Floats have no scale, so that one case can serve for several types."""
        made = schema.TensorT(
            shape=list(shape),
            type=getattr(schema.TensorType, kind.upper()),
            name=f"t{len(self.graph.tensors)}",
            **fields,
        )
        if scale is not None and not kind.startswith("float"):
            scales = np.atleast_1d(scale).astype(np.float32)
            made.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(made)
        return len(self.graph.tensors) - 1

    def constant(self, values: Any, kind: str = "int32", scale: Any = None, zero: int = 0, axis: int = 0) -> int:
        values = np.asarray(values, "int8" if kind == "int4" else kind)
        stored = values.ravel().view(np.uint8)
        if kind == "int4":
            stored = np.append(stored, np.zeros(len(stored) % 2, np.uint8))
            stored = (stored[::2] & 15) | (stored[1::2] << 4)
        self.file.buffers.append(schema.BufferT(data=stored))
        return self.tensor(kind, values.shape, scale, zero, axis, buffer=len(self.file.buffers) - 1)

    def weights(
        self, kind: str, shape: Sequence[int], scale: Any = None, zero: int = 0, axis: int = 0, most: int = 127
    ) -> int:
        if kind.startswith("float"):
            return self.constant(self.random.normal(size=shape) / 3, kind)
        most = 7 if kind == "int4" else most
        return self.constant(
            self.random.integers(-most, most + 1, shape) + 128 * (kind == "uint8"), kind, scale, zero, axis
        )

    def grid(self, kind: str, reach: float) -> Grid:
        """A scale and a zero point with which the codes span about [-reach, reach]."""
        if kind not in ("int8", "uint8", "int16"):
            return None, 0
        reach *= self.random.uniform(0.9, 1.1)
        if kind == "int16":
            return reach / 32768, 0
        return reach / 128, int(self.random.integers(-20, 20)) + 128 * (kind == "uint8")

    def input(self, kind: str, shape: Sequence[int], grid: Grid | None = None) -> int:
        self.graph.inputs.append(self.tensor(kind, shape, *(grid or self.grid(kind, 4))))
        return self.graph.inputs[-1]

    def output(self, kind: str, grid: Grid | None = None, reach: float = 4) -> int:
        self.graph.outputs.append(self.tensor(kind, (), *(grid or self.grid(kind, reach))))
        return self.graph.outputs[-1]

    def add(
        self,
        name: str,
        inputs: list[int],
        outputs: int | list[int],
        options: str | None = None,
        intermediates: list[int] | None = None,
        custom: list[int] | None = None,
        **fields: Any,
    ) -> Any:
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        self.file.operatorCodes.append(
            schema.OperatorCodeT(
                deprecatedBuiltinCode=min(code, 127),
                builtinCode=code,
                version=2 if name == "BROADCAST_TO" else 1,
                customCode=name if code == schema.BuiltinOperator.CUSTOM else None,
            )
        )
        made = schema.OperatorT(
            opcodeIndex=len(self.file.operatorCodes) - 1,
            inputs=inputs,
            intermediates=intermediates,
            outputs=outputs if isinstance(outputs, list) else [outputs],
            customOptions=custom,
        )
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.graph.operators.append(made)
        return outputs

    def bytes(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
