"""ODEs and roots, against closed forms and the finite differences of SciPy's own solutions."""

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose

import autograd_lite as ag
from autograd_lite.scipy import integrate, optimize

from .compare import check

TIGHT = {"rtol": 1e-10, "atol": 1e-10}


def pendulum(t, y, pull, push):
    return np.array([y[1], push * t - pull[0] * np.sin(y[0])])


def decay(y, t, k):
    return -k * y


def solved(report):
    return report.t, report.y


def test_solve_ivp():
    def call(sp, y0, pull, push, t):
        span = t[0], 1
        return solved(sp.integrate.solve_ivp(pendulum, span, y0, "DOP853", t[1:], args=(pull, push), **TIGHT))

    check(call, [1, 0], [2], 0.3, [0, 0.2, 0.5], tolerance=1e-5, step=1e-2)


def test_odeint():
    def call(sp, y0, k, t):
        return sp.integrate.odeint(lambda t, y, p: -p["k"] * y * y, y0, t, ({"k": k},), tfirst=True)

    check(call, 1, 0.5, [0.3, 0.1], tolerance=1e-4, step=3e-2)


def test_complex_states_and_parameters():
    def call(sp, psi, h, end):
        turned = sp.integrate.solve_ivp(lambda t, y: -1j * h * y.conj(), (0, end), psi, "DOP853", **TIGHT)
        shrunk = sp.integrate.solve_ivp(lambda t, y: -abs(h) * y, (0, 1), [1], "DOP853", **TIGHT)
        return turned.y[:, -1], shrunk.y[:, -1], sp.optimize.brentq(lambda x: x - (h * h).imag, -9, 9)

    check(call, [1 + 1j], 0.5 + 0.2j, 0.4, tolerance=1e-5, step=1e-2)


def test_brentq():
    check(lambda sp, a, b: sp.optimize.brentq(lambda x, a: x**3 + a * x - b[1], 0, 5 + b[0], a), 2, [1, 4])


@pytest.mark.parametrize("name", ["bisect", "brenth", "ridder"])
def test_the_other_bracketing_methods(name):
    def f(a):
        x, report = getattr(optimize, name)(lambda x: x * x - a, 0, 3, full_output=True)
        assert report.converged and report.root is x
        return x

    assert_allclose([f(4.0), ag.grad(f)(4.0), ag.grad(ag.grad(ag.grad(f)))(4.0)], [2, 1 / 4, 3 / 256])


def circle(x, r, slope):
    return [x @ x - r**2, x[1] - slope * np.exp(x[0])]


def circle_jacobian(x, r, slope):
    return [2 * x, [-slope * np.exp(x[0]), 1]]


@pytest.mark.parametrize(
    "find",
    [
        lambda o, *args: o.root(circle, [1, 1], args, tol=1e-13).x,
        lambda o, *args: o.root(circle, [1, 1], args, jac=circle_jacobian, tol=1e-12).x,
        lambda o, *args: o.root(lambda x: (circle(x, *args), circle_jacobian(x, *args)), [1, 1], jac=True).x,
        lambda o, *args: o.fsolve(circle, [1, 1], args, xtol=1e-12),
        lambda o, a, b: (
            o.root(lambda x: [x[0] - a, x[0] * b, 1], 0.5, method="lm", jac=lambda x: [[1], [b], [0]]).x
        ),
    ],
)
def test_root(find):
    check(lambda sp, *args: find(sp.optimize, *args), 2, 0.7, tolerance=1e-5, step=1e-2)


def test_trapezoid():
    check(lambda sp, y, x: sp.integrate.trapezoid(y, x), [[1, 2, 4], [0, 3, 1]], [0, 1, 3])


def test_tensors_that_a_function_closes_over():
    """One derives from another, one is also in `args`, and one is used only at late times."""
    a, late = ag.Tensor(0.5, requires_grad=True), ag.Tensor(0.0, requires_grad=True)
    b = 2 * a
    y = integrate.odeint(lambda y, t, k: -(a + b + k) * y if t < 1 else late, 1.0, [0, 1, 3], (a,))
    y[-1].sum().backward()
    assert_allclose([a.grad, late.grad], [-4 * np.exp(-2), 2], rtol=1e-5)


def test_arrays_built_from_scalar_tensors():
    def end(a, b):
        return integrate.odeint(lambda y, t: np.array([[-a, 0], [b, -a]]) @ y, np.array([a, 0]), [0, 1])[1, 1]

    assert_allclose(ag.grad(end, (0, 1))(2.0, 3.0), np.array([-3, 2]) * np.exp(-2), rtol=1e-5)
    slopes = ag.grad(lambda a: optimize.root(lambda x, p: x * p - 1, [1, 1], (np.array([a, 2 * a]),)).x.sum())
    assert slopes(1.0) == pytest.approx(-1.5)


def test_a_module_as_the_right_hand_side():
    layer = ag.nn.Linear(1, 1, bias=False)
    w = layer.weight.item()
    y = integrate.solve_ivp(lambda t, y: layer(y), (0, 1), [2.0], rtol=1e-7).y[0, -1]
    layer.weight.data[...] = 5  # a later update changes no gradient
    y.backward()
    assert_allclose(layer.weight.grad, 2 * np.exp(w), rtol=1e-5)


