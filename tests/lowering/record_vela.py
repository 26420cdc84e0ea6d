#!/usr/bin/env python3
"""Asks Vela where it puts seeded models of one operator, and compares that with what requant accepts.

    record_vela.py build/tests/test-single-operators [FIRST_SEED COUNT]

Without seeds it rewrites vela_verdicts.txt, which vela_test.cpp reads. Needs ethos-u-vela.
"""

import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from ethosu.vela import vela

RECORDED_SEEDS = ("0", "340")
PATIENCE_S = 30
CONFIGURATIONS = {"ethos-u55": "ethos-u55-128", "ethos-u65": "ethos-u65-256", "ethos-u85": "ethos-u85-256"}


def ask_vela(file: Path, configuration: str) -> str:
    """It runs in a process of its own, since it aborts on some files."""
    log = file.with_suffix(".log")
    child = os.fork()
    if child == 0:
        with log.open("w") as printed:
            os.dup2(printed.fileno(), 1)
            os.dup2(printed.fileno(), 2)
            signal.alarm(PATIENCE_S)
            try:
                vela.main([str(file), "--accelerator-config", configuration, "--output-dir", str(file.parent)])
            finally:
                sys.stdout.flush()
                os._exit(0)
    os.waitpid(child, 0)
    counts = re.findall(r"CPU operators = (\d+)", log.read_text())
    return "fails" if not counts else "npu" if counts[0] == "0" else "cpu"


class Verdicts:
    def __init__(self) -> None:
        self.known: dict[tuple[str, bytes], str] = {}

    def of(self, file: Path, configuration: str) -> str:
        if not file.exists():
            return "unwritten"
        key = configuration, hashlib.sha256(file.read_bytes()).digest()
        if key not in self.known:
            self.known[key] = ask_vela(file, configuration)
        return self.known[key]


def main() -> None:
    rows: dict[str, list[str]] = {}
    totals: Counter[str] = Counter()
    verdicts = Verdicts()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.argv[1], *(sys.argv[2:] or RECORDED_SEEDS), folder]
        for line in subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines():
            seed, op, scheme, label, ours = line.split(" ", 4)
            theirs = verdicts.of(Path(folder) / f"{seed}-{label}.tflite", CONFIGURATIONS[label.removesuffix("-plain")])
            rows.setdefault(f"{seed} {op} {scheme}", []).append(theirs)
            agrees = (ours == "accepted") == (theirs == "npu")
            totals[theirs if agrees else "disagreements"] += 1
            if not agrees:
                print(f"{line}; Vela: {theirs}", flush=True)
    print(dict(totals))
    if not sys.argv[2:]:
        lines = (f"{case} {' '.join(found)}\n" for case, found in rows.items())
        (Path(__file__).parent / "vela_verdicts.txt").write_text("".join(lines))
    sys.exit(1 if totals["disagreements"] else 0)


if __name__ == "__main__":
    main()
