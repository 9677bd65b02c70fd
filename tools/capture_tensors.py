#!/usr/bin/env python3
"""Captures what training would send, from a Hugging Face language model, for
`braid try --data`.

Needs torch and transformers, and no GPU. Each file holds up to 16 MiB of raw
values, and its name ends in their type. In a gradient's name, `r1` is one
rank's share of the average and `r4` the sum of four shares.
"""

from __future__ import annotations

import argparse
import ctypes
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module

EXAMPLES = """\
Examples:
  python tools/capture_tensors.py distilbert/distilgpt2 tensors
  braid try --net both --rate-mbit 1000 --data tensors/grads.r1.bf16"""
RANKS = 4
SEQUENCES = 2
SEQUENCE_TOKENS = 128
SLICES = 32
SLICE_BYTES = 512 << 10  # As NCCL's messages are.
LOSS_SCALE = 1024  # Without it, most fp16 gradients would be zero.


def slice_starts(values: int, length: int) -> list[int]:
    """Of slices that are spread evenly over the values, and do not overlap."""
    places = max(values // length, 1)
    slices = min(SLICES, places)
    return [index * (places - 1) // max(slices - 1, 1) * length for index in range(slices)]


def sample(tensors: Iterable[Tensor]) -> Tensor:
    import torch

    values = torch.cat([tensor.detach().flatten() for tensor in tensors])
    length = SLICE_BYTES // values.element_size()
    return torch.cat([values[start : start + length] for start in slice_starts(len(values), length)])


def load_model(name: str) -> Module:
    import transformers

    config = transformers.AutoConfig.from_pretrained(name)
    is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    kind = transformers.AutoModelForMaskedLM if is_masked else transformers.AutoModelForCausalLM
    return kind.from_pretrained(name).float().train()


def load_batches(name: str, text: str) -> Tensor:
    """One for each rank."""
    import torch
    import transformers

    needed = RANKS * SEQUENCES * SEQUENCE_TOKENS
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(text, add_special_tokens=False, truncation=True, max_length=needed).input_ids
    if len(tokens) < needed:
        raise ValueError(f"the text has {len(tokens)} tokens; give --text a file with {needed} or more")
    return torch.tensor(tokens).view(RANKS, SEQUENCES, SEQUENCE_TOKENS)


def gradients(model: Module, batch: Tensor, *, autocast: bool) -> list[Tensor]:
    import torch

    model.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        loss = model(batch, labels=batch).loss
    loss.backward()
    return [parameter.grad for parameter in model.parameters() if parameter.grad is not None]


def gradient_samples(model: Module, batch: Tensor) -> dict[str, Tensor]:
    """By the file's name, with a gap for the number of ranks."""
    exact = gradients(model, batch, autocast=False)
    return {
        "grads.r{}.fp32": sample(exact),
        "grads.r{}.bf16": sample(gradient.bfloat16() for gradient in exact),
        "grads.r{}.fp16": sample((gradient * LOSS_SCALE).half() for gradient in exact),
        "grads-autocast.r{}.fp32": sample(gradients(model, batch, autocast=True)),
    }


def capture(model: Module, batches: Tensor) -> Iterator[tuple[str, Tensor]]:
    import torch

    torch.manual_seed(0)
    yield "weights.bf16", sample(parameter.bfloat16() for parameter in model.parameters())
    with torch.no_grad():
        states = model(batches.flatten(0, 1), output_hidden_states=True).hidden_states
    yield "activations.bf16", sample(state.bfloat16() for state in states)

    sums: dict[str, Tensor] = {}
    for ranks, batch in enumerate(batches, start=1):
        for name, values in gradient_samples(model, batch).items():
            sums[name] = sums.get(name, 0) + values / RANKS
            if ranks in (1, RANKS):
                yield name.format(ranks), sums[name]


def save(values: Tensor, path: Path) -> None:
    """In one step, since a raw file that was cut short would pass for a whole one."""
    draft = path.with_name(path.name + ".part")
    draft.write_bytes(ctypes.string_at(values.data_ptr(), values.nbytes))
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a name on the hub, such as distilbert/distilgpt2, or a model's folder")
    parser.add_argument("folder", type=Path, help="a new or empty folder for the files")
    parser.add_argument(
        "--text", type=Path, metavar="FILE", help="UTF-8 text to train on (default: Python's own manual)"
    )
    arguments = parser.parse_args()
    try:
        if arguments.folder.exists() and any(arguments.folder.iterdir()):
            raise ValueError(f"{arguments.folder} is not empty; name a new folder")
        text = arguments.text.read_text("utf-8-sig") if arguments.text else "\n".join(topics.values())
        batches = load_batches(arguments.model, text)
        model = load_model(arguments.model)
        arguments.folder.mkdir(parents=True, exist_ok=True)
        for name, values in capture(model, batches):
            save(values, arguments.folder / name)
            print(f"{arguments.folder / name}: {len(values)} values", flush=True)
    except ModuleNotFoundError as error:
        sys.exit(f"{parser.prog}: {error}; run `pip install torch transformers`")
    except UnicodeDecodeError:
        sys.exit(f"{parser.prog}: {arguments.text} is not UTF-8 text; save it as that")
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
