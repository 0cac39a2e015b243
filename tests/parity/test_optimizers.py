import numpy as np
import pytest

from autograd_lite import nn, optim

torch = pytest.importorskip("torch")

SHAPES = [(3, 4), (), (5,), (300, 500)]  # the last is updated in blocks


def build(name, options):
    values = [np.array(np.random.default_rng(0).normal(size=shape)) for shape in SHAPES]
    for library, parameter in [
        (optim, nn.Parameter),
        (torch.optim, lambda x: torch.tensor(x, requires_grad=True)),
    ]:
        params = list(map(parameter, values))
        groups = [{"params": params[:2], "lr": 0.02}, {"params": params[2:]}]
        yield params, getattr(library, name)(groups, lr=0.01, **options)


@pytest.mark.parametrize("decay", [0, 0.1])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9}),
        ("SGD", {"momentum": 0.9, "dampening": 0.3}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adagrad", {}),
        ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
        ("RMSprop", {}),
        ("RMSprop", {"momentum": 0.5, "centered": True, "alpha": 0.9}),
        ("Adam", {}),
        ("Adam", {"amsgrad": True, "betas": (0.5, 0.9), "eps": 1e-3, "maximize": True}),
        ("AdamW", {}),
    ],
)
def test_100_steps(name, options, decay):
    (ours, our_optimizer), (theirs, their_optimizer) = build(name, {**options, "weight_decay": decay})
    for step in range(100):
        for position, (a, b) in enumerate(zip(ours, theirs)):
            resting = (position == 1 and step % 3 == 0) or (position == 3 and step > 5)
            grad = None if resting else np.array(np.cos(step + np.arange(a.size)).reshape(a.shape))
            a.grad, b.grad = grad, None if resting else torch.tensor(grad)
        our_optimizer.step()
        their_optimizer.step()
    for a, b in zip(ours, theirs):
        np.testing.assert_allclose(a.numpy(), b.detach().numpy(), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StepLR", {"step_size": 3, "gamma": 0.5}),
        ("ExponentialLR", {"gamma": 0.9}),
        ("CosineAnnealingLR", {"T_max": 7, "eta_min": 0.001}),
        ("LambdaLR", {"lr_lambda": [lambda epoch: 0.1 * (epoch + 1), lambda epoch: 0.9**epoch]}),
        ("ReduceLROnPlateau", {"patience": 1, "cooldown": 2, "min_lr": 1e-4, "factor": 0.5}),
        ("ReduceLROnPlateau", {"patience": 0, "mode": "max", "threshold_mode": "abs", "threshold": 0.1}),
    ],
)
def test_schedule(name, options):
    histories = []
    for library, (_, optimizer) in zip([optim, torch.optim], build("SGD", {})):
        schedule, rates = getattr(library.lr_scheduler, name)(optimizer, **options), []
        for epoch in range(40):
            optimizer.step()
            schedule.step(*[np.sin(epoch) - epoch / 20] * ("Plateau" in name))
            rates.append(schedule.get_last_lr())
        histories.append(rates)
    np.testing.assert_allclose(*histories, rtol=1e-10)


@pytest.mark.parametrize(
    ("clip", "options"), [("norm", (1.5,)), ("norm", (1e9,)), ("norm", (2, np.inf)), ("value", (0.5,))]
)
def test_clipping(clip, options):
    (ours, _), (theirs, _) = build("SGD", {})
    for a, b in zip(ours, theirs):
        a.grad, b.grad = a.numpy(), b.detach().clone()
    a, b = (
        getattr(library.utils, f"clip_grad_{clip}_")(params, *options)
        for library, params in [(nn, ours), (torch.nn, theirs)]
    )
    assert a is b is None or a == pytest.approx(b.item())
    for a, b in zip(ours, theirs):
        np.testing.assert_allclose(a.grad, b.grad.numpy(), rtol=1e-10)
