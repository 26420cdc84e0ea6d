"""Records the multipliers that Vela, the Ethos-U's compiler, derives. Needs ethos-u-vela."""

from importlib.metadata import version

import numpy as np
from cases import MILLION, Case, Integers, record
from ethosu.vela.scaling import quantise_scale, reduced_quantise_scale


def run(case: Case) -> Integers:
    derive = reduced_quantise_scale if case.settings["input_bits"] > 8 else quantise_scale
    return np.array([derive(ratio) for ratio in case.ratios().tolist()], np.int64)


def main() -> None:
    settings = [{"mantissa_bits": 33, "octaves": 32, "input_bits": bits} for bits in (8, 16)]
    cases = [Case("Multipliers", "ethos-u", (MILLION,), settings=chosen) for chosen in settings]
    record("vela", f"Vela {version('ethos-u-vela')}", [cases], run)


if __name__ == "__main__":
    main()
