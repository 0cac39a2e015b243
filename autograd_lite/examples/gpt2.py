"""Load distilgpt2 from Hugging Face, fine-tune it with LoRA on a UTF-8 text file, and sample from it.

Ctrl-C ends the training early. Without a file, it samples from the model as it was published.
"""

import argparse
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.extras import require
from autograd_lite.nn import functional as F

FILES = ("config.json", "tokenizer.json", "model.safetensors")
Past = list[ag.Tensor]  # a block's keys and values for the tokens so far


class Pretrained(nn.Module):
    """The frozen weight and bias that a file holds under `name`."""

    def __init__(self, weights: dict[str, Any], name: str) -> None:
        # The file's matrices are (inputs, outputs). Popping them frees each as soon as it is copied.
        self.weight = nn.Parameter(weights.pop(f"{name}.weight").T, False, np.float32)
        self.bias = nn.Parameter(weights.pop(f"{name}.bias"), False, np.float32)


class Linear(Pretrained):
    def forward(self, x: ag.Tensor) -> ag.Tensor:
        return F.linear(x, self.weight, self.bias)


class Norm(Pretrained):
    def forward(self, x: ag.Tensor) -> ag.Tensor:
        return F.layer_norm(x, x.shape[-1], self.weight, self.bias)


class LoRA(nn.Module):
    """A frozen layer plus a trained change of low rank, which starts at zero (Hu et al., 2021)."""

    def __init__(self, base: Linear, rank: int) -> None:
        outputs, inputs = base.weight.shape
        self.base = base
        self.down, self.up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: ag.Tensor) -> Any:
        return self.base(x) + self.up(self.down(x))


class Block(nn.Module):
    def __init__(self, weights: dict[str, Any], name: str, heads: int) -> None:
        self.heads = heads
        self.norm1, self.norm2 = Norm(weights, f"{name}.ln_1"), Norm(weights, f"{name}.ln_2")
        self.qkv: Any = Linear(weights, f"{name}.attn.c_attn")
        self.out = Linear(weights, f"{name}.attn.c_proj")
        self.mlp = nn.Sequential(
            Linear(weights, f"{name}.mlp.c_fc"), nn.GELU("tanh"), Linear(weights, f"{name}.mlp.c_proj")
        )

    def forward(self, x: ag.Tensor, past: Past | None) -> Any:
        batch, length, _ = x.shape
        q, k, v = self.qkv(self.norm1(x)).reshape(batch, length, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        if past:  # x is one new token, which may attend to all of them
            k, v = np.concatenate([past[0], k], axis=2), np.concatenate([past[1], v], axis=2)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=not past)
        if past is not None:
            past[:] = k, v
        x = x + self.out(attended.swapaxes(1, 2).reshape(x.shape))
        return x + self.mlp(self.norm2(x))


class GPT2(nn.Module):
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        if config.get("model_type") != "gpt2":
            raise ValueError(f"it is a {config.get('model_type')} model, not a GPT-2")
        require("ml_dtypes", "examples")  # teaches NumPy bfloat16
        weights = require("safetensors.numpy", "examples").load_file(folder / "model.safetensors")
        weights = {name.removeprefix("transformer."): weights.pop(name) for name in list(weights)}
        self.blocks = [Block(weights, f"h.{i}", config["n_head"]) for i in range(config["n_layer"])]
        self.norm = Norm(weights, "ln_f")
        self.tokens = nn.Parameter(weights.pop("wte.weight"), False, np.float32)
        self.positions = nn.Parameter(weights.pop("wpe.weight"), False, np.float32)

    def add_lora(self, rank: int) -> None:
        for block in self.blocks:
            block.qkv = LoRA(block.qkv, rank)

    def forward(self, codes: Any, pasts: list[Past] | None = None) -> Any:
        """The logits of the next token: after each of `codes`, or with `pasts` only after the last."""
        start = pasts[0][0].shape[2] if pasts and pasts[0] else 0
        x = F.embedding(codes, self.tokens) + self.positions[start : start + codes.shape[1]]
        for i, block in enumerate(self.blocks):
            x = block(x, pasts[i] if pasts else None)
        return F.linear(self.norm(x[:, -1] if pasts else x), self.tokens)


