"""`jit` gives what the function gives, and replays where it can."""

import copy
import dataclasses
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import autograd_lite as ag
from autograd_lite import Tensor, nn, optim
from autograd_lite.nn import functional as F
from autograd_lite.transforms.replaying import MOST_SIGNATURES
from autograd_lite.transforms.trees import leaves
from tests.engine.programs import function, loss, point, programs

X = np.array([0.5, -1.0, 2.0])
SCALE = 2.0


def counted(f):
    """`f`, and a list that grows whenever its Python code runs."""
    calls = []

    def counting(*args, **kwargs):
        calls.append(1)
        return f(*args, **kwargs)

    return counting, calls


def assert_same(found, expected, tolerance=1e-12):
    assert len(leaves(found)) == len(leaves(expected))
    for a, b in zip(leaves(found), leaves(expected)):
        assert isinstance(a, Tensor) == isinstance(b, Tensor)
        a, b = (np.asarray(x.detach() if isinstance(x, Tensor) else x) for x in (a, b))
        assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)


def simulate(p):
    x, v = p[0], 0.0
    for _ in range(20):
        x, v = x + 0.1 * v, v - 0.1 * p[2] * np.sin(x) + 0.01 * p[1]
    return x * x


NESTINGS = {
    "alone": lambda f: ag.jit(f),
    "outside grad": lambda f: ag.jit(ag.value_and_grad(f)),
    "inside grad": lambda f: ag.value_and_grad(ag.jit(f)),
    "outside hessian": lambda f: ag.jit(ag.hessian(f)),
    "inside hessian": lambda f: ag.hessian(ag.jit(f)),
    "between": lambda f: ag.jacobian(ag.jit(ag.grad(f))),
    "inside jvp": lambda f: lambda x, g=ag.jit(f): ag.jvp(g, (x,), (X,)),  # noqa: B008
    "outside vmap": lambda f: ag.jit(lambda x: ag.vmap(ag.grad(f))(np.stack([x, 2 * x]))),
    "inside checkpoint": lambda f: ag.grad(ag.checkpoint(ag.jit(f))),
    "outside checkpoint": lambda f: ag.jit(ag.grad(ag.checkpoint(f))),
    "twice": lambda f: ag.jit(ag.grad(ag.jit(f))),
}


@pytest.mark.parametrize("name", NESTINGS)
def test_it_nests_with_every_transform_and_traces_once(name, monkeypatch):
    f, calls = counted(simulate)
    quick = NESTINGS[name](f)
    monkeypatch.setattr(ag, "jit", lambda f: f)
    plain = NESTINGS[name](simulate)
    for k in (1, 0.7, -1.3):
        assert_same(quick(k * X), plain(k * X))
    assert len(calls) == 1


@settings(max_examples=3 * settings().max_examples)
@given(programs())
def test_random_programs(lines):
    f = function(lines)
    values, inside, outside = ag.jit(f), ag.jit(f), ag.jit(ag.grad(lambda x: loss(f(x))))
    for seed in (0, 1, 0):
        x = point(4, seed)
        assert_same(values(x), f(x.copy()))
        expected = ag.grad(lambda x: loss(f(x)))(x)
        assert_same([outside(x), ag.grad(lambda x: loss(inside(x)))(x)], [expected] * 2)


def test_other_shapes_dtypes_structures_and_settings_trace_again():
    def f(tree, power=1, *, name="x"):
        return {name: sum((x**power).sum() for x in leaves(tree)), "power": power}

    quick = ag.jit(f)
    trees = [X, X[:2], X.astype(np.float32), [X, X], (X, -X), {"a": X}, np.arange(3), Tensor(X), X[::-1]]
    for _ in range(2):
        for tree in trees:
            for args, kwargs in [((), {}), ((2,), {}), ((2.0,), {}), ((), {"name": "y"})]:
                found, expected = quick(tree, *args, **kwargs), f(tree, *args, **kwargs)
                assert found.keys() == expected.keys()
                assert_same(found, expected, 1e-6)
    assert len(quick._traces) <= MOST_SIGNATURES


def test_a_float_that_keeps_changing_becomes_an_input_unless_it_would_widen():
    f, calls = counted(lambda x, rate: x - rate * np.sin(x))
    for x in (X, X.astype(np.float32)):
        quick = ag.jit(f)
        for rate in np.linspace(0, 1, 9).tolist():
            assert_same(quick(x, rate), x - rate * np.sin(x), 1e-6)
    assert len(calls) == 2 + 9


