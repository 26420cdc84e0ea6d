#!/usr/bin/env python3
"""Measures the kernels and whole models beside their peers, and redraws the tables and charts of docs/performance.md.

Each FOLDER is as export_models.py writes it. Timing models needs numpy and onnx. Their peers are the packages
onnxruntime, openvino with nncf, and ai-edge-litert; one that is not installed is skipped.
"""

import argparse
import platform
import re
from pathlib import Path

import kernel_speed
from drawing import Part

ROOT = Path(__file__).resolve().parent.parent


def processor() -> str:
    description = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.+)$", description.read_text(), re.M) if description.exists() else None
    return found[1] if found else platform.machine()


def redraw(page: Path, name: str, part: Part) -> None:
    """Replaces what lies between <!-- NAME --> and <!-- /NAME -->, and writes the chart beside the page."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = page.read_text().partition(opening)
    _, found, after = rest.partition(closing)
    print(part.markdown, end="\n\n")
    if not found:
        raise SystemExit(f"{page} has no {opening} followed by {closing}")
    chart = page.with_name(f"{page.stem}-{name}.svg")
    chart.write_text(part.chart)
    body = f"{processor()}, {part.markdown}\n\n![Speed ratios of the {name}]({chart.name})"
    page.write_text(f"{before}{opening}\n{body}\n{closing}{after}")


def named_file(text: str) -> tuple[str, Path]:
    name, _, file = text.partition("=")
    if not name or not file:
        raise argparse.ArgumentTypeError(f"{text} is not NAME=FILE")
    return name, Path(file)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER", help="without any, only kernels are timed")
    parser.add_argument("--skip-kernels", action="store_true", help="time only the models")
    parser.add_argument("--rounds", type=int, default=9, help="how often each contender takes its turn")
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin/requant")
    parser.add_argument("--kernels", type=Path, default=ROOT / "build/bin/bench-kernels", metavar="PROGRAM")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/performance.md")
    parser.add_argument(
        "--tflite",
        type=named_file,
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="what LiteRT runs for the FOLDER of that name (default: its model.tflite, if it has one)",
    )
    parser.add_argument(
        "--quantized",
        type=Path,
        metavar="FOLDER",
        help="keep each quantized model here as NAME.rq, and reuse any that is here already",
    )
    arguments = parser.parse_args()

    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.skip_kernels and not arguments.folders:
        parser.error("--skip-kernels leaves nothing to time without a FOLDER")
    for name, _ in arguments.tflite:
        if all(folder.name != name for folder in arguments.folders):
            parser.error(f"--tflite names {name}, which is the name of no FOLDER")
    needed = [arguments.page, *(folder / "model.onnx" for folder in arguments.folders)]
    needed += [file for _, file in arguments.tflite]
    needed += [] if arguments.skip_kernels else [arguments.kernels]
    needed += [arguments.program] if arguments.folders else []
    for path in needed:
        if not path.is_file():
            parser.error(f"{path} is missing")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if not arguments.skip_kernels:
        redraw(arguments.page, "kernels", kernel_speed.measure(arguments.kernels.resolve(), arguments.rounds))
    if arguments.folders:
        import model_speed  # only this part needs numpy and onnx

        if arguments.quantized:
            arguments.quantized.mkdir(parents=True, exist_ok=True)
        models = model_speed.measure(
            arguments.program.resolve(),
            arguments.folders,
            arguments.rounds,
            dict(arguments.tflite),
            arguments.quantized,
        )
        redraw(arguments.page, "models", models)


if __name__ == "__main__":
    main()
