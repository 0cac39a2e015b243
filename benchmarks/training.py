"""Whole training steps, from plain arrays to updated weights."""

import random
import timeit
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cache

import numpy as np

from . import models, peers


@dataclass
class Step:
    name: str
    model: Callable  # of `nn` and the options
    options: dict  # with "words", the input is indices below that
    shape: tuple  # of one sample
    _: KW_ONLY
    batch: int = 64
    dtype: str = "float32"
    optimizer: str = "Adam"
    target: str = "class"  # or a class for each "token", the "input" itself, or a "number"
    inference: bool = False

    def __str__(self):
        unusual = [item for item in (self.dtype, self.optimizer) if item not in ("float32", "Adam")]
        return ", ".join([f"{self.name}; batch {self.batch}", *unusual])

    def data(self):
        generator, shape = np.random.default_rng(0), (self.batch, *self.shape)
        words = self.options.get("words")
        x = (
            generator.integers(words, size=shape)
            if words
            else generator.normal(size=shape).astype(self.dtype)
        )
        return x, {
            "class": generator.integers(10, size=self.batch),
            "token": generator.integers(words or 10, size=self.batch * self.shape[0]),
            "input": x,
            "number": generator.normal(size=self.batch).astype(self.dtype),
        }[self.target]

    def network(self, nn):
        return self.model(nn, **self.options)

    def loss(self, F, out, y):
        if self.target in ("input", "number"):
            return F.mse_loss(out, y)
        return F.cross_entropy(out.reshape(len(y), -1) if self.target == "token" else out, y)

    def build(self, library):
        if library not in ("autograd_lite", "torch", "tuned", "torch.compile"):
            return peers.training_step(library, self)
        (x, y), options = self.data(), {"momentum": 0.9} if self.optimizer == "SGD with momentum" else {}
        if library == "autograd_lite":
            import autograd_lite as package

            package.manual_seed(0)
            model, tensor = self.network(package.nn).astype(self.dtype), np.asarray
        else:
            import torch as package

            package.manual_seed(0)
            model, tensor = self.network(package.nn).to(getattr(package, self.dtype)), package.from_numpy
            if library != "torch":
                layout = package.channels_last_3d if x.ndim == 5 else package.channels_last
                model, options = model.to(memory_format=layout), options | {"fused": True}
            if library == "torch.compile":
                package.compiler.reset()
                model = package.compile(model)
        optimizer = getattr(package.optim, self.optimizer.split()[0])(model.parameters(), lr=1e-4, **options)
        model.train(not self.inference)

        def step():
            optimizer.zero_grad()
            self.loss(package.nn.functional, model(tensor(x)), tensor(y)).backward()
            optimizer.step()

        return package.no_grad()(lambda: model(tensor(x))) if self.inference else step


@cache
def peak_flops(dtype):
    square = np.ones((1500, 1500), dtype)
    return 2 * 1500**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=7))