def halve(x):
    while x.sum() > 1:
        x = x / 2
    return x.sum()


@pytest.mark.parametrize(
    "f",
    [
        halve,
        lambda x: x.sum() if x[0] > 0 else (x * x).sum(),
        lambda x: x.sum() * x[0].item(),
        lambda x: (x[x > 0] ** 2).mean(),
        lambda x: x[: int(abs(x[2]))].sum(),
        lambda x: x[np.argmax(x)] ** 2,
        lambda x: np.where(x > 0, np.sqrt(x), x).sum(),
        lambda x: np.maximum(x, x[::-1]).max() + abs(x).sum() + np.median(x),
        lambda x: np.linalg.norm(x - X),
        lambda x: np.linalg.eigvalsh(np.outer(x, x) + np.diag(x))[0],
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_branches_masks_kinks_and_discarded_values_behave_as_without_it(f):
    outside, inside = ag.jit(ag.value_and_grad(f)), ag.value_and_grad(ag.jit(f))
    for x in [X, X, 3 * X, -X, np.ones(3), np.array([0, 4.0, 1]), X, 100 * X] * 3:
        assert_same([outside(x), inside(x)], [ag.value_and_grad(f)(x)] * 2)


def test_guards_that_hold_cost_no_trace_and_ones_that_keep_failing_stop_costing_any():
    f, calls = counted(lambda x: x if x[0] > 0 else -x)
    quick = ag.jit(f)
    for k in (1, 2, -1, 3, -2):
        assert_array_equal(quick(k * X), abs(k) * X)
    assert len(calls) == 2
    kinds = []
    quick = ag.jit(lambda x: kinds.append(type(x)) or x * x[0].item())
    for k in range(50):
        quick(k * X)
    assert kinds.count(Tensor) < 12 and len(kinds) == 50


def test_it_sees_what_changes_around_it(monkeypatch):
    array, table, config, shift = np.ones((3, 2)), {"w": [1.0]}, SimpleNamespace(gain=1.0), 0.0
    weight = Tensor(np.ones(3))

    class Model:
        offset = 0.0

        def __call__(self, x):
            return x + self.offset

    model = Model()

    def helper(x):
        return x * SCALE + shift

    def f(x):
        return model(helper(x)) * (2 * array.T[0]) * table["w"][0] * config.gain * weight.detach().numpy()[0]

    quick = ag.jit(f)

    def check():
        quick._credit = 8
        assert_same([quick(X), quick(X)], [f(X)] * 2)

    check()
    for change in [
        lambda: array.__setitem__((1, 0), 5),
        lambda: table["w"].__setitem__(0, 3.0),
        lambda: setattr(config, "gain", 0.5),
        lambda: monkeypatch.setitem(globals(), "SCALE", 7.0),
        lambda: setattr(Model, "offset", 1.0),
        lambda: setattr(model, "offset", 2.0),
        lambda: weight.data.fill(4),
    ]:
        change()
        check()
    shift, array = 1.5, 2 * array
    check()


@pytest.mark.parametrize(
    "setup, read, change",
    [
        ("c = Plain()", "getattr(c, 'k', 1)", "c.k = 2"),
        ("Plain.k = 1; Sub = type('Sub', (Plain,), {}); c = Sub()", "c.k", "Sub.k = 2"),
        ("Plain.k = 1", "getattr(Plain, 'k')", "Plain.k = 2"),
        ("c = Plain(); c.k = 1", "operator.attrgetter('k')(c)", "c.k = 2"),
        ("c = lambda: 0; c.k = 1", "c.k", "c.k = 2"),
        ("c = type('List', (list,), {})(); c.k = 1", "c.k", "c.k = 2"),
        ("c = Plain(); c.__wrapped__, c.k = abs, 1", "c.k", "c.k = 2"),
        ("d = {'k': 1}; c = types.MappingProxyType(d)", "c['k']", "d['k'] = 2"),
        ("d = {'k': 1}; c = d.values()", "sum(c)", "d['k'] = 2"),
        ("c = array.array('d', [1])", "c[0]", "c[0] = 2"),
        ("c = np.ma.array([1, 2], mask=[0, 0])", "c.sum()", "c.mask[0] = True"),
        ("c = pandas.DataFrame({'a': [1], 'b': [2]})", "c['a'][0]", "c.columns = ['b', 'a']"),
        ("c = contextvars.ContextVar('c')", "c.get(1)", "c.set(2)"),
        ("d = Plain(); d.k = 1; c = weakref.ref(d)", "c().k", "d.k = 2"),
        ("k = 1", "globals()['k']", "k = 2"),
        ("c = nn.Module()", "len(list(c.parameters()))", "c.head = nn.Linear(1, 1)"),
        ("c = nn.Linear(1, 1)", "sum(p.requires_grad for p in c.parameters())", "c.requires_grad_(False)"),
    ],
)
def test_it_sees_state_however_it_is_kept(setup, read, change):
    names = {"__name__": "user", "np": np, "nn": nn, "Plain": type("Plain", (), {})}
    exec(f"import array, contextvars, operator, pandas, types, weakref\n{setup}", names)
    f = eval(f"lambda x: x * {read}", names)
    quick, before = ag.jit(f), f(X)
    assert_same([quick(X), quick(X)], [before] * 2)
    exec(change, names)
    assert not np.array_equal(f(X), before)
    assert_same(quick(X), f(X))


def test_it_sees_a_module_imported_inside_it_and_not_a_global_named_like_an_attribute(monkeypatch):
    monkeypatch.setitem(sys.modules, "settings", module := ModuleType("settings"))

    def scaled(x):
        import settings

        return x.T * settings.rate

    f, calls = counted(scaled)
    quick = ag.jit(f)
    for module.rate in (1.0, 1.0, 2.0, 2.0):
        monkeypatch.setitem(globals(), "T", object())
        assert_array_equal(quick(X), X * module.rate)
    assert len(calls) == 2


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng=np.random.default_rng(0): rng.normal(),  # noqa: B008
        lambda bits=np.random.PCG64(0): np.random.Generator(bits).normal(),  # noqa: B008
        lambda rng=np.random.default_rng(0): rng.spawn(1)[0].normal(),  # noqa: B008
        lambda: np.random.normal(),
        lambda: random.random(),
        lambda: ag.rng().normal(),
        lambda: np.random.default_rng().normal(),
        lambda numbers=iter(range(9)): next(numbers),  # noqa: B008
        lambda stack=[1, 2, 3, 4]: stack.pop(),
    ],
)
def test_noise_is_drawn_anew(noise):
    quick = ag.jit(lambda x: x + noise())
    assert len({quick(X)[0] for _ in range(4)}) == 4


