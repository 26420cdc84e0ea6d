"""LiteRT as a peer, on a .tflite twin of the model. Its interpreter hands the work to XNNPACK by default."""

from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from peer import Precision, Runner, Subject, Variant


def version() -> str:
    return metadata.version("ai-edge-litert")


def precision_of(twin: Path) -> Precision:
    tensors = Interpreter(model_path=str(twin)).get_tensor_details()
    return "int8" if any(tensor["dtype"] in (np.int8, np.uint8) for tensor in tensors) else "float"


def load(twin: Path, threads: int) -> Runner:
    """The inputs are noise, since a twin's layout and types may differ from those of the samples."""
    interpreter = Interpreter(model_path=str(twin), num_threads=threads)
    interpreter.allocate_tensors()
    random = np.random.default_rng(1)
    for tensor in interpreter.get_input_details():
        noise = random.integers(128, size=tensor["shape"])
        interpreter.set_tensor(tensor["index"], noise.astype(tensor["dtype"]))
    return interpreter.invoke


def variants(subject: Subject) -> list[Variant]:
    twin = subject.tflite
    if twin is None:
        raise FileNotFoundError("the model has no .tflite twin")
    precision = precision_of(twin)
    return [Variant(f"XNNPACK {precision}", precision, lambda: partial(load, twin))]
