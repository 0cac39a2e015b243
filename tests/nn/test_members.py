"""What a module finds in itself, and under which names."""

import copy
import dataclasses
import gc
import pickle
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.nn import functional as F


def module(**attributes):
    made = nn.Module()
    for name, item in attributes.items():
        setattr(made, name, item)
    return made


def names(model):
    return [name for name, _ in model.named_parameters()]


@pytest.mark.parametrize(
    "alias",
    [
        lambda net: list(net.fc.parameters()),
        lambda net: dict(net.fc.named_parameters()),
        lambda net: [{"params": tuple(net.parameters()), "lr": 0.1}],
        lambda net: [net.fc, net.body[0]],
        lambda net: {"all": list(net.modules())},
    ],
)
@pytest.mark.parametrize("holder", [lambda net: net, lambda net: net.body[0]])
def test_a_list_of_what_has_a_name_already_renames_nothing(alias, holder):
    net = module(extra=None, body=nn.Sequential(nn.Linear(2, 2)), fc=nn.Linear(2, 1))
    holder(net).extra = alias(net)
    assert names(net) == list(net.state_dict()) == ["body.0.weight", "body.0.bias", "fc.weight", "fc.bias"]
    assert [name for name, _ in net.named_modules()] == ["", "body", "body.0", "fc"]
    assert [name for name, _ in net.named_children()] == ["body", "fc"]
    assert not list(net.parameters(recurse=False))


def test_layers_in_a_plain_list_keep_their_names_whatever_else_refers_to_them():
    a, b = nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)
    b.previous = a
    net = module(decayed=[a.weight, nn.Parameter([1.0])], layers=[a, b])
    assert names(net) == ["decayed.1", "layers.0.weight", "layers.1.weight"]


def test_a_state_with_the_keys_of_aliases_loads():
    net = module(fc=nn.Linear(1, 1))
    net.head_params, net.heads = list(net.fc.parameters()), [net.fc]
    weight, bias = [[2.0]], [3.0]
    state = {"head_params.0": weight, "head_params.1": bias, "fc.weight": weight, "fc.bias": bias}
    assert net.load_state_dict(state | {"heads.0.weight": weight, "heads.0.bias": bias}) == ([], [])
    assert net.fc([1.0]).item() == 5


class Read(dict):
    """A vocabulary that counts how many of its entries are looked at."""

    count = 0

    def __init__(self, size):
        super().__init__((str(i), i) for i in range(size))

    def counted(self, entries):
        for entry in entries:
            self.count += 1
            yield entry

    def items(self):
        return self.counted(super().items())

    def values(self):
        owner, entries = self, super().values()

        class Values:
            def __iter__(self):
                return owner.counted(entries)

            def __reversed__(self):
                return owner.counted(reversed(entries))

        return Values()


def test_data_is_not_read_again_as_it_grows():
    gc.collect()  # data is read again when the number of modules changes
    vocabulary = Read(10_000)
    net = module(inner=module(tables={"words": vocabulary}, fc=nn.Linear(1, 1)))
    net.train()
    vocabulary.count = 0
    for step in range(3):
        vocabulary[f"new{step}"] = step
        net.train().zero_grad()
    assert vocabulary.count < 1000


@pytest.mark.parametrize("place", [0, 500, -1])
@pytest.mark.parametrize("filler", [None, 0.5, ("a", [1])])
def test_a_layer_is_found_anywhere_in_a_long_list_at_any_time(place, filler):
    spare, net = nn.Linear(1, 1, bias=False), module(slots=[filler] * 1000)
    assert names(net) == []
    net.slots += [spare, *[filler] * 100]
    assert names(net) == ["slots.1000.weight"]
    del net.slots[1000:]
    assert names(net) == []
    net.slots[place] = [nn.Linear(1, 1, bias=False)]
    assert names(net) == [f"slots.{place % 1000}.0.weight"]


def test_a_list_that_holds_itself():
    short, long = [nn.Parameter([1.0])], [0] * 100
    short.append(short), long.append(long)
    assert names(module(short=short, long=long)) == ["short.0"]


def test_a_state_is_read_only_and_leaves_the_model_writable():
    model, other = nn.BatchNorm1d(2), nn.BatchNorm1d(2)
    for value in model.state_dict().values():
        with pytest.raises(ValueError, match="read-only"):
            value *= 2
    other.load_state_dict(model.state_dict())
    other.weight.data[0] = 5
    assert (other.weight[0].item(), model.weight[0].item()) == (5, 1)


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"slots": True}, {"eq": False}])
def test_a_dataclass_is_a_module_like_any_other(options):
    @dataclasses.dataclass(**options)
    class Block(nn.Module):
        width: int
        fc: nn.Linear = dataclasses.field(default_factory=lambda: nn.Linear(2, 2), compare=False)

        def forward(self, x):
            return self.fc(x)

    model, seen = nn.Sequential(Block(2), Block(2)).eval(), []  # the two compare equal
    assert names(model) == ["0.fc.weight", "0.fc.bias", "1.fc.weight", "1.fc.bias"]
    assert not any(each.training for each in model.modules())
    assert len(model.apply(seen.append)) == 2 and len(seen) == 5
    assert ag.gradcheck(model, np.ones(2)).checked == 14
    zeros = {name: 0 * value for name, value in model.state_dict().items()}
    assert_array_equal(nn.functional_call(model, zeros, np.ones(2)).data, 0)
    assert_array_equal(copy.deepcopy(model)(np.ones(2)).data, model(np.ones(2)).data)