@dataclasses.dataclass
class State:
    x: np.ndarray
    t: float

    def __post_init__(self):
        self.doubled = 2 * self.x

    def scaled(self):
        return self.x * SCALE + self.doubled


def test_writes_to_containers_that_it_is_given_arrive():
    def step(state, table, log):
        state.x = state.x * 2
        state.t += 0.5
        table["inner"]["last"] = table["inner"].pop("last") + state.x
        log.append(state.x.sum())
        return state.x

    found, expected = ((State(X, np.float64(0)), {"inner": {"last": X}}, []) for _ in range(2))
    quick, inner = ag.jit(step), found[1]["inner"]
    for _ in range(6):
        assert_same([quick(*found), *found], [step(*expected), *expected])
    assert found[1]["inner"] is inner and found[0].t == 3 and type(found[0].x) is np.ndarray


def test_it_sees_the_methods_and_other_attributes_of_a_dataclass(monkeypatch):
    quick, state = ag.jit(lambda state: state.scaled()), State(X, 0.0)
    for argument, scale in [(state, 2.0), (state, 2.0), (state, 3.0), (State(X + 1, 0.0), 3.0)]:
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert_same(quick(argument), argument.scaled())


def factor_or_nothing(x):
    try:
        return np.linalg.cholesky(np.diag(x))
    except np.linalg.LinAlgError:
        return 0 * np.diag(x)


def in_threads(x):
    with ThreadPoolExecutor(1) as pool:
        return x + pool.submit(np.sin, x).result()


@pytest.mark.parametrize("f", [factor_or_nothing, in_threads, lambda x: x * isinstance(x, np.ndarray)])
@pytest.mark.parametrize("points", [[X**2, X, X**4], [X, X**2, X**4]])
def test_what_a_trace_cannot_show_is_left_to_the_function(f, points):
    assert_same([*map(ag.jit(f), points)], [*map(f, points)])
    if f is factor_or_nothing:
        assert_allclose(ag.vmap(f)(np.stack(points)), [*map(f, points)])


