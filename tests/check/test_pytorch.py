"""Given PyTorch's tensors, gradcheck checks PyTorch's gradient."""

import numpy as np
import pytest

import autograd_lite as ag

from .helpers import failure

torch = pytest.importorskip("torch")


def vector(**options):
    return torch.tensor([0.5, -1.0, 2.0], **options)


def cube(factor, keeps_graph=True):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale=1.0):
            ctx.save_for_backward(x)
            ctx.scale = scale
            return scale * x**3

        @staticmethod
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return factor * ctx.scale * (x if keeps_graph else x.detach()) ** 2 * g, None

    return Cube.apply


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.complex64])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_right_gradients_pass(dtype, requires_grad):
    x = vector(dtype=dtype, requires_grad=requires_grad)
    with torch.no_grad():
        assert (
            ag.gradcheck(
                lambda x: (x.sin() * x.abs(), x.argmax() if x.is_floating_point() else 1), x, order=2
            ).checked
            == 3
        )
    assert (x.dtype, x.requires_grad, x.grad, x.tolist()) == (dtype, requires_grad, None, [0.5, -1, 2])


def test_a_custom_function():
    assert ag.gradcheck(cube(3), vector(), 2.0, order=2).checked == 3
    assert "0.6666667 times" in failure(cube(2), vector(), 2.0).hint
    assert failure(cube(3, keeps_graph=False), vector(), 1.0, order=2).order == 2


def test_tensors_that_need_no_gradient_are_constants_beside_those_that_do():
    x = vector(requires_grad=True)
    assert ag.gradcheck(cube(3), x, vector()).checked == 3
    assert failure(cube(3), x, vector(), argnums=1).argument == 1
    assert ag.gradcheck(lambda x, index: x.mul_(2)[index], x, torch.tensor([0, 0])).checked == 3


def test_a_function_that_holds_float32_tensors():
    w = torch.arange(6.0).reshape(3, 2) / 9
    assert ag.gradcheck(lambda x: torch.tanh(x @ w), vector()).checked == 3
    assert failure(lambda x: cube(3.03)(x, 1.0) @ w, vector()).argument == 0


def test_a_module_is_checked_and_left_as_it_was():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(0.2))
    x = torch.randn(5, 3)
    state, stream = {key: value.clone() for key, value in model.state_dict().items()}, torch.get_rng_state()
    assert ag.gradcheck(model, x).checked == 15 + 16 + 8
    assert ag.gradcheck(lambda: model(x.double()).sin(), params=model).checked == 16 + 8
    torch.testing.assert_close(dict(model.state_dict()), state, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), stream) and all(p.grad is None for p in model.parameters())


def test_a_hand_written_gradient_gets_arrays():
    assert ag.gradcheck(np.sin, vector(requires_grad=True), grad=np.cos).checked == 3
