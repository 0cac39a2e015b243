"""What an op knows about its result that the rounded value has lost, such as the logit of a sigmoid.

A fact is a tensor of the result's shape. It follows the result through ops that only move entries, in
every mode, and lapses when the result is written to.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ..core import RECORDER, Tensor

Facts = Mapping[str, Callable[[], Tensor]]  # each is worked out only if it is asked for
Tensor._facts = None  # type: ignore[attr-defined]


def declare(t: Any, **facts: Callable[[], Tensor]) -> Any:
    if isinstance(t, Tensor):
        t._facts = t._value, facts
    return t


def facts_of(item: object) -> Facts:
    if not isinstance(item, Tensor) or item._facts is None or RECORDER.read(item) is not item._facts[0]:
        return {}
    facts: Facts = item._facts[1]
    return facts


def declares(item: object, key: str) -> bool:
    return getattr(item, "_facts", None) is not None and key in facts_of(item)


def known(item: object, key: str) -> Tensor | None:
    fact = facts_of(item).get(key)
    return None if fact is None else fact()


def follow(result: Any, move: Callable[..., Tensor], *sources: object, **params: object) -> Any:
    """Give `result`, which is `move(*sources, **params)`, the facts that all the sources share."""
    if not isinstance(result, Tensor) or getattr(sources[0], "_facts", None) is None:
        return result
    every = [facts_of(source) for source in sources]
    shared = [key for key in every[0] if all(key in facts for facts in every)]
    facts = {key: partial(moved, move, [facts[key] for facts in every], params) for key in shared}
    return declare(result, **facts) if facts else result


def moved(move: Callable[..., Tensor], facts: Sequence[Callable[[], Tensor]], params: Any) -> Tensor:
    return move(*[fact() for fact in facts], **params)
