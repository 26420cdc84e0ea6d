"""Records what gemmlowp's fixed-point output stage computes. Needs g++ and libgemmlowp-dev."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from cases import Case, Integers, record

PROGRAM = """
#include <cstdio>
#include <gemmlowp/public/gemmlowp.h>

int main() {
  using stage_type = gemmlowp::OutputStageScaleInt32ByFixedPointAndExponent;
  using block = gemmlowp::RegisterBuffer<std::int32_t, 1>;
  std::int32_t given[3];  // sum, mantissa, shift
  while (std::fread(given, sizeof given, 1, stdin) == 1) {
    const stage_type stage{given[1], 31 - given[2], 0};
    const auto result = gemmlowp::OutputStageEvalBufferImpl<stage_type, block>(stage).Eval({given[0]});
    std::fwrite(result.reg, sizeof(std::int32_t), 1, stdout);
  }
}
"""


def run(case: Case) -> Integers:
    triples = np.stack(np.broadcast_arrays(*case.rescale_inputs()), axis=-1).astype(np.int32)
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "rescale"
        compiler = ["g++", "-DGEMMLOWP_ALLOW_SLOW_SCALAR_FALLBACK", "-x", "c++", "-", "-o", str(program)]
        subprocess.run(compiler, input=PROGRAM.encode(), check=True)
        output = subprocess.run([program], input=triples.tobytes(), check=True, capture_output=True)
    return np.frombuffer(output.stdout, np.int32).astype(np.int64).clip(-32768, 32767)


def main() -> None:
    settings = {"mantissa_bits": 31, "sum_bits": 32}
    # TFL is the Ethos-U's name for gemmlowp's rounding.
    cases = [Case("Rescale", name, (256, 4096), settings=settings) for name in ("tflite", "ethos-u")]
    record("gemmlowp", "gemmlowp's OutputStageScaleInt32ByFixedPointAndExponent", [cases], run)


if __name__ == "__main__":
    main()
