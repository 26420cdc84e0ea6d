"""Quantizes a language model, and continues a prompt with it.

    python generate_text.py FOLDER TEXT_FILE "The capital of France is" [--tokens 32] [--output model.rq]

FOLDER is what export_decoder.py wrote, and TEXT_FILE is some prose to calibrate on. It needs transformers.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

import requant

SEQUENCES = 8
LENGTH = 64


def quantized(model: Path, prose: list[int]) -> requant.Model:
    """The cache, the mask and the positions follow from the tokens, so the samples are tokens alone."""
    sequences = np.array_split(np.array(prose[: SEQUENCES * LENGTH]), SEQUENCES)
    return requant.quantize(model, sequences, carry={"present.*": "past.*"}).model


def generate(decoder: requant.Decoder, tokens: list[int]) -> Iterator[int]:
    """The likeliest token, again and again."""
    while True:
        logits = decoder.run(np.array([tokens]))[0]
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    from transformers import AutoTokenizer

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--output", type=Path, help="where to keep the quantized model")
    given = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(given.folder)
    model = quantized(given.folder / "model.onnx", tokenizer.encode(given.text.read_text("utf-8")))
    if given.output:
        model.save(given.output)

    prompt = tokenizer.encode(given.prompt)
    continuation = islice(generate(requant.Decoder(model), prompt), given.tokens)
    print(tokenizer.decode([*prompt, *continuation]))


if __name__ == "__main__":
    main()
