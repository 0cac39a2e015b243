"""A run with dropout, batch norm, shuffling and a schedule: `python -m tests.training_run EPOCHS PATH`."""

import os
import sys

import numpy as np

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.nn import functional as F


def build():
    model = nn.Sequential(
        nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(12, 3)
    )
    optimizer = optim.AdamW(model.parameters(), lr=0.01)
    return {
        "model": model,
        "optimizer": optimizer,
        "schedule": optim.lr_scheduler.CosineAnnealingLR(optimizer, 6),
    }


def train(epochs, path):
    ag.manual_seed(0)
    objects, images = build(), np.random.default_rng(0).normal(size=(30, 1, 4, 4))
    model, optimizer, schedule = objects.values()
    done = ag.load(path, **objects)["epoch"] if os.path.exists(path) else 0
    for epoch in range(done, epochs):
        for x, y in ag.batches(images, np.arange(30) % 3, batch_size=8, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        schedule.step()
        ag.save(path, **objects, epoch=epoch + 1)
    return objects


if __name__ == "__main__":
    train(int(sys.argv[1]), sys.argv[2])
