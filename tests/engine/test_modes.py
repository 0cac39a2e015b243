"""Recording is local to a thread, a task and a generator, and survives Ctrl-C."""

import asyncio
import contextlib
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograd_lite as ag

from .test_tensor import leaf


def records():
    return (leaf(1.0) * 2).requires_grad


def test_enable_grad_and_reuse():
    block, seen = ag.no_grad(), []
    for _ in range(2):
        with block:
            with ag.enable_grad():
                seen.append(records())
            seen += [records(), ag.enable_grad(records)()]
    assert seen == [True, False, True] * 2 and records()


def test_a_decorated_generator_does_not_record_but_its_caller_does():
    @ag.no_grad()
    def generate():
        sent = yield records()
        yield sent, records()

    generator = generate()
    assert (next(generator), records(), generator.send(5), records()) == (False, True, (5, False), True)


def test_a_block_inside_a_generator_does_not_leak():
    inside = []

    def generate():
        with ag.no_grad():
            for c in (1, 2, 3):
                inside.append(records())
                yield c

    assert ag.value_and_grad(lambda x: 2 * x + sum(c * x for c in generate()))(2.0) == (16, 8)
    started = generate()
    next(started)
    assert records() and ag.grad(lambda x: next(started) * x)(1.0) == 2
    with ag.no_grad():
        started.close()
        assert not records()
    assert not any(inside) and records()


def test_a_users_context_manager_covers_its_block():
    @contextlib.contextmanager
    def evaluating():
        with ag.no_grad():
            yield

    with evaluating():
        assert not records()
    with contextlib.ExitStack() as stack:
        stack.enter_context(ag.no_grad())
        assert not records()
    assert records()


def test_the_mode_is_local_to_a_task():
    async def evaluate():
        with ag.no_grad():
            await asyncio.sleep(0)
            return records()

    async def train():
        await asyncio.sleep(0)
        return records()

    async def main():
        return await asyncio.gather(evaluate(), train(), ag.no_grad(train)())

    assert asyncio.run(main()) == [False, True, False]


def test_threads_lose_no_gradient():
    w, interval = leaf(np.ones(2000)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: w.sum().backward(), range(2000)))
    finally:
        sys.setswitchinterval(interval)
    assert set(w.grad) == {2000}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_anywhere_leaves_recording_on_and_sets_all_gradients_or_none():
    weights, errors = [leaf(np.ones(3)) for _ in range(8)], np.geterr()
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.random.default_rng(0).uniform(1e-6, 3e-4, 1500):
            for w in weights:
                w.grad = None
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    sum(w @ w for w in weights).backward()
                    with ag.no_grad():
                        weights[0] * 2
                    ag.grad(np.sin)(1.0)
            assert len({w.grad is None or w.grad[0] for w in weights}) == 1
            assert records() and np.geterr() == errors and type(ag.grad(np.sin)(1.0)) is np.float64
    finally:
        signal.signal(signal.SIGALRM, before)