def test_a_functional_call_leaves_nothing_that_stops_the_first_trace():
    model = nn.Linear(3, 1)
    quick = ag.jit(lambda params: nn.functional_call(model, params, X))
    assert "linear" in str(quick.program(model.state_dict()))


def test_data_named_time_is_no_clock():
    assert "multiply" in str(ag.jit(lambda x, data=SimpleNamespace(time=X): x * data.time).program(X))  # noqa: B008
    for clock in (time, SimpleNamespace(time=time.time)):
        with pytest.raises(ValueError, match="clock"):
            ag.jit(lambda x, clock=clock: x * clock.time()).program(X)


def test_state_that_the_function_keeps_is_kept():
    class Filter(nn.Module):
        steps, last = 0, 0.0

        def forward(self, x):
            self.steps += 1
            self.last = 0.5 * self.last + x * self.steps
            return self.last

    plain, quick = Filter(), ag.jit(Filter())
    for _ in range(4):
        assert_same(quick(Tensor(X)), plain(Tensor(X)))
    x, double = X.copy(), ag.jit(lambda x: x.__imul__(2).sum())
    assert [double(x) for _ in range(3)] == [3, 6, 12] and x[0] == 4


@pytest.mark.parametrize("batch", [4, 600])
def test_a_module_trains_as_it_does_without_it(batch):
    def train(wrap):
        ag.manual_seed(0)
        model = nn.Sequential(
            nn.Linear(5, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Dropout(0.3), nn.Linear(32, 3)
        )
        f, calls = counted(lambda x, y: F.cross_entropy(model(x), y))
        step, optimizer, rng, losses = (
            wrap(f),
            optim.SGD(model.parameters(), 0.1),
            np.random.default_rng(0),
            [],
        )
        for training in (True, True, True, False, True, False):
            model.train(training)
            optimizer.zero_grad()
            losses.append(step(rng.normal(size=(batch, 5)), rng.integers(3, size=batch)))
            losses[-1].backward()
            optimizer.step()
        return (losses, model.state_dict()), len(calls)

    (found, traces), (expected, _) = train(ag.jit), train(lambda f: f)
    assert_same(found, expected, 1e-4)
    assert traces == 2


def test_a_jitted_module_is_used_as_the_module_is():
    model = nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())
    quick = copy.deepcopy(ag.jit(model)).eval()
    assert [p.shape for p in quick.parameters()] == [(1, 3), (1,)]
    quick = ag.jit(model)
    model[0].bias.data = [30.0]
    for _ in range(2):
        assert_same(*[F.binary_cross_entropy(m(X), [0.0]) for m in (quick, model)], 1e-6)
    model[0].requires_grad_(False)
    assert not quick(X).requires_grad


def test_a_whole_step_with_its_optimizer_still_steps():
    w = Tensor(X, requires_grad=True)
    optimizer = optim.SGD([w], lr=0.25)

    @ag.jit
    def step():
        optimizer.zero_grad()
        (w * w).sum().backward()
        optimizer.step()

    for _ in range(3):
        step()
    assert_array_equal(w.numpy(), X / 8)


def test_a_primitive_and_its_rule_are_called_from_the_program():
    op = ag.primitive(special.erf, lambda g, out, x: g * np.exp(-(np.asarray(x) ** 2)) * 2 / np.sqrt(np.pi))
    f, calls = counted(lambda x: op(x * 2).sum())
    quick = ag.jit(ag.grad(f))
    for k in (1, 2, 3):
        assert_same(quick(k * X), ag.grad(lambda x: special.erf(x * 2).sum())(k * X))
    assert len(calls) == 1


def test_results_are_the_callers_own_and_the_program_prints():
    quick = ag.jit(lambda x: (x, np.ones(2), x * 2))
    for _ in range(3):
        results = quick(x := X.copy())
        assert_same(results, (X, np.ones(2), 2 * X))
        for result in results:
            result[0] = 9
        assert x[0] == 0.5
    assert str(ag.jit(lambda x: np.sin(x) * 2).program(X)).splitlines() == [
        "program(x0: float64[3]):",
        "    v0: float64[3] = sin(x0)",
        "    v1: float64[3] = multiply(v0, 2)",
        "    return v1",
    ]
