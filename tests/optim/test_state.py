"""An optimizer's state: what users put into it, their own optimizers, and gradients of any size."""

import copy
import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import autograd_lite as ag
from autograd_lite import kernels, nn, optim
from autograd_lite.arrays import row_grad

EVERY = [
    (optim.SGD, {"momentum": 0.9}),
    (optim.Adagrad, {}),
    (optim.RMSprop, {}),
    (optim.RMSprop, {"centered": True, "momentum": 0.5}),
    (optim.Adam, {}),
    (optim.AdamW, {"amsgrad": True}),
]


def steps(optimizer, grads):
    for grad in grads:
        for p in (params := optimizer.param_groups[0]["params"]):
            p.grad = np.broadcast_to(grad, p.shape)
        optimizer.step()
    return [p.numpy() for p in params]


@pytest.mark.parametrize(
    "replacement",
    [np.full(2, 5.0), np.float32([5, 5]), ag.Tensor([5.0, 5.0]), np.broadcast_to(5.0, 2), [5, 5]],
)
def test_a_moment_that_is_replaced_is_used(replacement):
    optimizer = optim.SGD([p := nn.Parameter(np.zeros(2))], lr=1, momentum=0.5)
    steps(optimizer, [1, 1])
    optimizer.state[p]["momentum_buffer"] = copy.copy(replacement)
    assert_equal(steps(optimizer, [1]), [[-6, -6]])
    optimizer.state[p]["momentum_buffer"] = np.zeros(3)
    with pytest.raises(ValueError, match=r"momentum_buffer has shape \(3,\)"):
        optimizer.step()


@pytest.mark.parametrize(
    "reset", [lambda state: state.clear(), lambda state: state.update(step=0, exp_avg=None, exp_avg_sq=None)]
)
def test_state_that_is_reset_starts_again(reset):
    optimizer = optim.Adam([p := nn.Parameter(np.zeros(2))], lr=1)
    (before,) = steps(optimizer, [1, 3])
    reset(optimizer.state[p])
    assert_allclose(steps(optimizer, [-7]), [before + 1])


def test_a_snapshot_is_read_only():
    optimizer = optim.Adam([nn.Parameter(np.zeros(2))])
    steps(optimizer, [1])
    with pytest.raises(ValueError, match="read-only"):
        optimizer.state_dict()["state"][0]["exp_avg"] *= 0


class Lion(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.1, "schedule": None, "mode": "sign", "offset": -1})

    @ag.no_grad()
    def step(self):
        self.state["calls"] = self.state.get("calls", 0) + 1
        for group in self.param_groups:
            for p in group["params"]:
                if not (state := self.state[p]):
                    state.update(exp_avg=np.zeros_like(p), norms=[], rows=np.arange(7))
                p -= group["lr"] * np.sign(0.9 * state["exp_avg"] + 0.1 * p.grad)
                state["exp_avg"] += 0.01 * (p.grad - state["exp_avg"])
                state["norms"].append(np.linalg.norm(p.grad))


class Normalized(optim.SGD):
    def update(self, w, g, state, step, group):
        change = super().update(w, g, state, step, group)
        return change / np.linalg.norm(change)


@pytest.mark.parametrize("make", [Lion, lambda params: Normalized(params, momentum=0.9)])
def test_a_subclass_resumes(make, tmp_path):
    first = make([nn.Parameter(np.ones((2, 3))), nn.Parameter(1.0)])
    second = make(map(nn.Parameter, steps(first, [50, 50])))
    ag.save(tmp_path / "run", optimizer=first)
    ag.load(tmp_path / "run", optimizer=second)
    assert_equal(steps(second, [-1, -1]), steps(first, [-1, -1]))
    assert repr(second.state_dict()) == repr(first.state_dict())


def test_a_subclass_sees_one_parameter_at_a_time():
    optimizer = Normalized([nn.Parameter(np.zeros((2, 2))), nn.Parameter(np.zeros(9))])
    for moved, expected in zip(steps(optimizer, [3]), [-1 / 2, -1 / 3]):
        assert_allclose(moved, expected)


def test_named_parameters_are_matched_by_name():
    a, b, c = (nn.Parameter(np.zeros(2)) for _ in range(3))
    first = optim.Adam([("a", a), ("b", b)])
    (a + 2 * b).sum().backward()
    first.step()
    second = optim.Adam([("b", b), ("a", a)])
    second.load_state_dict(first.state_dict())
    assert_equal([second.state[a], second.state[b]], [first.state[a], first.state[b]])
    with pytest.raises(ValueError, match=r"has \['b'\], and lacks \['c'\]"):
        optim.Adam([("a", a), ("c", c)]).load_state_dict(first.state_dict())
    grouped = [
        optim.SGD([{"params": [x], "lr": 1}, {"params": [y]}])
        for x, y in [(("a", a), ("b", b)), (("b", b), ("a", a))]
    ]
    with pytest.raises(ValueError, match="b was saved in group 1"):
        grouped[1].load_state_dict(grouped[0].state_dict())


