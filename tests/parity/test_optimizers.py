import numpy as np
import pytest

import autograd_lite as ag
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
    """Half way, ours takes over PyTorch's state."""
    (ours, our_optimizer), (theirs, their_optimizer) = build(name, {**options, "weight_decay": decay})
    for step in range(100):
        for position, (a, b) in enumerate(zip(ours, theirs)):
            resting = (position == 1 and step % 3 == 0) or (position == 3 and step > 5)
            grad = None if resting else np.array(np.cos(step + np.arange(a.size)).reshape(a.shape))
            a.grad, b.grad = grad, None if resting else torch.tensor(grad)
        our_optimizer.step()
        their_optimizer.step()
        if step == 50:
            our_optimizer.load_state_dict(their_optimizer.state_dict())
    for a, b in zip(ours, theirs):
        np.testing.assert_allclose(a.numpy(), b.detach().numpy(), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StepLR", {"step_size": 3, "gamma": 0.5}),
        ("ExponentialLR", {"gamma": 0.9}),
        ("CosineAnnealingLR", {"T_max": 7, "eta_min": 0.001}),
        ("LambdaLR", {"lr_lambda": [lambda epoch: 0.1 * (epoch + 1), lambda epoch: 0.9**epoch]}),
        ("MultiStepLR", {"milestones": [9, 0, 4, 4], "gamma": 0.5}),
        ("LinearLR", {}),
        ("LinearLR", {"start_factor": 1.0, "end_factor": 0.1, "total_iters": 30}),
        ("CosineAnnealingWarmRestarts", {"T_0": 3}),
        ("CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": 3, "eta_min": 1e-3}),
        ("OneCycleLR", {"max_lr": [0.1, 1.0], "total_steps": 40}),
        ("OneCycleLR", {"max_lr": 0.1, "epochs": 6, "steps_per_epoch": 7, "three_phase": True}),
        ("OneCycleLR", {"max_lr": 0.1, "total_steps": 41, "anneal_strategy": "linear", "pct_start": 0.0}),
        ("SequentialLR", {"milestones": [4, 13]}),
        ("SequentialLR", {"milestones": [0, 20]}),
        ("ReduceLROnPlateau", {"patience": 1, "cooldown": 2, "min_lr": 1e-4, "factor": 0.5}),
        ("ReduceLROnPlateau", {"patience": 0, "mode": "max", "threshold_mode": "abs", "threshold": 0.1}),
    ],
)
def test_schedule(name, options):
    """A third schedule, one of ours, takes over PyTorch's state half way."""

    def make(kinds, optimizer):
        if name == "SequentialLR":
            parts = [
                kinds.LinearLR(optimizer),
                kinds.CosineAnnealingLR(optimizer, 9),
                kinds.StepLR(optimizer, 4),
            ]
            return kinds.SequentialLR(optimizer, parts, **options)
        return getattr(kinds, name)(optimizer, **options)

    def step(schedule, epoch):
        schedule.optimizer.step()
        schedule.step(*[4 + np.sin(epoch) - epoch / 20] * ("Plateau" in name))
        return [*schedule.get_last_lr(), schedule.optimizer.param_groups[1]["momentum"]]

    libraries, optimizers = [optim, torch.optim, optim], [*build("SGD", {}), next(build("SGD", {}))]
    ours, theirs, heir = (make(each.lr_scheduler, made[1]) for each, made in zip(libraries, optimizers))
    for epoch in range(40):
        if epoch == 18:
            heir.load_state_dict(theirs.state_dict())
        expected = step(theirs, epoch)
        for schedule in [ours, heir] if epoch >= 18 else [ours]:
            np.testing.assert_allclose(step(schedule, epoch), expected, rtol=1e-10)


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


def test_warm_restarts_at_fractional_epochs_and_one_cycle_on_adam():
    histories = []
    for library, (_, optimizer) in zip([optim, torch.optim], build("Adam", {})):
        optimizer.step()
        restarts, seen = library.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2, 2), []
        cycle = library.lr_scheduler.OneCycleLR(optimizer, 0.1, 40)
        for batch in range(40):
            optimizer.step()
            cycle.step()
            restarts.step(batch / 4)
            seen.append([*restarts.get_last_lr(), *optimizer.param_groups[0]["betas"]])
        histories.append(seen)
    np.testing.assert_allclose(*histories, rtol=1e-10)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [{"lr": 0.5}, *[{"line_search_fn": "strong_wolfe", "lr": lr, "history_size": 3} for lr in (1e-3, 1, 40)]],
)
def test_lbfgs(options, seed):
    start, results = np.random.default_rng(seed).normal(size=(2, 3)), []
    for library, parameter in [
        (optim, nn.Parameter),
        (torch.optim, lambda x: torch.tensor(x, requires_grad=True)),
    ]:
        a, b, unused = params = [parameter(x) for x in (*start, start)]
        optimizer, losses = library.LBFGS(params, max_iter=6, **options), []

        def closure(a=a, b=b, optimizer=optimizer, losses=losses):
            optimizer.zero_grad()
            loss = (5 * (b - a**2) ** 2 + (1 - a) ** 2 + (3 * b).sin()).sum()
            loss.backward()
            losses.append(loss.item())
            return loss

        firsts = [optimizer.step(closure).item() for _ in range(3)]
        results.append([*losses, *firsts, *a.tolist(), *unused[0].tolist()])
    np.testing.assert_allclose(*results, rtol=1e-7)


