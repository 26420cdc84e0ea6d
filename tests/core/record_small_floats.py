"""Writes small_floats.txt: digests of how ml_dtypes encodes and decodes each small float."""

import zlib
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

# With every high half, these low halves reach the ties of each format and both sides of them.
LOW_HALVES = (0, 1, 0x1000, 0x1001, 0x3000, 0x8000, 0x8001, 0xFFFF)

FORMATS: dict[str, Any] = {
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "float8_e5m2": ml_dtypes.float8_e5m2,
    "float8_e4m3": ml_dtypes.float8_e4m3fn,
    "float4_e2m1": ml_dtypes.float4_e2m1fn,
}


def line(name: str) -> str:
    kind = FORMATS[name]
    limits = ml_dtypes.finfo(kind)  # type: ignore[no-untyped-call]
    storage = f"uint{8 * np.dtype(kind).itemsize}"
    patterns = (np.arange(1 << 16)[:, None] << 16 | np.array(LOW_HALVES)).astype(np.uint32).ravel()
    numbers = patterns.view(np.float32)
    numbers = numbers[~np.isnan(numbers)]
    if name == "float8_e4m3":  # requant saturates, where ml_dtypes overflows to NaN
        numbers = numbers.clip(float(limits.min), float(limits.max))
    with np.errstate(over="ignore", invalid="ignore"):
        encoded = numbers.astype(kind).view(storage)
        decoded = np.arange(1 << limits.bits).astype(storage).view(kind).astype(np.float32)
    return f"{name} {zlib.crc32(encoded.tobytes())} {zlib.crc32(decoded[~np.isnan(decoded)].tobytes())}"


if __name__ == "__main__":
    Path(__file__).with_name("small_floats.txt").write_text("".join(f"{line(name)}\n" for name in FORMATS))
