"""Writes fixtures/micro.npz: the small files of codes that TFLite Micro runs, with what it gives for them.

Needs ai-edge-litert and tflite-micro. The arrays are named as in record.py.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from operator_cases import CASES
from record import RUNS, arrays_of, sample
from small_models import Model
from tflite_micro.python.tflite_micro import runtime

# TFLite Micro lacks these for codes. Its SPACE_TO_BATCH_ND pads with another number than the zero point.
LEFT_OUT = (
    *("EXP-", "LOG-", "GELU", "RELU_", "TILE", "ranking", "FULLY_CONNECTED-int4", "STRIDED_SLICE-ellipsis"),
    "SPACE_TO_BATCH_ND",
)

# One result in a thousand or so tells their rounding from LiteRT's.
RARELY_DIFFERENT = ("FULLY_CONNECTED", "SOFTMAX-beta")


def state_shapes(model: Model) -> Interpreter:
    """TFLite Micro infers no shapes, so the file gets those that LiteRT finds."""
    shaped = Interpreter(model_content=model.bytes(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    shaped.allocate_tensors()
    tensors = model.file.subgraphs[0].tensors
    for found in shaped.get_tensor_details():
        if found["index"] < len(tensors):
            tensors[found["index"]].shape = list(found["shape"])
    return shaped


def recorded(name: str, seed: int) -> dict[str, np.ndarray]:
    build, slack = CASES[name]
    model = Model(np.random.default_rng(seed))
    build(model)
    ends = state_shapes(model)
    judge = runtime.Interpreter.from_bytes(model.bytes(), arena_size=1 << 20)
    runs = []
    for _ in range(RUNS * (12 if name.startswith(RARELY_DIFFERENT) else 1)):
        inputs = [sample(model, end) for end in ends.get_input_details()]
        for index, given in enumerate(inputs):
            judge.set_input(given, index)
        judge.invoke()
        runs.append((inputs, [judge.get_output(index).copy() for index in range(len(ends.get_output_details()))]))
    return arrays_of(name, model.bytes(), runs, slack)


def names() -> list[str]:
    return [name for name in CASES if name.endswith(("-int8", "-int16")) and not name.startswith(LEFT_OUT)]


def main() -> None:
    arrays: dict[str, Any] = {}
    for name in names():
        arrays |= recorded(name, zlib.crc32(name.encode()))
    np.savez_compressed(Path(__file__).parent / "fixtures" / "micro.npz", **arrays)


if __name__ == "__main__":
    main()