def locate(model: str) -> Path:
    """The folder of that name, or the one that the model of that name is downloaded to."""
    if Path(model).is_dir():
        return Path(model)
    return Path(require("huggingface_hub", "examples").snapshot_download(model, allow_patterns=list(FILES)))


def train_step(model: GPT2, optimizer: optim.Optimizer, windows: Any) -> float:
    optimizer.zero_grad()
    targets = windows[:, 1:].ravel()
    loss = F.cross_entropy(model(windows[:, :-1]).reshape(len(targets), -1), targets)
    loss.backward()
    optimizer.step()
    return loss.item()  # type: ignore[no-any-return]


def fine_tune(model: GPT2, codes: Any, options: argparse.Namespace) -> None:
    model.add_lora(options.rank)
    optimizer = optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=options.lr)
    context = min(options.context, len(model.positions), len(codes) - 1)
    with suppress(KeyboardInterrupt), require("tqdm", "examples").trange(options.steps) as bar:
        for _ in bar:
            starts = ag.rng().integers(len(codes) - context, size=(options.batch, 1))
            loss = train_step(model, optimizer, codes[starts + np.arange(context + 1)])
            bar.set_postfix(loss=f"{loss:.3f}", refresh=False)


@ag.no_grad()
def sample(model: GPT2, prompt: list[int], length: int, temperature: float = 0.8, top: int = 40) -> list[int]:
    codes, limit = list(prompt), len(model.positions)
    pasts: list[Past] = []
    for _ in range(length):
        new = codes[-1:]
        if not pasts or pasts[0][0].shape[2] == limit:  # out of positions: start again from the later half
            new, pasts = codes[-(limit // 2 if pasts else limit) :], [[] for _ in model.blocks]
        logits = model(np.array([new]), pasts)[0].numpy()
        best = np.argsort(logits)[-top:]
        noise = ag.rng().gumbel(size=len(best))  # makes the argmax a draw from the softmax
        codes.append(int(best[np.argmax(logits[best] / temperature + noise)]))
    return codes


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("text", type=Path, nargs="?", help="the file to fine-tune on")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2's name, or its folder")
    parser.add_argument("--prompt", default="The", help="how the sample begins")
    parser.add_argument("--sample", type=int, default=60, help="how many tokens to write")
    parser.add_argument("--steps", type=int, default=100, help="of training")
    parser.add_argument("--batch", type=int, default=4, help="windows of text in a step")
    parser.add_argument("--context", type=int, default=128, help="tokens in a window")
    parser.add_argument("--rank", type=int, default=8, help="of the change to each attention layer")
    parser.add_argument("--lr", type=float, default=2e-3, help="the learning rate")
    options = parser.parse_args(argv)
    if min(options.batch, options.context, options.rank) < 1 or not options.lr > 0:
        parser.error("--batch, --context, --rank and --lr must be positive")
    try:
        text = options.text.read_text("utf-8-sig") if options.text else ""
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {options.text} as UTF-8 text: {error}")
    try:
        folder = locate(options.model)
        model = GPT2(folder)
        vocabulary = (folder / "tokenizer.json").read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        parser.error(f"cannot load {options.model}, which needs {', '.join(FILES)}: {error}")
    tokenizer = require("tokenizers", "examples").Tokenizer.from_str(vocabulary)
    prompt, codes = tokenizer.encode(options.prompt).ids, np.array(tokenizer.encode(text).ids)
    if not prompt or (options.text and len(codes) < 2):
        parser.error("the prompt needs at least one token, and the text at least two")

    ag.manual_seed(0)
    if options.text:
        fine_tune(model, codes, options)
    print(tokenizer.decode(sample(model, prompt, options.sample)))


if __name__ == "__main__":
    main()
