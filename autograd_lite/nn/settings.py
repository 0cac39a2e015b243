"""What constructors accept. A setting means the same in every layer, so its name picks its rule."""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from .habits import explains_keywords
from .inputs import InputError

P = ParamSpec("P")


class Rule(NamedTuple):
    wanted: str
    accepts: Callable[[Any], object]

    def check(self, name: str, given: object) -> None:
        try:
            accepted = bool(self.accepts(given))
        except (TypeError, ValueError):
            accepted = False
        if not accepted:
            raise InputError(f"{name} must be {self.wanted}, not {given!r}")


def number(wanted: str, accepts: Callable[[Any], object]) -> Rule:
    """True is no number: in `LeakyReLU(True)` it was meant for `inplace`."""
    return Rule(wanted, lambda x: not isinstance(x, (bool, np.bool)) and accepts(x))


def whole(least: int) -> Rule:
    return number(f"a whole number of at least {least}", lambda n: operator.index(n) >= least)


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(map(repr, choices))}", lambda x: x in choices)


def optional(rule: Rule) -> Rule:
    return Rule(f"{rule.wanted}, or None", lambda x: x is None or rule.accepts(x))


def several(rule: Rule) -> Rule:
    return Rule(
        f"{rule.wanted}, or a tuple of them",
        lambda x: len(x) and all(map(rule.accepts, x)) if np.ndim(x) else rule.accepts(x),
    )


FLAG = Rule("True or False", lambda x: x is None or x in (True, False))
INTEGER = number("a whole number", lambda n: operator.index(n) is not None)
NUMBER = number("a number", lambda x: -math.inf <= x <= math.inf)
FINITE = number("a finite number", lambda x: -math.inf < x < math.inf)
POSITIVE = number("a positive number", lambda x: 0 < x < math.inf)
NOT_NEGATIVE = number("a number of at least 0", lambda x: 0 <= x < math.inf)
FRACTION = number("a number between 0 and 1", lambda x: 0 <= x <= 1)

NAMES = {
    whole(0): "in_features out_features num_embeddings embedding_dim",
    whole(1): "in_channels out_channels groups num_features num_groups num_channels num_parameters embed_dim "
    "num_heads d_model nhead dim_feedforward input_size hidden_size num_layers upscale_factor",
    optional(whole(1)): "kdim vdim",
    several(whole(1)): "normalized_shape",
    INTEGER: "ignore_index start_axis end_axis",
    NUMBER: "threshold min_val max_val",
    FINITE: "negative_slope alpha init",
    POSITIVE: "delta",
    NOT_NEGATIVE: "eps layer_norm_eps",
    FRACTION: "p dropout label_smoothing",
    optional(FRACTION): "momentum",
    FLAG: "bias inplace affine elementwise_affine track_running_stats ceil_mode count_include_pad "
    "return_indices batch_first norm_first bidirectional log_target log_input full align_corners "
    "recompute_scale_factor",
    one_of("mean", "sum", "none"): "reduction",
    one_of("none", "tanh"): "approximate",
    one_of("tanh", "relu"): "nonlinearity",
    one_of("zeros", "reflect", "replicate", "circular"): "padding_mode",
    Rule("a floating dtype of NumPy's", lambda x: np.dtype(x).kind == "f"): "dtype",
}
RULES = {name: rule for rule, names in NAMES.items() for name in names.split()}


def checked(**own_rules: Rule) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Decorates a layer's `__init__`: each argument must pass the rule for its name, given here or above."""
    rules = RULES | own_rules

    def decorate(init: Callable[P, None]) -> Callable[P, None]:
        arguments = inspect.signature(init).parameters
        positional = [name for name, each in arguments.items() if each.kind is each.POSITIONAL_OR_KEYWORD]

        @functools.wraps(init)
        def construct(*args: P.args, **kwargs: P.kwargs) -> None:
            for name, given in [*zip(positional, args), *kwargs.items()]:
                if name in rules and name in arguments:
                    rules[name].check(f"{type(args[0]).__name__}'s {name}", given)
            init(*args, **kwargs)

        return explains_keywords(construct)

    return decorate