def floor(row):
    """The seconds that the products take at BLAS's best rate. A backward pass counts as two forward ones."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    # PyTorch's fused float32 LSTM and its fused attention would hide their products from the counter.
    model, x = row.network(torch.nn).double(), torch.from_numpy(row.data()[0])
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(x.double() if x.is_floating_point() else x)
    return (1 if row.inference else 3) * counter.get_total_flops() / peak_flops(row.dtype)


@dataclass
class Loop:
    """`y = tanh(y*x + 0.1)` over and over, and backward."""

    steps: int
    size: int = 0  # 0 for scalars

    def __str__(self):
        return f"Loop of {self.steps:,} × tanh(y*x + 0.1) on " + (
            f"vectors of {self.size}" if self.size else "scalars"
        )

    def build(self, library):
        start = np.full((self.size,) if self.size else (), 0.5)

        def f(x, tanh):
            y = x
            for _ in range(self.steps):
                y = tanh(y * x + 0.1)
            return y.sum()

        if library == "autograd_lite":
            from autograd_lite import Tensor

            return lambda: f(Tensor(start, requires_grad=True), np.tanh).backward()
        if library in ("torch", "tuned"):
            import torch

            return lambda: f(torch.tensor(start, requires_grad=True), torch.tanh).backward()
        if library == "autograd":
            import autograd
            import autograd.numpy

            return lambda: autograd.grad(f)(start, autograd.numpy.tanh)
        return None


def dashed(numbers):
    return "-".join(map(str, numbers))


def mlp(sizes, activation="ReLU", **how):
    return Step(
        f"MLP {dashed(sizes)}", models.mlp, {"sizes": sizes, "activation": activation}, (sizes[0],), **how
    )


def cnn(name, channels, size, kernel=3, padding=(1, 1), dense=(10,), **more):
    how = {key: more.pop(key) for key in ("batch", "dtype", "optimizer") if key in more}
    options = {"channels": channels, "size": size, "kernel": kernel, "padding": padding, "dense": dense}
    shape = (channels[0], *[size] * more.get("axes", 2))
    return Step(f"{name} {dashed(channels)} on {size}", models.cnn, options | more, shape, **how)


def images(name, model, width, size, channels=3, **how):
    return Step(f"{name} {width} wide on {size}", model, {"width": width}, (channels, size, size), **how)


def series(name, model, features, hidden, length, options=(), **how):
    options = dict(options, features=features, hidden=hidden)
    return Step(f"{name} {features}-{hidden}, {length} steps", model, options, (length, features), **how)


def text(name, model, words, width, length, **how):
    name = f"{name} {words:,} × {width}, {length} tokens"
    return Step(name, model, {"words": words, "width": width}, (length,), **how)


def standard():
    """Well-known models, in fixed shapes."""
    return [
        Loop(1000),
        mlp([2, 16, 16, 10], "Tanh"),
        mlp([784, 256, 128, 10]),
        cnn("LeNet-5", [1, 6, 16], 28, 5, [2, 0], [120, 84, 10]),
        cnn("CNN", [1, 32, 64], 28, dense=[128, 10]),
    ]


def drawn(seed):
    """One of each kind of model, in shapes drawn from `seed`."""
    n = random.Random(seed).randint
    return [*dense_rows(n), *image_rows(n), *recurrent_rows(n), *text_rows(n)]


MOMENTUM = {"optimizer": "SGD with momentum"}


def dense_rows(n):
    features, width, code = n(60, 140), n(120, 280), n(96, 160)
    return [
        Loop(n(500, 1500)),
        Loop(n(200, 600), n(3, 40)),
        mlp([n(2, 12), n(16, 40), n(16, 40), 10], "Tanh", batch=25, dtype="float64", **MOMENTUM),
        mlp([n(20, 100), n(50, 130), n(50, 130), 10], batch=1),
        mlp([n(300, 900), n(150, 400), n(80, 200), 10]),
        mlp([n(300, 900), n(800, 1024), n(800, 1024), 10], batch=256, **MOMENTUM),
        Step(
            f"MLP, batch norm and dropout {features}-{width}",
            models.regularized_mlp,
            {"features": features, "width": width},
            (features,),
        ),
        Step(
            f"Dense autoencoder 784-{code}",
            models.dense_autoencoder,
            {"width": code},
            (784,),
            batch=100,
            target="input",
        ),
    ]


def image_rows(n):
    wide, side = [3, 64, 32 * n(3, 5), 32 * n(6, 10), 512], 16 * n(3, 5)
    return [
        cnn("CNN 5×5", [1, n(4, 10), n(12, 20)], n(24, 32), 5, [2, 0], [100, 10], batch=1),
        cnn("CNN 3×3", [1, n(12, 32), n(24, 64)], n(20, 30), dense=[100, 10]),
        cnn("CNN, stride 2", [3, n(12, 24), n(24, 48)], n(24, 36), stride=2, pool=None, batch=256),
        cnn(
            "CNN, overlapping pools",
            [3, n(8, 20), n(16, 32)],
            n(24, 34),
            pool=(3, 2),
            batch=25,
            dtype="float64",
            **MOMENTUM,
        ),
        cnn("CNN, batch norm", [3, n(12, 32), n(24, 48)], n(24, 34), norm=True),
        images("CNN, group norm", models.group_norm_cnn, 4 * n(3, 6), n(24, 34), batch=32),
        cnn("Wide CNN", wide, n(24, 36), padding=[1] * 4, batch=8),
        cnn("1-d CNN", [n(3, 9), n(16, 40), n(24, 64)], n(100, 260), 5, [2, 2], axes=1),
        cnn("3-d CNN", [1, n(8, 16), n(16, 32)], n(14, 20), axes=3, norm=True, batch=8),
        images("Depthwise CNN", models.depthwise, n(12, 24), n(20, 32), batch=25),
        images(
            "Transposed convolutions",
            models.convolutional_autoencoder,
            n(12, 24),
            4 * n(6, 8),
            1,
            target="input",
        ),
        images("U-Net", models.unet, n(8, 16), 4 * n(8, 12), batch=8, target="input"),
        images("ResNet", models.resnet, n(10, 20), n(20, 32), **MOMENTUM),
        Step(f"ResNet-18 on {side}", models.resnet18, {}, (3, side, side), batch=8, **MOMENTUM),
    ]


def recurrent_rows(n):
    def layers(name, kind, least=48, most=160, batch=64, **options):
        sizes = n(10, 50), n(least, most), n(16, 48)
        return series(name, models.recurrent, *sizes, {"kind": kind, **options}, batch=batch)

    return [
        series("RNN in a Python loop", models.rnn_in_a_loop, n(10, 30), n(48, 96), n(16, 32), batch=32),
        layers("GRU", "GRU", batch=25),
        layers("LSTM", "LSTM"),
        layers("Two-way LSTM", "LSTM", ways=2, batch=32),
        layers("Stacked LSTM", "LSTM", 192, 384, layers=2, batch=8),
        series(
            "Packed two-way LSTM",
            models.packed_tagger,
            n(20, 60),
            n(48, 128),
            n(24, 56),
            batch=32,
            target="token",
        ),
        text(
            "LSTM language model",
            models.lstm_language_model,
            n(60, 120),
            n(80, 140),
            n(25, 45),
            batch=25,
            target="token",
        ),
    ]


def text_rows(n):
    return [
        text("Transformer", models.transformer, 100, 4 * n(12, 24), n(24, 56), batch=25),
        text("TransformerEncoder", models.transformer_encoder, 1000, 16 * n(4, 8), n(32, 80), batch=16),
        text(
            "GPT",
            models.gpt,
            n(200, 600),
            32 * n(3, 5),
            n(192, 320),
            batch=4,
            optimizer="AdamW",
            target="token",
        ),
        text(
            "Attention by hand",
            models.attention_by_hand,
            65,
            4 * n(16, 28),
            n(48, 80),
            batch=16,
            target="token",
        ),
        text("Text CNN", models.text_cnn, 2000, n(32, 64), n(60, 100), batch=32),
        text("Bag of words", models.bag_of_words, 50_000, n(32, 72), 20, batch=256),
        text(
            "Matrix factorisation",
            models.matrix_factorisation,
            50_000,
            n(24, 48),
            2,
            batch=256,
            optimizer="SGD",
            target="number",
        ),
    ]
