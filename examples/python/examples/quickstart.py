"""Quantizes the model of examples/fashion, and runs it. Start it in that folder."""

import numpy as np

import requant

result = requant.quantize("model.onnx", np.load("calibration.npy"))
scores = requant.Session(result.model).run(np.load("data.npy")[:1])[0]
print(f"{result.sqnr_db:.1f} dB", *scores[0])
