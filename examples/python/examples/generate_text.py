"""Quantizes a language model, and continues a prompt with it.

    python generate_text.py FOLDER TEXT_FILE "The capital of France is" [--tokens 32] [--output model.rq]

FOLDER is what export_decoder.py wrote, and TEXT_FILE is some prose to calibrate on. It needs tokenizers.
"""

import argparse
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import requant

SEQUENCES = 8
LENGTH = 64


def generate(decoder: requant.Decoder, tokens: list[int]) -> Iterator[int]:
    """The likeliest token, again and again."""
    while True:
        logits = decoder.run(np.array([tokens]))[0]
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--output", type=Path, help="where to keep the quantized model")
    given = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(given.folder / "tokenizer.json"))
    prose = tokenizer.encode(given.text.read_text("utf-8")).ids[: SEQUENCES * LENGTH]
    sequences = np.array_split(np.array(prose), SEQUENCES)
    result = requant.quantize(given.folder / "model.onnx", sequences, carry={"present.*": "past.*"})
    if given.output:
        result.save(given.output)

    prompt = tokenizer.encode(given.prompt).ids
    continuation = islice(generate(requant.Decoder(result.model), prompt), given.tokens)
    print(tokenizer.decode([*prompt, *continuation]))


if __name__ == "__main__":
    main()
