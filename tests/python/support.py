"""Models and data for the tests, and the command, whose bits the package has to give."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/python/examples"
FASHION = ROOT / "examples/fashion"
FIXTURES = ROOT / "tests/cli/fixtures"

MODEL = FASHION / "model.onnx"
SAMPLES = np.load(FASHION / "calibration.npy")[:24]
DATA = np.load(FASHION / "data.npy")[:60]
LABELS = np.load(FASHION / "labels.npy")[:60]


def command(*words: object) -> str:
    return subprocess.run(["requant", *map(str, words)], check=True, capture_output=True, text=True).stdout


def onnx_model(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> main {graph}')


def rarest_token_model() -> onnx.ModelProto:
    """A decoder of four tokens. It predicts the one that it has seen least often, and the lowest of several such."""
    return onnx_model("""
        (int64[1, new] input_ids, int64[1, all] attention_mask, int64[1, new] position_ids, float[1, old, 4] "past.0")
        => (float[1, 1, 4] logits, float[1, all, 4] "present.0")
        <float[4, 4] table = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}, float[4] bias = {0.75, 0.5, 0.25, 0},
         int64[1] axis = {1}> {
            embedded = Gather(table, input_ids)
            "present.0" = Concat <axis = 1> ("past.0", embedded)
            weights = Cast <to = 1> (attention_mask)
            row = Unsqueeze(weights, axis)
            counts = MatMul(row, "present.0")
            logits = Sub(bias, counts)
        }""")
