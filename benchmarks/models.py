"""The benchmarks' models, written once for any library with PyTorch's `nn`."""

import importlib
from itertools import pairwise

import numpy as np


def module(nn, forward, **layers):
    """A module that holds these layers, and runs `forward(self, x)`."""
    model = type("Model", (nn.Module,), {"forward": forward})()
    for name, layer in layers.items():
        setattr(model, name, layer)
    return model


def array_functions(nn):
    return importlib.import_module("torch") if nn.__name__ == "torch.nn" else np


# Dense


def mlp(nn, sizes, activation="ReLU"):
    layers = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), getattr(nn, activation)())]
    return nn.Sequential(*layers[:-1])


def regularized_mlp(nn, features, width):
    hidden = [nn.Linear(features, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.2)]
    return nn.Sequential(*hidden, nn.Linear(width, 10))


def dense_autoencoder(nn, width):
    return nn.Sequential(*mlp(nn, [784, width, width // 4, width, 784]), nn.Sigmoid())


# Convolutional


def cnn(nn, channels, size, kernel, padding, dense, stride=1, pool=(2, 2), norm=False, axes=2):
    """Convolution, ReLU and a max pool (kernel, stride) for each step in `channels`, then dense layers."""
    Conv, Pool, Norm = (getattr(nn, f"{name}{axes}d") for name in ("Conv", "MaxPool", "BatchNorm"))
    layers = []
    for a, b, pad in zip(channels, channels[1:], padding):
        layers += [Conv(a, b, kernel, stride, pad), *[Norm(b)] * norm, nn.ReLU()]
        size = (size + 2 * pad - kernel) // stride + 1
        if pool:
            layers.append(Pool(*pool))
            size = (size - pool[0]) // pool[1] + 1
    return nn.Sequential(*layers, nn.Flatten(), *mlp(nn, [channels[-1] * size**axes, *dense]))


def unit(nn, a, b, kernel, stride=1, groups=1):
    convolution = nn.Conv2d(a, b, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [convolution, nn.BatchNorm2d(b), nn.ReLU()]


def pooled_head(nn, width):
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)]


def depthwise(nn, width):
    layers = unit(nn, 3, width, 3)
    for a, stride in [(width, 1), (2 * width, 2)]:
        layers += unit(nn, a, a, 3, stride, groups=a) + unit(nn, a, 2 * a, 1)
    return nn.Sequential(*layers, *pooled_head(nn, 4 * width))


def residual_blocks(nn, widths):
    return [
        module(
            nn,
            lambda self, x: (self.body(x) + self.skip(x)).relu(),
            body=nn.Sequential(*unit(nn, a, b, 3, b // a), *unit(nn, b, b, 3)[:2]),
            skip=nn.Sequential(*unit(nn, a, b, 1, 2)[:2]) if b > a else nn.Identity(),
        )
        for a, b in pairwise(widths)
    ]


def resnet(nn, width):
    blocks = residual_blocks(nn, [width, width, 2 * width, 4 * width])
    return nn.Sequential(*unit(nn, 3, width, 3), *blocks, *pooled_head(nn, 4 * width))


def resnet18(nn):
    blocks = residual_blocks(nn, [64, 64, 64, 128, 128, 256, 256, 512, 512])
    return nn.Sequential(*unit(nn, 3, 64, 7, 2), nn.MaxPool2d(3, 2, 1), *blocks, *pooled_head(nn, 512))


def group_norm_cnn(nn, width):
    first = [nn.Conv2d(3, width, 3, 1, 1), nn.GroupNorm(4, width), nn.LeakyReLU()]
    second = [nn.Conv2d(width, 2 * width, 3, 2, 1), nn.GroupNorm(4, 2 * width), nn.SiLU()]
    return nn.Sequential(*first, *second, *pooled_head(nn, 2 * width))


def convolutional_autoencoder(nn, width):
    down = [nn.Conv2d(1, width, 3, 2, 1), nn.ReLU(), nn.Conv2d(width, 2 * width, 3, 2, 1), nn.ReLU()]
    up = [nn.ConvTranspose2d(2 * width, width, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(width, 1, 4, 2, 1)]
    return nn.Sequential(*down, *up, nn.Sigmoid())


def unet(nn, width):
    join = array_functions(nn).concatenate

    def twice(a, b):
        return nn.Sequential(*unit(nn, a, b, 3), *unit(nn, b, b, 3))

    def level(a, b, inner, up):
        def forward(self, x):
            x = self.before(x)
            return self.after(join([x, self.below(x)], 1))

        below = nn.Sequential(nn.MaxPool2d(2), inner, *up)
        return module(nn, forward, before=twice(a, b), below=below, after=twice(2 * b, b))

    interpolated = [nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(4 * width, 2 * width, 1)]
    inner = level(width, 2 * width, twice(2 * width, 4 * width), interpolated)
    outer = level(3, width, inner, [nn.ConvTranspose2d(2 * width, width, 2, 2)])
    return nn.Sequential(outer, nn.Conv2d(width, 3, 1))


# Recurrent


def recurrent(nn, kind, features, hidden, layers=1, ways=1):
    body = getattr(nn, kind)(features, hidden, layers, batch_first=True, bidirectional=ways == 2)
    head = nn.Linear(ways * hidden, 10)
    return module(nn, lambda self, x: self.head(self.body(x)[0][:, -1]), body=body, head=head)


def packed_tagger(nn, features, hidden):
    def forward(self, x):
        lengths = np.random.default_rng(0).integers(x.shape[1] // 4, x.shape[1] + 1, len(x)).tolist()
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        hidden = nn.utils.rnn.pad_packed_sequence(self.body(packed)[0], True, total_length=x.shape[1])[0]
        return self.head(hidden)

    body = nn.LSTM(features, hidden, bidirectional=True)
    return module(nn, forward, body=body, head=nn.Linear(2 * hidden, 10))


def rnn_in_a_loop(nn, features, hidden):
    def forward(self, x):
        h = self.first(x[:, 0]).tanh()
        for t in range(1, x.shape[1]):
            h = (self.first(x[:, t]) + self.again(h)).tanh()
        return self.head(h)

    first, again, head = nn.Linear(features, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, 10)
    return module(nn, forward, first=first, again=again, head=head)


def lstm_language_model(nn, words, width):
    body = module(nn, lambda self, x: self.lstm(x)[0], lstm=nn.LSTM(width // 2, width, 2, batch_first=True))
    return nn.Sequential(nn.Embedding(words, width // 2), body, nn.Linear(width, words))


# Attention, and other models of text


def mean_over_time(nn):
    return module(nn, lambda self, x: x.mean(1))


def transformer_block(nn, width, attention):
    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)

    dense = nn.Sequential(nn.LayerNorm(width), *mlp(nn, [width, 4 * width, width], "GELU"))
    return module(nn, forward, norm=nn.LayerNorm(width), attention=attention, mlp=dense)


def transformer(nn, words, width):
    def attention():
        heads = nn.MultiheadAttention(width, 4, batch_first=True)
        return module(nn, lambda self, x: self.heads(x, x, x, need_weights=False)[0], heads=heads)

    blocks = [transformer_block(nn, width, attention()) for _ in range(2)]
    return nn.Sequential(nn.Embedding(words, width), *blocks, mean_over_time(nn), nn.Linear(width, 10))


def transformer_encoder(nn, words, width):
    layer = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True)
    body = nn.TransformerEncoder(layer, 2)
    return nn.Sequential(nn.Embedding(words, width), body, mean_over_time(nn), nn.Linear(width, 10))


def self_attention(nn, width, outputs, attend):
    def forward(self, x):
        z = self.qkv(x).reshape(*x.shape[:2], 3, 4, width // 4)
        out = attend(self, *(z[:, :, i].swapaxes(1, 2) for i in range(3)))
        return self.out(out.swapaxes(1, 2).reshape(x.shape))

    return module(nn, forward, qkv=nn.Linear(width, 3 * width), out=nn.Linear(width, outputs))


def gpt(nn, words, width):
    def attend(self, q, k, v):
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    blocks = [transformer_block(nn, width, self_attention(nn, width, width, attend)) for _ in range(2)]
    return nn.Sequential(nn.Embedding(words, width), *blocks, nn.LayerNorm(width), nn.Linear(width, words))


def attention_by_hand(nn, words, width):
    xp, F = array_functions(nn), nn.functional

    def attend(self, q, k, v):
        mask = xp.asarray(np.tri(q.shape[2], dtype=bool))
        scores = xp.where(mask, q @ k.mT / q.shape[3] ** 0.5, -1e9)
        return F.dropout(F.softmax(scores, -1), 0.1, self.training) @ v

    return nn.Sequential(nn.Embedding(words, width), self_attention(nn, width, words, attend))


def text_cnn(nn, words, width):
    xp = array_functions(nn)
    body = module(
        nn, lambda self, x: xp.amax(self.conv(x.swapaxes(1, 2)).relu(), 2), conv=nn.Conv1d(width, 64, 5)
    )
    return nn.Sequential(nn.Embedding(words, width), body, nn.Linear(64, 10))


def bag_of_words(nn, words, width):
    return nn.Sequential(nn.Embedding(words, width), mean_over_time(nn), nn.Linear(width, 10))


def matrix_factorisation(nn, words, width):
    def forward(self, x):
        return (self.users(x[:, 0]) * self.items(x[:, 1] % 3000)).sum(1)

    return module(nn, forward, users=nn.Embedding(words, width), items=nn.Embedding(3000, width))
