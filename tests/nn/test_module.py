import copy
import pickle

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.nn import functional as F


class Net(nn.Module):
    def __init__(self):
        self.layers = [nn.Linear(2, 2), (nn.Linear(2, 2, bias=False),)]
        self.heads = {"a": nn.BatchNorm1d(2)}
        self.tied = nn.Linear(2, 2, bias=False)
        self.tied.weight = self.layers[0].weight
        self.heads["a"].owner = self


def test_members_are_found_in_plain_containers_and_counted_once():
    net = Net().eval()
    names = ["layers.0.weight", "layers.0.bias", "layers.1.0.weight", "heads.a.weight", "heads.a.bias"]
    assert [name for name, _ in net.named_parameters()] == names
    assert {"tied.weight", "heads.a.running_var", *names} <= net.state_dict().keys()
    assert not net.heads["a"].training


def test_apply_visits_children_first_even_if_one_refers_to_its_owner():
    net, seen = Net(), []
    assert net.apply(seen.append) is net
    assert seen == [net.layers[0], net.layers[1][0], net.heads["a"], net.tied, net]


def test_loading_names_every_problem_and_changes_nothing():
    net = Net()
    before, state = net.state_dict(), {key: value + 1 for key, value in net.state_dict().items()}
    state |= {"extra": 0, "heads.a.bias": np.zeros(3)}
    del state["layers.0.bias"]
    with pytest.raises(
        ValueError, match=r"(?s)missing: layers.0.bias.*unexpected: extra.*a.bias.*\(3,\).*\(2,\)"
    ):
        net.load_state_dict(state)
    np.testing.assert_equal(net.state_dict(), before)
    del state["heads.a.bias"]
    assert net.load_state_dict(state, strict=False) == (["layers.0.bias", "heads.a.bias"], ["extra"])
    assert_array_equal(net.tied.weight.data, before["tied.weight"] + 1)


def test_weights_survive_safetensors_after_training(tmp_path):
    def build():
        return nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(12, 4))

    model, other, x = build(), build(), np.random.default_rng(0).normal(size=(5, 2, 4, 4))
    model[3].weight.data = np.asfortranarray(model[3].weight.data)
    optimizer = optim.Adam(model.parameters())
    for _ in range(3):
        F.cross_entropy(model(x), [0, 1, 2, 3, 0]).backward()
        optimizer.step()
    safetensors.numpy.save_file(model.state_dict(), tmp_path / "weights")
    other.load_state_dict(safetensors.numpy.load_file(tmp_path / "weights"))
    assert_array_equal(other.eval()(x).data, model.eval()(x).data)


def test_astype_after_the_optimizer_has_stepped():
    layer = nn.Linear(2, 1)
    optimizer = optim.Adam(layer.parameters())
    for dtype in (np.float32, np.float64, np.float32):
        assert layer.astype(dtype) is layer
        layer([1, 2]).backward()
        optimizer.step()
        assert (
            layer.weight.dtype
            == layer.weight.grad.dtype
            == optimizer.state[layer.weight]["exp_avg"].dtype
            == dtype
        )


def test_frozen_parameters_stay_put():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
    optimizer, before = optim.AdamW(model.parameters()), model.state_dict()
    model[0].requires_grad_(False)
    model(np.ones(2)).backward()
    optimizer.step()
    assert [np.array_equal(value, before[key]) for key, value in model.state_dict().items()] == [1, 1, 0, 0]
    assert repr(model) == (
        "Sequential(\n  (0): Linear(2, 2)  # 6 parameters, 6 frozen\n  (1): Linear(2, 1)  # 3 parameters\n"
        ")  # 9 parameters, 6 frozen"
    )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copied_model_and_optimizer_train_on_alone(clone):
    def step(model, optimizer):
        model.zero_grad()
        (model(np.ones(2)) ** 2).backward()
        optimizer.step()
        return model.state_dict()

    model = nn.Linear(2, 1)
    pair = (model, optim.Adam(model.parameters()))
    step(*pair)
    other = clone(pair)
    np.testing.assert_equal([step(*other), step(*other)], [step(*pair), step(*pair)])


def test_a_slice_of_a_sequential_grows_without_losing_a_layer():
    tail = nn.Sequential(nn.Tanh(), nn.ReLU(), nn.Sigmoid())[1:].append(nn.GELU())
    tail.insert(0, nn.SiLU())
    assert [type(layer) for layer in tail] == [nn.SiLU, nn.ReLU, nn.Sigmoid, nn.GELU]


def test_containers():
    model = nn.Sequential(nn.Linear(2, 3), nn.ReLU()).append(nn.Linear(3, 1))
    model.insert(0, nn.Tanh())
    assert [type(layer) for layer in model[1:3]] == [nn.Linear, nn.ReLU]
    assert model(np.ones(2)).shape == (1,)
    assert list(nn.ModuleDict({"head": model[-1]}).state_dict()) == ["head.weight", "head.bias"]
    with pytest.raises(TypeError, match="holds modules"):
        nn.Sequential(F.relu)
    with pytest.raises(TypeError, match=r"nn\.Parameter"):
        model[1].weight = model[1].weight * 2


@pytest.mark.parametrize(
    ("fill", "std"),
    [
        (nn.init.xavier_uniform_, (2 / 500) ** 0.5),
        (nn.init.xavier_normal_, (2 / 500) ** 0.5),
        (nn.init.kaiming_uniform_, (2 / 300) ** 0.5),
        (lambda t: nn.init.kaiming_normal_(t, mode="fan_out", nonlinearity="relu"), (2 / 200) ** 0.5),
        (nn.init.orthogonal_, (1 / 300) ** 0.5),
        (nn.init.trunc_normal_, 0.8796),
        (lambda t: t, (1 / 900) ** 0.5),
    ],
)
def test_initialisation(fill, std):
    weight = fill(nn.Linear(300, 200).weight)
    assert (weight.dtype, weight.requires_grad) == (np.float32, True)
    assert weight.data.std() == pytest.approx(std, rel=0.02)


def test_batches():
    x, y = np.arange(10), list(range(10, 20))
    assert [len(ag.batches(x, batch_size=4, drop_last=drop)) for drop in (False, True)] == [3, 2]
    loader = ag.batches(x, y, batch_size=4, shuffle=True)
    first, second = (np.concatenate([np.stack(batch) for batch in loader], axis=1) for _ in range(2))
    assert sorted(first[0]) == list(x) != list(first[0]) != list(second[0])
    assert_array_equal(first[1], first[0] + 10)
    with pytest.raises(ValueError, match=r"\(10,\), \(9,\)"):
        ag.batches(x, y[1:], batch_size=4)


def test_constant_initialisation():
    weight = nn.Linear(3, 2).weight
    assert_array_equal(nn.init.eye_(weight).data, np.eye(2, 3))
    assert_array_equal(nn.init.ones_(weight).data, 1)
    nn.init.constant_(weight.data, 4)
    assert_array_equal(weight.data, 4)


def test_lookups():
    table = np.arange(6.0).reshape(3, 2)
    layer = nn.Embedding.from_pretrained(table)
    assert not layer.weight.requires_grad
    assert_array_equal(layer([2, 0]).data, table[[2, 0]])
    assert_array_equal((F.one_hot([2, 0]) @ table).data, table[[2, 0]])
