"""distilgpt2 beside `transformers` on PyTorch: its logits, and a LoRA training step's time and memory."""

import argparse
import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from . import harness
from .harness import OURS

RANK = 8


def published(folder):
    """With no dropout, as in the example, and with PyTorch's fused GELU in place of the slower default."""
    from transformers import GPT2LMHeadModel

    options = {"activation_function": "gelu_pytorch_tanh", "use_cache": False}
    return GPT2LMHeadModel.from_pretrained(folder, **options).eval().requires_grad_(False)


@dataclass
class LoRAStep:
    folder: Path
    batch: int
    context: int

    def windows(self):
        return np.random.default_rng(0).integers(50257, size=(self.batch, self.context + 1))

    def logits(self, library):
        if library == OURS:
            from autograd_lite.examples import gpt2

            return gpt2.GPT2(self.folder)(self.windows()[:1]).numpy()
        import torch

        return published(self.folder)(torch.tensor(self.windows()[:1])).logits.numpy()

    def build(self, library):
        windows = self.windows()
        if library == OURS:
            from autograd_lite import optim
            from autograd_lite.examples import gpt2

            model = gpt2.GPT2(self.folder)
            model.add_lora(RANK)
            optimizer = optim.AdamW([p for p in model.parameters() if p.requires_grad])
            return lambda: gpt2.train_step(model, optimizer, windows)

        import torch
        from torch import nn

        model, changes, width = published(self.folder), nn.ModuleList(), 768
        for parameter in model.parameters():
            parameter.data = parameter.data.clone()  # in memory, as ours are, and not mapped from the file
        for block in model.transformer.h:
            change = nn.Sequential(nn.Linear(width, RANK, bias=False), nn.Linear(RANK, 3 * width, bias=False))
            nn.init.zeros_(change[1].weight)
            block.attn.c_attn.register_forward_hook(lambda _, args, out, f=change: out + f(args[0]))
            changes.append(change)
        optimizer, codes = torch.optim.AdamW(changes.parameters()), torch.tensor(windows)

        def step():
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(
                model(codes[:, :-1]).logits.flatten(0, 1), codes[:, 1:].ravel()
            )
            loss.backward()
            optimizer.step()
            return loss.item()

        return step


def main():
    from autograd_lite.examples.gpt2 import locate

    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpt2", description=__doc__)
    parser.add_argument("measure", choices=["logits", "time", "memory"])
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--context", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    row = LoRAStep(locate("distilbert/distilgpt2"), options.batch, options.context)
    libraries = [OURS, "torch"]
    with harness.Arena(options.rounds, hidden=[]) as arena:
        if options.measure == "logits":
            ours, theirs = (arena.call(name, row.logits, name) for name in libraries)
            print(f"largest difference: {abs(ours - theirs).max():.1e}")
        elif options.measure == "time":
            ours, theirs = arena.times(row, libraries).values()
            ratio = statistics.median(b / a for a, b in zip(ours, theirs))
            print(f"{statistics.median(ours):.3f} s against {statistics.median(theirs):.3f} s: {ratio:.2f}×")
        else:
            for name in libraries:
                added = arena.call(name, harness.peak_memory, row, name)
                total = arena.call(name, harness.memory_status, "VmHWM")
                print(f"{name}: the steps add {added:.0f} MiB, for a peak of {total:.0f} MiB")


if __name__ == "__main__":
    main()
