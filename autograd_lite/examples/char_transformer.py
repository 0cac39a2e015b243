"""Train a character-level transformer on a UTF-8 text file, then sample from it.

Ctrl-C saves and stops. The same command then carries on as if it had never stopped.
"""

import argparse
import signal
import threading
from pathlib import Path
from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.extras import require
from autograd_lite.nn import functional as F

CONTEXT, BATCH = 64, 16


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
            nn.Dropout(0.1),
        )

    def forward(self, x: ag.Tensor) -> Any:
        h = self.norm(x)
        x = x + self.attention(h, h, h, need_weights=False, is_causal=True)[0]
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self, symbols: int, width: int = 64, heads: int = 4, depth: int = 2) -> None:
        self.symbol, self.position = nn.Embedding(symbols, width), nn.Embedding(CONTEXT, width)
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(depth)])
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, symbols))

    def forward(self, codes: Any) -> Any:
        return self.head(self.blocks(self.symbol(codes) + self.position(np.arange(codes.shape[1]))))


@ag.no_grad()
def sample(model: nn.Module, prompt: list[int], length: int) -> list[int]:
    codes, random = list(prompt), np.random.default_rng(0)
    for _ in range(length):
        logits = model(np.array([codes[-CONTEXT:]]))[0, -1].numpy()
        codes.append(int(np.argmax(logits / 0.8 + random.gumbel(size=len(logits)))))  # a draw from softmax
    return codes


def train(model: nn.Module, optimizer: optim.Optimizer, codes: Any, step: int) -> float:
    context = min(CONTEXT, len(codes) - 1)
    starts = np.random.default_rng(step).integers(len(codes) - context, size=(BATCH, 1))
    window = codes[starts + np.arange(context + 1)]
    optimizer.zero_grad()
    loss = F.cross_entropy(model(window[:, :-1]).reshape(BATCH * context, -1), window[:, 1:].ravel())
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return float(loss)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--sample", type=int, default=400, help="how many characters to write")
    parser.add_argument("--checkpoint", type=Path, help="by default NAME.npz in the current folder")
    options = parser.parse_args(argv)
    path = options.checkpoint or Path(f"{options.text.name}.npz")
    try:
        text = options.text.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {options.text} as UTF-8 text: {error}")
    if len(text) < 2:
        parser.error(f"{options.text} needs at least two characters")
    points, codes = np.unique(np.frombuffer(text.encode("utf-32-le"), "<u4"), return_inverse=True)
    alphabet = "".join(map(chr, points))

    ag.manual_seed(0)
    model = Transformer(len(alphabet))
    optimizer = optim.AdamW(model.parameters(), lr=3e-3)
    step = 0
    if path.exists():
        if ag.load(path).get("alphabet") != alphabet:
            parser.error(f"{path} was trained on another text: choose another --checkpoint")
        step = ag.load(path, model=model, optimizer=optimizer)["step"]
        print(f"resuming from step {step}")

    stop = threading.Event()  # Ctrl-C waits for the end of a step, where the state is consistent
    outer = signal.signal(signal.SIGINT, lambda *_: stop.set())
    with require("tqdm", "examples").tqdm(total=options.steps, initial=step) as bar:
        while step < options.steps and not stop.is_set():
            bar.set_postfix(loss=f"{train(model, optimizer, codes, step):.3f}", refresh=False)
            bar.update()
            step += 1
            if step % 200 == 0:
                ag.save(path, model=model, optimizer=optimizer, step=step, alphabet=alphabet)
    ag.save(path, model=model, optimizer=optimizer, step=step, alphabet=alphabet)
    signal.signal(signal.SIGINT, outer)
    if stop.is_set():
        print(f"saved step {step} to {path}: run the same command to carry on")
    else:
        print("".join(alphabet[code] for code in sample(model.eval(), codes[:8].tolist(), options.sample)))


if __name__ == "__main__":
    main()