def test_a_module_may_keep_its_own_private_names():
    net = nn.Sequential(nn.Linear(1, 1))
    net._hooks, net._search, net._names = [], "beam", {}
    assert net([1.0]).shape == (1,) and names(net) == ["0.weight", "0.bias"]


def test_initialisation_reaches_the_base_of_a_view_and_rounds_nothing_away():
    layer = nn.Linear(1, 2)
    nn.init.constant_(layer.bias[1:], 7)
    assert layer.bias[1].item() == 7
    with pytest.raises(TypeError, match="floating dtype"):
        nn.init.uniform_(ag.Tensor([0, 0]))


def test_a_complex_value_keeps_its_imaginary_part_or_is_refused():
    weights = nn.ParameterList([np.ones(1, complex), np.ones(1)])
    with pytest.raises(ValueError, match="1: is complex"):
        weights.load_state_dict({"0": [2j], "1": [2j]})
    weights.load_state_dict({"0": [2j], "1": [2]})
    assert weights[0].item() == 2j


@pytest.mark.parametrize("wrap", [ag.jit, ag.checkpoint, ag.vmap, lambda f: ag.jit(ag.checkpoint(f))])
def test_a_layer_inside_a_transform_is_found(wrap):
    a, b, c = (nn.Linear(1, 1, bias=False) for _ in range(3))
    net = module(quick=wrap(a), a=a, b=wrap(b), many=[wrap(c), *[None] * 50]).eval()
    assert list(net.state_dict()) == ["a.weight", "b.weight", "many.0.weight"]
    assert not c.training
    net.forward = lambda x: net.many[0](net.b(x))
    for k in (2.0, 3.0):
        assert (
            nn.functional_call(net, {"b.weight": [[k]], "many.0.weight": [[5.0]]}, np.ones((1, 1))).item()
            == 5 * k
        )


def test_get_submodule():
    net = module(blocks=[nn.Sequential(nn.ReLU())], fc=nn.Linear(1, 1))
    assert all(net.get_submodule(name) is each for name, each in net.named_modules())
    with pytest.raises(AttributeError, match="no submodule 'weight'"):
        net.get_submodule("fc.weight")


def test_zero_grad_can_keep_zeros():
    layer = nn.Linear(2, 1)
    layer.weight.sum().backward()
    layer.zero_grad(set_to_none=False)
    assert_array_equal(layer.weight.grad, [[0, 0]])
    assert layer.bias.grad is None


# Containers


@pytest.mark.parametrize("kind", [nn.ModuleList, lambda items: nn.Sequential(*items), nn.ParameterList])
def test_a_list_container_acts_as_a_list(kind):
    def new():
        return nn.Parameter([0.0]) if kind is nn.ParameterList else nn.Linear(1, 1, bias=False)

    plain = [new() for _ in range(6)]
    ours, a, b = kind(plain), new(), new()
    for change in [
        lambda items: items.insert(-2, a),
        lambda items: items.insert(99, b),
        lambda items: items.pop(1),
        lambda items: items.__delitem__(slice(None, None, -3)),
        lambda items: items.__iadd__(items),
        lambda items: items.__setitem__(-1, b),
        lambda items: items.pop(),
    ]:
        change(plain), change(ours)
        assert list(map(id, ours)) == list(map(id, plain))
        assert list(map(id, reversed(ours[1:] + ours))) == list(map(id, reversed(plain[1:] + plain)))
        assert [key.split(".")[0] for key in ours.state_dict()] == list(map(str, range(len(plain))))
    with pytest.raises(TypeError, match="holds"):
        ours.extend([a, F.relu])
    with pytest.raises(IndexError, match="out of range"):
        ours[len(plain)]
    assert len(copy.copy(ours).append(a)) - 1 == len(ours) == len(plain)


def test_a_sequential_follows_its_attributes():
    model = nn.Sequential(OrderedDict(a=nn.Tanh(), b=nn.ReLU()))
    model.add_module("c", nn.Sigmoid())
    model.c = ag.checkpoint(model.c)
    with pytest.raises(TypeError, match="holds modules"):
        model.b = F.relu
    assert model([-1.0]).item() == 0.5
    model.c = nn.Sigmoid()
    model.a = None
    del model.b
    model.a = nn.Hardtanh()
    assert [type(layer) for layer in pickle.loads(pickle.dumps(2 * model))] == [nn.Hardtanh, nn.Sigmoid] * 2


