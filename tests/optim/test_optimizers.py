import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite import nn, optim

START, CURVATURE, RATE, MOMENTUM = np.array([1.0, -2.0]), np.array([1.0, 5.0]), 0.01, 0.8


def descend(optimizer, steps=50):
    (p,) = optimizer.param_groups[0]["params"]
    for _ in range(steps):
        optimizer.zero_grad()
        (0.5 * CURVATURE * p * p).sum().backward()
        optimizer.step()
    return p.numpy()


@pytest.mark.parametrize(("kind", "options"), [(optim.SGD, {}), (optim.RMSprop, {"alpha": 0.9, "eps": 0})])
def test_nesterov_stores_the_textbooks_look_ahead_point(kind, options):
    w, v, m = START, 0, 0
    for _ in range(50):
        g = CURVATURE * (w + MOMENTUM * v)
        m = 0.9 * m + 0.1 * g**2
        v = MOMENTUM * v - RATE * (g / np.sqrt(m) if options else g)
        w = w + v
    optimizer = kind([nn.Parameter(START)], lr=RATE, momentum=MOMENTUM, nesterov=True, **options)
    assert_allclose(descend(optimizer), w + MOMENTUM * v, rtol=1e-10)


def test_a_parameter_listed_twice_takes_one_step():
    p = nn.Parameter(START)
    assert_allclose(descend(optim.SGD([p, p], lr=RATE), 1), START * (1 - RATE * CURVATURE))


def test_state_dict_is_a_snapshot_that_resumes():
    first = optim.Adam([nn.Parameter(START)], lr=RATE)
    middle, state = descend(first), first.state_dict()
    end = descend(first)
    for _ in range(2):
        second = optim.Adam([nn.Parameter(middle)], lr=1.0)
        second.load_state_dict(state)
        assert (descend(second) == end).all()
    with pytest.raises(ValueError, match=r"exp_avg of parameter 0 has shape \(2,\), not \(3,\)"):
        optim.Adam([nn.Parameter(np.ones(3))]).load_state_dict(state)
    with pytest.raises(ValueError, match="another optimizer"):
        optim.SGD([nn.Parameter(START)]).load_state_dict(state)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda p: optim.SGD([]), "empty"),
        (lambda p: optim.Adam([p], lr=-1), "learning rate"),
        (lambda p: optim.Adam([{"params": [p], "lr": np.nan}]), "learning rate"),
        (lambda p: optim.Adam([p], lr="1e-3"), "learning rate"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), "betas"),
        (lambda p: optim.RMSprop([p], nesterov=True), "momentum"),
        (lambda p: optim.SGD([p * 2]), "leaf"),
        (lambda p: optim.SGD(p), "list"),
        (lambda p: optim.SGD([{"params": [p]}, {"params": [p]}]), "two groups"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(nn.Parameter(START))


def test_a_failed_step_changes_nothing():
    a, b = nn.Parameter(START), nn.Parameter(START)
    optimizer = optim.Adam([{"params": [a]}, {"params": [b]}])
    (a * b).sum().backward()
    optimizer.param_groups[1]["lr"] = -1
    with pytest.raises(ValueError, match="learning rate"):
        optimizer.step()
    assert (a.data == START).all()
    assert not optimizer.state


def test_clipping_a_norm_whose_square_overflows():
    p = nn.Parameter(np.zeros(2, np.float32))
    p.grad = [3e30, 4e30]
    assert nn.utils.clip_grad_norm_([p, p], 1) == pytest.approx(5e30)
    assert_allclose(p.grad, [0.6, 0.8], rtol=1e-6)


def test_a_closure_and_zeroed_gradients():
    p = nn.Parameter(START)
    optimizer = optim.SGD([p], lr=RATE)
    optimizer.step(lambda: (p * CURVATURE).sum().backward())
    optimizer.zero_grad(set_to_none=False)
    assert_allclose([p.data, p.grad], [START - RATE * CURVATURE, [0, 0]])


def test_a_schedule_resumes_from_last_epoch():
    optimizer = optim.SGD([nn.Parameter(START)], lr=1.0)
    optim.lr_scheduler.CosineAnnealingLR(optimizer, 6).step()
    optim.lr_scheduler.CosineAnnealingLR(optimizer, 6, last_epoch=0).step()
    assert optimizer.param_groups[0]["lr"] == pytest.approx((1 + np.cos(np.pi * 2 / 6)) / 2)


def lbfgs_on(loss, start, **options):
    optimizer = optim.LBFGS([p := nn.Parameter(start)], line_search_fn="strong_wolfe", **options)

    def closure():
        optimizer.zero_grad()
        (value := loss(p)).backward()
        return value

    return p, optimizer, closure


def test_lbfgs_backs_out_of_where_the_loss_is_undefined():
    p, optimizer, closure = lbfgs_on(lambda p: (30 * p - np.log(p)).sum(), [0.5, 0.2], max_iter=100)
    with np.errstate(all="ignore"):
        optimizer.step(closure)
    assert_allclose(p.data, 1 / 30, rtol=1e-4)


def test_lbfgs_resumes_and_survives_an_interrupt(tmp_path):
    def rosenbrock(p):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return 100 * (p[1] - p[0] ** 2) ** 2 + (1 - p[0]) ** 2

    calls = itertools.count()
    p, first, closure = lbfgs_on(rosenbrock, START, max_iter=5)
    with pytest.raises(KeyboardInterrupt):
        first.step(closure)
    assert (p.data == START).all()
    first.step(closure)
    ag.save(tmp_path / "run", optimizer=first)
    q, second, other_closure = lbfgs_on(rosenbrock, p.numpy())
    ag.load(tmp_path / "run", optimizer=second)
    for _ in range(20):
        assert first.step(closure).item() == second.step(other_closure).item()
    assert_allclose(q.data, 1, atol=1e-4)
    with pytest.raises(ValueError, match="other sizes"):
        optim.LBFGS([nn.Parameter(np.ones(3))]).load_state_dict(first.state_dict())
