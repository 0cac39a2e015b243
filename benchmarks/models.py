"""The benchmarks' models, written once for any library with PyTorch's `nn`."""

from itertools import pairwise


def mlp(nn, sizes, activation="ReLU"):
    layers = [layer for a, b in pairwise(sizes) for layer in (nn.Linear(a, b), getattr(nn, activation)())]
    return nn.Sequential(*layers[:-1])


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
    return [
        nn.Conv2d(a, b, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(b),
        nn.ReLU(),
    ]


def pooled_head(nn, width):
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10)]


def depthwise(nn, width):
    layers = unit(nn, 3, width, 3)
    for a, stride in [(width, 1), (2 * width, 2)]:
        layers += unit(nn, a, a, 3, stride, groups=a) + unit(nn, a, 2 * a, 1)
    return nn.Sequential(*layers, *pooled_head(nn, 4 * width))


def resnet(nn, width, depth=1):
    class Block(nn.Module):
        def __init__(self, a, b):
            super().__init__()
            self.body = nn.Sequential(*unit(nn, a, b, 3, b // a), *unit(nn, b, b, 3)[:2])
            self.skip = nn.Sequential(*unit(nn, a, b, 1, 2)[:2]) if b > a else nn.Identity()

        def forward(self, x):
            return (self.body(x) + self.skip(x)).relu()

    blocks = [
        *(Block(width, width) for _ in range(depth)),
        Block(width, 2 * width),
        Block(2 * width, 4 * width),
    ]
    return nn.Sequential(*unit(nn, 3, width, 3), *blocks, *pooled_head(nn, 4 * width))


def recurrent(nn, kind, features, hidden):
    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = (
                getattr(nn, kind)(features, hidden, batch_first=True),
                nn.Linear(hidden, 10),
            )

        def forward(self, x):
            return self.head(self.body(x)[0][:, -1])

    return Classifier()


def mean_over_time(nn):
    class Mean(nn.Module):
        def forward(self, x):
            return x.mean(1)

    return Mean()


def transformer(nn, width, heads, depth=2):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.attention = (
                nn.LayerNorm(width),
                nn.MultiheadAttention(width, heads, batch_first=True),
            )
            self.mlp = nn.Sequential(nn.LayerNorm(width), *mlp(nn, [width, 4 * width, width], "GELU"))

        def forward(self, x):
            h = self.norm(x)
            x = x + self.attention(h, h, h, need_weights=False)[0]
            return x + self.mlp(x)

    blocks = [Block() for _ in range(depth)]
    return nn.Sequential(nn.Embedding(100, width), *blocks, mean_over_time(nn), nn.Linear(width, 10))


def embedding(nn, rows, width):
    return nn.Sequential(nn.Embedding(rows, width), mean_over_time(nn), nn.Linear(width, 10))
