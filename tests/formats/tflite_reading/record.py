"""Writes fixtures/recorded.npz: small .tflite files, with what LiteRT's reference kernels give for them.

Needs ai-edge-litert. A case has the arrays NAME/file, NAME/x0... and NAME/y0..., which stack consecutive runs.
NAME/slack, if there is one, is the number of codes by which a result may differ.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from builders import refused_files
from operator_cases import CASES
from small_models import Model

RUNS = 3

Run = tuple[list[np.ndarray], list[np.ndarray]]


def sample(model: Model, end: dict[str, Any]) -> np.ndarray:
    kind, least = np.dtype(end["dtype"]), model.least_input
    if kind.kind == "f":
        reals = model.random.normal(size=end["shape"]) * 2
        return (np.abs(reals) if least else reals).astype(kind)
    if not end["quantization"][0]:
        return model.random.choice([-7, -3, -2, -1, 1, 2, 3, 7], end["shape"]).astype(kind)
    low = end["quantization"][1] + least if least else np.iinfo(kind).min
    return model.random.integers(low, np.iinfo(kind).max + 1, end["shape"]).astype(kind)


def arrays_of(name: str, file: bytes, runs: list[Run], slack: int) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for letter, side in zip("xy", zip(*runs, strict=True), strict=True):
        arrays |= {f"{letter}{i}": np.stack(column) for i, column in enumerate(zip(*side, strict=True))}
    arrays["file"] = np.frombuffer(file, np.uint8)
    if slack:
        arrays["slack"] = np.array(slack)
    return {f"{name}/{key}": array for key, array in arrays.items()}


def recorded(name: str, build: Callable[..., Any], slack: int) -> dict[str, np.ndarray]:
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
        for end, given in zip(judge.get_input_details(), inputs, strict=True):
            judge.set_tensor(end["index"], given)
        judge.invoke()
        runs.append((inputs, [judge.get_tensor(end["index"]) for end in judge.get_output_details()]))
    return arrays_of(name, file, runs, slack)


def main() -> None:
    arrays: dict[str, Any] = {}
    for name, (build, slack) in CASES.items():
        arrays |= recorded(name, build, slack)
    np.savez_compressed(Path(__file__).parent / "fixtures" / "recorded.npz", **arrays)
    np.savez_compressed(Path(__file__).parent / "fixtures" / "refused.npz", **refused_files())


if __name__ == "__main__":
    main()
