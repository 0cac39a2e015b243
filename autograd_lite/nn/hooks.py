"""Functions that run before and after a module's `forward`."""

from collections.abc import Callable
from typing import Any, Self


class Hook:
    """A registered function. `remove()` it, or use it in a `with` block that does."""

    def __init__(
        self,
        among: list["Hook"],
        function: Callable[..., Any],
        prepend: bool,
        with_kwargs: bool,
        always_call: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a hook is a function, not {function!r}")
        self.among, self.function = among, function
        self.with_kwargs, self.always_call = with_kwargs, always_call
        among.insert(0 if prepend else len(among), self)

    def __call__(self, module: object, args: Any, kwargs: Any, *output: Any) -> Any:
        return self.function(module, args, *[kwargs] * self.with_kwargs, *output)

    def remove(self) -> None:
        if self in self.among:
            self.among.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


class Hooks:
    """The hooks of one module."""

    def __init__(self) -> None:
        self.before: list[Hook] = []
        self.after: list[Hook] = []

    def run(self, module: Any, args: Any, kwargs: Any) -> Any:
        """`module.forward` between the hooks. A hook's result, if any, replaces what it was shown."""
        output, waiting = None, list(self.after)
        try:
            for hook in list(self.before):
                if (result := hook(module, args, kwargs)) is None:
                    continue
                if not hook.with_kwargs:
                    args = result if isinstance(result, tuple) else (result,)
                elif isinstance(result, tuple) and len(result) == 2:
                    args, kwargs = result
                else:
                    raise TypeError("a pre-hook with with_kwargs=True must return None or (args, kwargs)")
            waiting = list(self.after)
            output = module.forward(*args, **kwargs)
            while waiting:
                if (result := waiting.pop(0)(module, args, kwargs, output)) is not None:
                    output = result
            return output
        finally:
            for hook in waiting:
                if hook.always_call:
                    hook(module, args, kwargs, output)
