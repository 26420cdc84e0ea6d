"""Exports a language model from Hugging Face with its key and value cache, for generate_text.py.

    python export_decoder.py FOLDER [--model HuggingFaceTB/SmolLM2-135M-Instruct]

It needs torch, transformers and onnx.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache


class WithFlatCache(torch.nn.Module):
    """ONNX has only tensors, so the cache goes in and out as a key and a value for each layer."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tokens: Any, mask: Any, positions: Any, *flat: Any) -> tuple[Any, ...]:
        cache = DynamicCache(list(zip(flat[::2], flat[1::2], strict=True)))
        logits = self.network(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *flattened(cache)


def flattened(cache: Any) -> list[Any]:
    return [part for layer in cache.layers for part in (layer.keys, layer.values)]


@torch.no_grad()
def export(name: str, folder: Path) -> None:
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation="eager").eval()

    tokens = torch.arange(7)[None]
    earlier, new = tokens[:, :4], tokens[:, 4:]
    past = flattened(network(earlier, use_cache=True).past_key_values)
    inputs = {"input_ids": {1: "new"}, "attention_mask": {1: "all"}, "position_ids": {1: "new"}}
    inputs |= {f"past.{index}": {2: "earlier"} for index in range(len(past))}
    torch.onnx.export(
        WithFlatCache(network).eval(),
        (new, torch.ones_like(tokens), new.clone(), *past),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=["logits", *(f"present.{index}" for index in range(len(past)))],
        dynamic_axes=inputs,
        dynamo=False,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    given = parser.parse_args()
    export(given.model, given.folder)