@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize("function", [None, "avg_fn", "multi_avg_fn"])
def test_averaged_model(function, use_buffers):
    data, states = np.random.default_rng(0).normal(size=(4, 5, 2)).astype(np.float32), []
    start = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).state_dict()
    for layers, library, convert in [(nn, optim, np.array), (torch.nn, torch.optim, torch.tensor)]:
        model = layers.Sequential(layers.Linear(2, 3), layers.BatchNorm1d(3))
        model.load_state_dict({key: convert(value) for key, value in start.items()})
        options = {function: getattr(library.swa_utils, f"get_ema_{function}")(0.7)} if function else {}
        averaged = library.swa_utils.AveragedModel(model, use_buffers=use_buffers, **options)
        optimizer = library.SGD(model.parameters(), lr=0.1)
        for x in data:
            optimizer.zero_grad()
            model(convert(x)).sin().sum().backward()
            optimizer.step()
            averaged.update_parameters(model)
        if function is None:
            library.swa_utils.update_bn([(convert(x), 0) for x in data], averaged)
        states.append({key: value for key, value in averaged.state_dict().items() if "tracked" not in key})
    assert list(states[0]) == list(states[1])
    for key, value in states[0].items():
        np.testing.assert_allclose(value, states[1][key].numpy(), atol=1e-5)


def test_parameters_as_a_vector():
    (ours, _), (theirs, _) = build("SGD", {})
    for library, params in [(nn, ours), (torch.nn, theirs)]:
        vector = library.utils.parameters_to_vector(params)
        (vector**2).sum().backward()
        library.utils.vector_to_parameters(vector.cos(), params)
    for a, b in zip(ours, theirs):
        np.testing.assert_allclose([a.numpy(), a.grad], [b.detach().numpy(), b.grad.numpy()], rtol=1e-12)
    with pytest.raises(ValueError, match=r"vector of shape \(150018,\)"):
        nn.utils.vector_to_parameters(np.zeros(150019), ours)


def test_batches_of_a_data_set():
    items = [(np.full((2, 3), i, np.float32), {"label": i, "name": str(i)}) for i in range(7)]
    loaders = ag.batches(items, batch_size=3), torch.utils.data.DataLoader(items, batch_size=3)
    for (x, fields), (their_x, their_fields) in zip(*loaders, strict=True):
        np.testing.assert_array_equal(x, their_x.numpy(), strict=True)
        np.testing.assert_array_equal(fields["label"], their_fields["label"].numpy(), strict=True)
        assert fields["name"] == their_fields["name"]


def test_bfloat16_weights_load(tmp_path):
    pytest.importorskip("ml_dtypes")
    ours, theirs = nn.Linear(3, 2), torch.nn.Linear(3, 2).bfloat16()
    pytest.importorskip("safetensors.torch").save_file(theirs.state_dict(), tmp_path / "weights")
    ours.load_state_dict(pytest.importorskip("safetensors.numpy").load_file(tmp_path / "weights"))
    np.testing.assert_array_equal(ours.weight.numpy(), theirs.weight.detach().float().numpy(), strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("Adagrad", {"initial_accumulator_value": 0.5}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
        ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
        ("AdamW", {}),
        ("LBFGS", {"max_iter": 2, "line_search_fn": "strong_wolfe"}),
    ],
)
def test_complex_parameters_with_clipping_and_a_checkpoint(name, options, tmp_path):
    values, results = [np.array([[1 + 2j, -3j], [0.5, 1 - 1j]]), np.array(2 - 1j), np.array([1.0, 2.0])], []
    for library, layers, parameter in [
        (optim, nn, nn.Parameter),
        (torch.optim, torch.nn, lambda x: torch.tensor(x, requires_grad=True)),
    ]:
        params = list(map(parameter, values))
        optimizer = getattr(library, name)(params, lr=0.1, **options)

        def closure(params=params, optimizer=optimizer, layers=layers):
            optimizer.zero_grad()
            loss = (abs(params[0] * params[1] + params[2] - 1j) ** 2).sum()
            loss.backward()
            layers.utils.clip_grad_norm_(params, 15)
            return loss

        for _ in range(5):
            optimizer.step(closure)
            if library is optim:
                ag.save(tmp_path / "run", optimizer=optimizer, params=params)
                saved = ag.load(tmp_path / "run", optimizer=optimizer)["params"]
                nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(saved), params)
        results.append(np.concatenate([p.reshape(-1).tolist() for p in params]))
    np.testing.assert_allclose(*results, rtol=1e-9)