@pytest.mark.parametrize("size", [3, 40_000])
@pytest.mark.parametrize("peak", [3e19, 1e30])
@pytest.mark.parametrize(("kind", "options"), EVERY)
def test_a_float32_gradient_whose_square_overflows(kind, options, peak, size):
    grads = np.ones((5, size))
    grads[:, 1] = [peak, -peak / 3, 1, peak / 2, 1]
    narrow, wide = (kind([nn.Parameter(np.ones(size, dtype))], lr=0.01, **options) for dtype in "fd")
    steps(narrow, grads[:2])
    narrow.load_state_dict(narrow.state_dict())
    (result,) = steps(narrow, grads[2:])
    assert result.dtype == np.float32
    assert_allclose(result, steps(wide, grads)[0], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("kind", "options"), EVERY)
def test_float16_with_zero_small_and_large_gradients(kind, options):
    grad = np.float16([0, 1e-4, 1, 1000])
    half, wide = (kind([nn.Parameter(np.ones(4, dtype))], lr=0.01, **options) for dtype in "ed")
    (result,) = steps(half, [grad] * 2)
    assert result.dtype == np.float16
    assert_allclose(result, steps(wide, [grad] * 2)[0], rtol=2e-3)


def test_a_model_that_changes_dtype_keeps_its_moments():
    optimizer = optim.SGD((model := nn.Linear(1, 1, bias=False)).parameters(), lr=1, momentum=0.5)
    (before,) = steps(optimizer, [1])
    model.astype(np.float64)
    assert_allclose(steps(optimizer, [1]), [before - 1.5], rtol=1e-6)
    assert optimizer.state[model.weight]["momentum_buffer"].dtype == np.float64


@pytest.mark.parametrize(
    "use",
    [
        lambda params: nn.utils.clip_grad_norm_(params, 1),
        lambda params: nn.utils.clip_grad_value_(params, 1),
        nn.utils.parameters_to_vector,
        lambda params: optim.SGD([{"params": params}]),
    ],
)
def test_an_exhausted_generator_is_an_error(use):
    optim.SGD(params := nn.Linear(1, 1).parameters())
    with pytest.raises(ValueError, match=r"model.parameters\(\)"):
        use(params)


def test_clipping_float16_by_a_tiny_factor():
    p = nn.Parameter(np.zeros(40_000, np.float16))
    p.grad = np.full(40_000, 60_000)
    assert nn.utils.clip_grad_norm_(p, 0.1) == pytest.approx(1.2e7, rel=1e-5)
    assert_allclose(p.grad, 5e-4, rtol=1e-3)


@pytest.mark.parametrize(("kind", "options"), EVERY[::4])
def test_ctrl_c_at_any_line_of_a_step_leaves_training_usable(kind, options):
    def interrupt(frame, event, argument):
        if event == "line" and next(lines) == 0:
            raise KeyboardInterrupt
        return interrupt

    settings, tracer = np.geterr(), sys.gettrace()
    for line in itertools.count():
        optimizer, lines = kind([nn.Parameter(np.zeros(2))], lr=0.1, **options), itertools.count(-line)
        (p,) = optimizer.param_groups[0]["params"]
        p.grad = np.ones(2)
        sys.settrace(interrupt)
        try:
            optimizer.step()
            break
        except KeyboardInterrupt:
            before = p.numpy()
        finally:
            sys.settrace(tracer)
        optimizer.load_state_dict(optimizer.state_dict())
        optimizer.zero_grad()
        p.sum().backward()
        optimizer.step()
        assert np.geterr() == settings
        assert_allclose(p.numpy() - before, -0.125, atol=0.076)  # from half a step to one with momentum


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("kind", "options"), [*EVERY, (optim.SGD, {}), (optim.SGD, {"weight_decay": 0.1})])
def test_an_embeddings_step_is_that_of_its_whole_gradient(kind, options, compiled):
    tables = [nn.Parameter(np.ones((9000, 8), np.float32)) for _ in range(2)]
    for table in tables:
        optimizer = kind([table], lr=0.01, **options)
        for rows, scale in [([5, 8999, 5], 1), ([0, 5], 2), ([7], 1e25), ([7, 1], 1)]:
            optimizer.zero_grad()
            (scale * np.arange(8, dtype="f") * nn.functional.embedding(rows, table)).sum().backward()
            assert row_grad(table) if table is tables[0] else table.grad.shape == table.shape
            if scale == 2:
                nn.utils.clip_grad_norm_(table, 1)
            with kernels.forced(compiled):
                optimizer.step()
            assert row_grad(table) or table is tables[1] or 7 in rows
    assert_allclose(tables[0].numpy(), tables[1].numpy(), rtol=1e-6)
