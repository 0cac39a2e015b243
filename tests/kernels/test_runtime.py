"""When kernels are used, how they are cached, and the thread pool. Some cases need a process of their own."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from autograd_lite import kernels

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
from autograd_lite import kernels

x = np.random.default_rng(0).normal(size=1 << 18).astype(np.float32)

def work():
    with kernels.forced(True, 2):
        assert (kernels.elementwise.sweep(kernels.elementwise.relu, x) == np.maximum(x, 0)).all()
"""
ROOT = Path(kernels.__file__).parents[2]
needs_numba = pytest.mark.skipif(bool(kernels.missing()), reason="needs Numba")


def run(code, root=ROOT, **environment):
    environment = {**os.environ, "PYTHONPATH": str(root), **environment}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done


def test_small_work_never_imports_numba():
    run("""
        import autograd_lite as ag
        from autograd_lite import nn
        model = nn.Sequential(nn.Linear(3, 8), nn.LayerNorm(8), nn.GELU(), nn.Dropout(), nn.Linear(8, 2))
        nn.functional.cross_entropy(model(np.ones((4, 3))), [0, 1, 1, 0]).backward()
        assert ag.gradcheck(lambda x: nn.functional.softmax(x.relu()), np.arange(1.0, 9))
        assert "numba" not in sys.modules
    """)


def test_without_numba_heavy_work_names_the_extra_once():
    done = run("""
        sys.modules["numba"] = None
        assert not kernels.serves(x.dtype, 1e5)
        print("light", file=sys.stderr)
        assert not kernels.serves(x.dtype, 1e9) and not kernels.serves(x.dtype, 1e9)
    """)
    assert done.stderr.startswith("light") and done.stderr.count("[fast]") == 1


@pytest.mark.parametrize(("setting", "most"), [("1", 1), ("1,4", 1), ("999", 999), ("", 999), ("many", 999)])
def test_threads_follow_the_environment_and_the_affinity(monkeypatch, setting, most):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5}, raising=False)
    assert kernels.threads.__wrapped__() == min(most, 3)


def test_threads_follow_a_limit_on_blas_and_leave_it_alone():
    threadpoolctl = pytest.importorskip("threadpoolctl")
    if kernels.blas_threads() is kernels.threads:
        pytest.skip("NumPy has no OpenBLAS to ask")
    before = kernels.shares(1e9)
    with threadpoolctl.threadpool_limits(1), ThreadPoolExecutor(1) as other:
        assert kernels.shares(1e9) == other.submit(kernels.shares, 1e9).result() == 1
    assert kernels.shares(1e9) == before


@needs_numba
def test_several_callers_at_once():
    inputs = np.random.default_rng(0).normal(size=(4, 100_001)).astype(np.float32)

    def call(x):
        relu = kernels.elementwise.relu
        return all((kernels.elementwise.sweep(relu, x) == x.clip(0)).all() for _ in range(200))

    with kernels.forced(True, 3), ThreadPoolExecutor(4) as callers:
        assert all(callers.map(call, inputs))


@needs_numba
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
def test_the_pool_sleeps_and_survives_fork_and_interrupts():
    run("""
        import ctypes
        work()

        def asleep():
            pool = kernels.pool
            flag = ctypes.c_int64.from_address(pool.POOL_ADDRESS + pool.LINE + pool.ASLEEP)
            while kernels.threads() > 1 and not flag.value:
                time.sleep(0.01)

        stop = []
        busy = threading.Thread(target=lambda: [work() for _ in iter(lambda: bool(stop), True)])
        busy.start()
        for _ in range(3):
            if not (child := os.fork()):
                work()
                asleep()  # so the child has a worker of its own
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        stop.append(1)
        busy.join()

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.linspace(1e-5, 1e-3, 100):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    work()
            except KeyboardInterrupt:
                work()
        asleep()
        work()
    """)


@needs_numba
def test_a_thread_that_outlives_the_main_script():
    done = run("""
        def late():
            threading.main_thread().join()
            work()
            print("done")
        threading.Thread(target=late).start()
    """)
    assert done.stdout == "done\n"


def test_an_interrupt_waits_for_the_compiler_and_is_not_lost(request):
    before = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background job starts by ignoring it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    reached = []
    with pytest.raises(KeyboardInterrupt), kernels.interrupts_deferred():
        signal.raise_signal(signal.SIGINT)
        reached.append(True)
    assert reached and signal.getsignal(signal.SIGINT) is signal.default_int_handler


@needs_numba
def test_the_cache_is_never_stale_and_needs_no_writable_package(tmp_path):
    copy = tmp_path / "autograd_lite"
    shutil.copytree(ROOT / "autograd_lite" / "kernels", copy / "kernels", ignore=lambda *_: ["__pycache__"])
    (copy / "kernels" / "__pycache__").touch()  # which bars writing there, even for root
    (copy / "__init__.py").touch()
    inlined = copy / "kernels" / "inlined.py"
    inlined.write_text("from .compiler import inline\n@inline\ndef answer():\n    return 1\n")
    (copy / "kernels" / "outer.py").write_text(
        "from .inlined import answer\nfrom .pool import kernel\n"
        "@kernel\ndef fill(share, shares, out):\n    out[share] = answer()\n"
    )

    def answer():
        home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
        done = run("kernels.outer.fill(1, x); print(int(x[0]))", tmp_path, **home)
        return int(done.stdout), done.stderr.count("compiling")

    assert answer() == (1, 1)
    assert answer() == (1, 0)
    inlined.write_text(inlined.read_text().replace("1", "2"))
    assert answer() == (2, 1)
    for entry in tmp_path.rglob("fill*.kernel"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert answer() == (2, 1)


@needs_numba
def test_shapes_layouts_and_read_only_arrays_share_one_compiled_kernel():
    elementwise = kernels.elementwise
    frozen = np.ones((3, 4, 5), np.float32).T
    frozen.flags.writeable = False
    for x in np.ones(7, np.float32), frozen, frozen[::2, 0]:
        elementwise.sweep(elementwise.relu, x)
    assert sum("float32" in str(kinds) for kinds in elementwise.loop(elementwise.relu).signatures) == 1