def test_dict_containers():
    layers = nn.ModuleDict([("b", nn.ReLU()), ("a", nn.Linear(1, 1))])
    layers.update({"c": nn.Tanh()})
    assert isinstance(layers.pop("b"), nn.ReLU)
    assert (list(layers), "a" in layers, "training" in layers.eval()) == (["a", "c"], True, False)
    layers.clear()
    assert not layers
    weights = nn.ParameterDict({"b": np.ones(1), "a": ag.Tensor([2.0])}) | {"c": nn.Parameter([3.0])}
    assert names(weights) == ["a", "b", "c"]
    assert weights.setdefault("a", np.ones(1)) is weights.get("a") is weights.a
    assert weights.popitem()[0] == "c"
    with pytest.raises(KeyError, match="another key"):
        weights["keys"] = np.ones(1)


# Hooks


def test_hooks_run_in_order_and_replace_what_they_return():
    layer, seen = nn.Identity(), []
    layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    layer.register_forward_pre_hook(lambda module, args: (args[0] * 2,), prepend=True)
    watcher = layer.register_forward_hook(lambda module, args, out: seen.append((module, args, out)))
    with layer.register_forward_hook(lambda module, args, out: -out):
        assert nn.Sequential(layer)(5) == -11
    watcher.remove(), watcher.remove()
    assert (layer(5), seen, nn.Identity()(5)) == (11, [(layer, (11,), 11)], 5)


def test_hooks_with_keywords_and_after_an_error():
    layer, seen = nn.Linear(2, 1), []
    layer.register_forward_pre_hook(
        lambda module, args, kwargs: ((), {"input": args[0][1:]}), with_kwargs=True
    )
    layer.register_forward_hook(lambda *given: seen.append(given[1:]), with_kwargs=True, always_call=True)
    with pytest.raises(ValueError, match=r"Linear\(2, 1\)"):
        layer([1, 2])
    assert seen == [((), {"input": [2]}, None)]


# functional_call

Pair = namedtuple("Pair", "first second")


class Tied(nn.Module):
    def __init__(self):
        self.a, self.b = nn.Linear(2, 2), nn.Linear(2, 2, bias=False)
        self.b.weight = self.a.weight
        self.loose = {"pair": Pair(nn.Parameter([1.0, 2.0]), [self.a.bias])}
        self.more = nn.ParameterList([np.ones(2), np.ones(2)])

    def forward(self, x, scale=1):
        out = self.b(self.a(x).tanh()) * self.loose["pair"].first + self.loose["pair"].second[0]
        penalty = sum((p**2).sum() for p in self.parameters())
        return scale * (out * self.more[1:][0]).sum() + penalty


def test_functional_call_gives_the_gradients_of_a_model_with_those_values():
    model, twin, x = Tied().astype(float), Tied().astype(float), np.array([0.3, -1.0])
    before, held = model.state_dict(), list(model.parameters())
    params = {name: p.numpy() for name, p in twin.named_parameters()}
    value, grads = ag.value_and_grad(lambda params: nn.functional_call(model, params, x, scale=2))(params)
    (expected := twin(x, scale=2)).backward()
    assert_allclose(float(value), expected.item())
    for name, p in twin.named_parameters():
        assert_allclose(grads[name], p.grad)
    assert_allclose(nn.functional_call(model, twin.state_dict(), x, 2).item(), expected.item())
    with pytest.raises(ValueError, match="in_features"):
        nn.functional_call(model, params, np.ones(3))
    assert all(a is b and a.grad is None for a, b in zip(model.parameters(), held, strict=True))
    np.testing.assert_equal(model.state_dict(), before)


def test_functional_call_under_jit_and_vmap():
    model, xs = Tied().astype(float), np.random.default_rng(0).normal(size=(3, 2))
    gradient = ag.grad(lambda params, x: nn.functional_call(model, params, x))
    quick = ag.jit(ag.vmap(gradient, (None, 0)))
    for scale in (1, -2):
        params = {name: scale * p.numpy() for name, p in model.named_parameters()}
        for name, each in quick(params, xs).items():
            assert_allclose(each, [gradient(params, x)[name] for x in xs])


def test_functional_call_differentiates_through_a_step():
    layer, x = nn.Linear(1, 1, bias=False, dtype=float), np.array([2.0])
    nn.init.constant_(layer.weight, 3)
    (slope,) = ag.gradients(layer(x).sum() ** 2, [layer.weight])
    (nn.functional_call(layer, {"weight": layer.weight - 0.1 * slope}, x).sum() ** 2).backward()
    assert layer.weight.grad.item() == pytest.approx(2 * 4 * 3 * 0.2**2)  # of (2 * 0.2 w)²


def test_functional_call_updates_the_buffers_that_it_is_given():
    norm, mean = nn.BatchNorm1d(1), ag.Tensor(np.float32([0]))
    nn.functional_call(norm, {"running_mean": mean}, [[4.0], [6.0]])
    assert (mean.item(), norm.running_mean.item()) == (0.5, 0)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"a.wieght": np.ones((2, 2))}, "no parameter or buffer 'a.wieght'"),
        ({"a.bias": np.ones(1)}, r"\(1,\).*\(2,\)"),
        ({"a.weight": np.ones((2, 2)), "b.weight": np.zeros((2, 2))}, "one tied weight"),
    ],
)
def test_functional_call_refuses_what_does_not_fit(params, message):
    with pytest.raises(ValueError, match=message):
        nn.functional_call(Tied(), params, np.ones(2))
