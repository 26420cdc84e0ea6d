"""Counts, with llvm-mca, the cycles of the matrix products' inner loops on cores that need not be at hand.

A loop's limit is the time for which its arithmetic alone would hold the busiest port, without the loads, shuffles and
counters around it. llvm-mca takes every load to hit the first-level cache.
Needs g++, g++-aarch64-linux-gnu, libxsimd-dev and llvm-19.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
ITERATIONS = 500
X86 = "x86_64-linux-gnu"
ARM = "aarch64-linux-gnu"

# The instructions that do the arithmetic, and the products that each has for every 128 bits of its register.
PRODUCTS = {
    "vpdpbusd": 16,
    "vpdpwssd": 8,
    "vpmaddubsw": 16,
    "vpmaddwd": 8,
    "vpaddd": 0,
    "usmmla": 32,
    "sdot": 16,
    "smlal": 4,
    "smlal2": 4,
}

# Part of a tile loop's mangled name, and the kernels that run it.
FORMS = {"byte_(quads|matrices)": "bytes", "int16_pairsIa": "widen", "int16_pairsIs": "widen, 16-bit weights"}


class InstructionSet(NamedTuple):
    name: str
    triple: str
    cores: tuple[str, ...]

    def flags(self) -> list[str]:
        """Those of the compiled library."""
        listed = (ROOT / "examples/library/kernels.cmake").read_text()
        found = re.search(rf"set\(flags_of_{self.name} ([^)]*)\)", listed)
        return found[1].split() if found else []


SETS = (
    InstructionSet("avx512_vnni", X86, ("icelake-server", "znver4")),
    InstructionSet("avx512_bw", X86, ("skylake-avx512",)),
    InstructionSet("neon_i8mm", ARM, ("neoverse-n2", "neoverse-v2")),
    InstructionSet("neon_dot", ARM, ("neoverse-n1", "neoverse-v2")),
    InstructionSet("neon", ARM, ("neoverse-n1",)),
)


def assembly(isa: InstructionSet, compiler: str) -> str:
    driver = [f"{isa.triple}-g++"] if compiler == "g++" else [compiler, f"--target={isa.triple}"]
    flags = ["-std=c++20", "-O2", f"-DREQUANT_SET={isa.name}", f"-I{ROOT}/include", "-idirafter", "/usr/include"]
    command = [*driver, *flags, *isa.flags(), "-S", "-o", "-", str(ROOT / "bench/inner_loops.cpp")]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def innermost_loops(source: str, function: str) -> Iterator[list[str]]:
    """The runs of instructions from a label to a branch back to it, in the functions whose names match."""
    is_inside = False
    label = ""
    body: list[str] = []
    for line in source.splitlines():
        words = re.split(r"\s(?:#\s|//)", line)[0].split()
        if not words:
            continue
        if words[0].endswith(":"):
            label, body = words[0][:-1], []
            is_inside = is_inside if label.startswith(".") else re.search(function, label) is not None
        elif words[0][0].isalpha():
            body.append(" ".join(words))
            if is_inside and words[-1] == label:
                yield body.copy()


def arithmetic(loop: list[str]) -> list[str]:
    return [line for line in loop if line.split()[0] in PRODUCTS]


def products(loop: list[str]) -> int:
    multiplies_bytes = any(line.startswith("vpmaddubsw") for line in loop)  # vpmaddwd then only widens
    counted = [line for line in arithmetic(loop) if not (multiplies_bytes and line.startswith("vpmaddwd"))]
    return sum(PRODUCTS[line.split()[0]] * (4 if "zmm" in line else 1) for line in counted)


def cycles(loop: list[str], triple: str, core: str, mca: str) -> tuple[float, float]:
    """For one pass: in all, and on the busiest port."""
    views = ["-all-views=0", "-summary-view", "-resource-pressure"]
    command = [mca, f"-mtriple={triple}", f"-mcpu={core}", f"-iterations={ITERATIONS}", *views]
    report = subprocess.run(command, input="\n".join(loop), check=True, capture_output=True, text=True).stdout
    total = report.partition("Total Cycles:")[2].split()[0]
    pressures = report.partition("Resource pressure per iteration:")[2].splitlines()[2].split()
    return float(total) / ITERATIONS, max(float(pressure) for pressure in pressures if pressure != "-")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(isa.name for isa in SETS)}; all by default")
    parser.add_argument("--compiler", default="g++", help="g++, or a clang++")
    parser.add_argument("--mca", default="llvm-mca-19")
    parser.add_argument("--show", action="store_true", help="print each loop")
    arguments = parser.parse_args()

    print("| Set | Kernel | Core | Instructions | Cycles | Products a cycle | Of the multipliers' limit |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for isa in SETS:
        if arguments.sets and isa.name not in arguments.sets:
            continue
        source = assembly(isa, arguments.compiler)
        for form, kernel in FORMS.items():
            loop = max(innermost_loops(source, form), key=products, default=None)
            if loop is None:
                continue
            for core in isa.cores:
                taken, _ = cycles(loop, isa.triple, core, arguments.mca)
                _, least = cycles(arithmetic(loop), isa.triple, core, arguments.mca)
                figures = f"{len(loop)} | {taken:.1f} | {products(loop) / taken:.1f} | {100 * least / taken:.0f} %"
                print(f"| `{isa.name.replace('_', '-')}` | {kernel} | {core} | {figures} |")
            if arguments.show:
                print("\n".join(loop))
    return 0


if __name__ == "__main__":
    sys.exit(main())
