"""Training steps of other kinds than the drawn ones, written as users write them.

Each is a function `(nn, xp, given) -> modules, loss`, where `xp` has the library's array functions and
`given` turns an array into its input.
"""

import importlib
from dataclasses import dataclass

import numpy as np

from .models import mlp, pooled_head


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def indices(count, *shape):
    return np.random.default_rng(count).integers(count, size=shape)


def classifier(nn, given, model, x):
    x, y = given(x), given(indices(10, len(x)))
    return [model], lambda: nn.functional.cross_entropy(model(x), y)


def autoencoder(nn, given, model, x):
    model, x = nn.Sequential(*model, nn.Sigmoid()), given(x)
    return [model], lambda: nn.functional.mse_loss(model(x), x)


def rnn_in_a_loop(nn, xp, given):
    first, again, head = nn.Linear(20, 64), nn.Linear(64, 64), nn.Linear(64, 10)
    x, start, y = given(normal(25, 32, 20)), given(normal(32, 64)), given(indices(10, 32))

    def loss():
        h = start
        for step in x:
            h = (first(step) + again(h)).tanh()
        return nn.functional.cross_entropy(head(h), y)

    return [first, again, head], loss


def lstm_language_model(nn, xp, given):
    words, body, head = nn.Embedding(80, 40), nn.LSTM(40, 100, 2), nn.Linear(100, 80)
    x, y = given(indices(80, 35, 25)), given(indices(80, 35 * 25))
    return [words, body, head], lambda: nn.functional.cross_entropy(
        head(body(words(x))[0]).reshape(-1, 80), y
    )


def attention_by_hand(nn, xp, given):
    words, qkv, head = nn.Embedding(65, 96), nn.Linear(96, 3 * 96), nn.Linear(96, 65)
    x, y, mask = given(indices(65, 16, 64)), given(indices(65, 16 * 64)), given(np.tri(64, dtype=bool))
    F = nn.functional

    def loss():
        z = qkv(words(x)).reshape(16, 64, 3, 4, 24)
        q, k, v = (z[:, :, i].swapaxes(1, 2) for i in range(3))
        weights = F.dropout(F.softmax(xp.where(mask, q @ k.mT / 24**0.5, -1e9), -1), 0.1)
        return F.cross_entropy(head((weights @ v).swapaxes(1, 2).reshape(-1, 96)), y)

    return [words, qkv, head], loss


def text_cnn(nn, xp, given):
    words, conv, head = nn.Embedding(2000, 48), nn.Conv1d(48, 64, 5), nn.Linear(64, 10)
    x, y = given(indices(2000, 32, 80)), given(indices(10, 32))

    def loss():
        return nn.functional.cross_entropy(head(xp.amax(conv(words(x).swapaxes(1, 2)).relu(), 2)), y)

    return [words, conv, head], loss


def matrix_factorisation(nn, xp, given):
    users, items = nn.Embedding(50_000, 32), nn.Embedding(3000, 32)
    u, i, y = given(indices(50_000, 256)), given(indices(3000, 256)), given(normal(256))
    return [users, items], lambda: nn.functional.mse_loss((users(u) * items(i)).sum(1), y)


def mlp_with_batch_norm_and_dropout(nn, xp, given):
    hidden = [nn.Linear(100, 200), nn.BatchNorm1d(200), nn.ReLU(), nn.Dropout(0.2)]
    return classifier(nn, given, nn.Sequential(*hidden, nn.Linear(200, 10)), normal(64, 100))


def cnn_with_group_norm(nn, xp, given):
    first = [nn.Conv2d(3, 16, 3, 1, 1), nn.GroupNorm(4, 16), nn.LeakyReLU()]
    second = [nn.Conv2d(16, 32, 3, 2, 1), nn.GroupNorm(4, 32), nn.SiLU()]
    return classifier(nn, given, nn.Sequential(*first, *second, *pooled_head(nn, 32)), normal(32, 3, 32, 32))


def dense_autoencoder(nn, xp, given):
    return autoencoder(nn, given, mlp(nn, [784, 128, 32, 128, 784]), normal(100, 784))


def convolutional_autoencoder(nn, xp, given):
    down = [nn.Conv2d(1, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()]
    up = [nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(16, 1, 4, 2, 1)]
    return autoencoder(nn, given, down + up, normal(64, 1, 28, 28))


@dataclass
class Program:
    make: object
    optimizer: str = "Adam"

    def __str__(self):
        return f"{self.make.__name__.replace('_', ' ')}, {self.optimizer}"

    def build(self, library):
        if library not in ("autograd_lite", "torch"):
            return None
        package = importlib.import_module(library)
        xp, given = (package, package.from_numpy) if library == "torch" else (np, np.asarray)
        modules, loss = self.make(package.nn, xp, given)
        optimizer = getattr(package.optim, self.optimizer)(
            package.nn.ModuleList(modules).parameters(), lr=1e-4
        )

        def step():
            optimizer.zero_grad()
            loss().backward()
            optimizer.step()

        return step


PROGRAMS = [
    *map(Program, [rnn_in_a_loop, mlp_with_batch_norm_and_dropout, dense_autoencoder, attention_by_hand]),
    *map(Program, [convolutional_autoencoder, lstm_language_model, text_cnn, cnn_with_group_norm]),
    Program(matrix_factorisation, "SGD"),
]
