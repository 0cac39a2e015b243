"""Tries names in processes that have imported nothing else of the package. test_imports.py runs it.

It reads {import line: [expression, ...]} as JSON, and writes how each expression fares alone, and after
every line has run. A fork stands in for a new interpreter, which would have to load NumPy each time.
"""

import json
import os
import sys
import warnings

import numpy as np


def forked(function, *args):
    read, write = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(write, "w") as pipe:
                json.dump(function(*args), pipe)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(0)
    os.close(write)
    with os.fdopen(read) as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    return json.loads(result)


def attempt(function, *args):
    """The kind of result or of error. A layer or a transformed function is called in its turn."""
    try:
        result = function(*args)
        if callable(result):
            result = result(np.eye(2))
    except Exception as error:
        return f"raises {type(error).__name__}"
    return f"gives {type(result).__name__}"


def outcomes(expression, names):
    t = sys.modules["autograd_lite"].Tensor([[2.0, 1.0], [1.0, 3.0]])
    found = eval(expression, names | {"t": t})
    if not callable(found):
        return [f"gives {type(found).__name__}"]
    return [attempt(found, *args) for args in [(), (t,), (t, t), (t, 1), (2,), (2, 2), (2, 2, 1), (np.sum,)]]


def alone(line, expressions):
    exec(line, names := {"np": np})
    return {expression: forked(outcomes, expression, names) for expression in expressions}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    groups = json.load(sys.stdin)
    fresh = {line: forked(alone, line, expressions) for line, expressions in groups.items()}
    for line in groups:
        exec(line, {})
    settled = {}
    for line, expressions in groups.items():
        exec(line, scope := {"np": np})
        settled[line] = {expression: outcomes(expression, scope) for expression in expressions}
    json.dump([fresh, settled], sys.stdout)