def test_a_right_hand_side_that_is_itself_a_gradient():
    def end(k):
        return integrate.odeint(lambda y, t: -ag.grad(lambda y: k * y @ y / 2)(y), [1.0], [0, 1])[1, 0]

    assert_allclose(ag.value_and_grad(end)(2.0), [np.exp(-2), -np.exp(-2)], rtol=1e-5)


def test_variables_that_move_on_before_the_backward_pass():
    def in_a_loop(k):
        total = 0
        for dose in (1, 2):
            total = total + optimize.brentq(lambda x: x - dose * k, 0, 9)  # noqa: B023
        return total

    assert ag.grad(in_a_loop)(2.0) == pytest.approx(3)

    def out_of_reach(k, second):
        held = [k * 1]
        x = optimize.brentq(lambda x: x - held[0] * k, 0, 9)
        held[0] = second(k)
        return x

    for second in (lambda k: 3, lambda k: k * 1):
        with pytest.raises(RuntimeError, match="has changed"):
            ag.grad(out_of_reach)(2.0, second)


def test_a_start_at_rest():
    """The solver takes huge steps there, but the derivative needs small ones."""
    found = ag.grad(lambda y0: integrate.solve_ivp(lambda t, y: -y, (0, 3), y0).y[0, -1])(np.zeros(1))
    assert_allclose(found, np.exp(-3), rtol=1e-2)


@pytest.mark.parametrize("method", ["LSODA", "BDF", "Radau"])
def test_a_stiff_system(method):
    def end(p):
        def slope(t, y):
            return np.stack([-p[0] * y[0], 1e5 * (p[1] * y[0] - y[1])])

        return integrate.solve_ivp(slope, (1e6, 1e6 + 1), [1, 3], method, [1e6 + 1]).y[1, 0]

    assert_allclose(ag.grad(end)(np.array([1.0, 3])), np.array([-3, 1]) / np.e, rtol=1e-2)


@pytest.mark.parametrize("warned", [{"hmax": 0.15}, {"tcrit": [7.1]}])
def test_a_short_pulse(warned):
    def end(dose):
        return integrate.odeint(lambda y, t: dose * (7 < t < 7.2), 0, [0, 7.1, 10], **warned)[2, 0]

    assert_allclose([ag.grad(end)(2.0), ag.jvp(end, [2.0], [1.0])[1]], 0.2, rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_derivatives_are_as_accurate_at_any_scale(scale):
    def end(k):
        return integrate.odeint(decay, 1.0, [0, 1], (k,))[1, 0]

    assert_allclose(ag.grad(lambda k: scale * end(k))(1.0), -scale / np.e, rtol=1e-6)
    assert_allclose(ag.jvp(end, [1.0], [scale])[1], -scale / np.e, rtol=1e-6)


def test_events_dense_output_and_the_end_of_the_span():
    def throw(speed, pull=10, **options):
        def lands(t, y, pull):
            return y[0]

        lands.terminal, lands.direction = True, -1
        return integrate.solve_ivp(
            lambda t, y, pull: [y[1], -pull], (0, 9), [0, speed], events=lands, args=[pull], **options
        )

    def results(pull):
        flight = throw(5, pull, dense_output=True)
        return np.stack(
            [
                flight.t_events[0][0],
                flight.t[-1],
                flight.y_events[0][0, 1],
                flight.y[0, -1],
                flight.sol(0.5)[0],
            ]
        )

    assert_allclose(ag.jacobian(results)(10.0), [-0.1, -0.1, 0, 0, -0.125], atol=1e-5)
    assert ag.grad(ag.grad(lambda pull: throw(5, pull).t[-1]))(10.0) == pytest.approx(0.02, rel=1e-4)
    assert throw(ag.Tensor(5.0), t_eval=[0.5, 2]).y.shape == (2, 1)
    until = ag.grad(
        lambda end: integrate.solve_ivp(lambda t, y: t * y**0, (0, end), [0], vectorized=True).y[0, -1]
    )
    assert until(3.0) == pytest.approx(3)


def test_plain_calls_are_scipys():
    ours, theirs = (
        module.odeint(decay, [1, 2], [0, 1], (2,), full_output=True)
        for module in (integrate, scipy.integrate)
    )
    np.testing.assert_equal(ours, theirs)
    tried = []
    assert type(optimize.brentq(lambda x, log: log.append(x) or x - 1, 0, 3, (tried,))) is float
    assert tried[:2] == [0, 3]


def test_where_there_is_no_derivative():
    with pytest.raises(RuntimeError, match="no root was found"):
        ag.grad(lambda a: optimize.root(lambda x: x * x + a, 1.0).x[0])(1.0)
    with pytest.raises(np.linalg.LinAlgError, match="singular at the root"):
        ag.grad(lambda a: optimize.brentq(lambda x: x**3 - a, 0, 1))(0.0)
    with pytest.warns(scipy.integrate.ODEintWarning), pytest.raises(RuntimeError, match="not solved"):
        ag.grad(lambda k: integrate.odeint(decay, 1.0, [0, 9], (k,), mxstep=2).sum())(1.0)
    with pytest.raises(TypeError, match=r"args=\(x,\)"):
        integrate.odeint(decay, 1.0, [0, 1], ag.Tensor(1.0))
