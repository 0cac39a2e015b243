"""Matching an optimizer's saved state to its parameters through the models that hold them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core import Tensor
from ..nn.module import LIVE, Module, distinct, tensors
from ..nn.nesting import unwrapped
from .optimizer import Optimizer
from .states import matched_by_name

Name = tuple[str, str] | None  # a model's keyword, and a parameter's key in it


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    return [p for group in optimizer.param_groups for p in group["params"]]


def models_in(items: Mapping[str, Any]) -> dict[str, Module]:
    """The modules among the items, also those inside a wrapper such as `ag.jit`."""
    inner = {keyword: unwrapped(item, (Module,)) for keyword, item in items.items()}
    return {keyword: item for keyword, item in inner.items() if isinstance(item, Module)}


def parameter_names(items: Mapping[str, Any]) -> dict[str, list[Name]]:
    """For each optimizer, where its parameters stand in the first of the models that has them."""
    names: dict[Tensor, Name] = {}
    for keyword, model in models_in(items).items():
        for key, p in model.named_parameters():
            names.setdefault(p, (keyword, key))
    optimizers = {keyword: item for keyword, item in items.items() if isinstance(item, Optimizer)}
    return {keyword: [names.get(p) for p in parameters_of(item)] for keyword, item in optimizers.items()}


def rearranged(state: Any, saved: list[Name] | None, optimizer: Any, objects: Mapping[str, Any]) -> Any:
    """An optimizer's state, for its parameters in the order that they have now. Any other is unchanged."""
    if not (
        isinstance(optimizer, Optimizer)
        and isinstance(state, dict)
        and {"state", "param_groups"} <= state.keys()
    ):
        return state
    params, groups = parameters_of(optimizer), state["param_groups"]
    if [len(group["params"]) for group in groups] != [len(own["params"]) for own in optimizer.param_groups]:
        return state  # for the optimizer to refuse
    if saved is None:
        models = list(models_in(objects).values()) or list(LIVE)
        pairs = zip(groups, optimizer.param_groups)
        groups = [from_version_1(group, state["state"], own["params"], models) for group, own in pairs]
    elif len(saved) == len(params):
        names: dict[Tensor, Name] = {}
        for keyword in {name[0] for name in saved if name}:
            keys = [name[1] for name in saved if name and name[0] == keyword]
            found = parameters_at(keys, models_in(objects).get(keyword), set(params))
            names |= {p: (keyword, key) for p, key in zip(found, keys)}
        located = set(names.values())
        saved = [name if name in located else None for name in saved]
        groups = matched_by_name(groups, saved, [names.get(p) for p in params])
    return state | {"param_groups": groups}


def parameters_at(keys: list[str], model: Any, optimized: set[Tensor]) -> list[Tensor]:
    """The model's parameters with these keys, or none if that cannot be told.

    An optimizer may be loaded without its model. That is then the living module which has its parameters.
    """
    given, answers = isinstance(model, Module), {}
    for module in [model] if given else list(LIVE):
        named = dict(module.named_parameters(remove_duplicate=False))
        if all(key in named and (given or named[key] in optimized) for key in keys):
            answers[tuple(id(named[key]) for key in keys)] = [named[key] for key in keys]
    return answers.popitem()[1] if len(answers) == 1 else []


def from_version_1(
    group: dict[str, Any], entries: dict[int, Any], params: list[Tensor], models: list[Module]
) -> dict[str, Any]:
    """Version 1 has no names, and its `parameters()` listed a parameter where a plain list first held it.

    A group that is now in a model's order was then in that older order, unless its moments' shapes deny it.
    """
    members = set(params)
    for model in models:
        if list(map(id, params)) == [id(p) for p in model.parameters() if p in members]:
            then = [p for _, p in distinct(tensors(model, aliases=True)) if p in members]
            numbers = dict(zip(then, group["params"]))
            moments = [(p, value) for p in then for value in entries.get(numbers[p], {}).values()]
            fits = all(value.shape == p.shape for p, value in moments if isinstance(value, np.ndarray))
            if fits and list(map(id, then)) != list(map(id, params)):
                return group | {"params": [numbers[p] for p in params]}
    return group
