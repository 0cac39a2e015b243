"""The thread pool, and `kernel`, which makes a function run on it.

The workers are native threads that never touch the interpreter, and a launch is compiled from end to end. So
neither Ctrl-C nor Python's shutdown can catch one half done. Numba's `prange` is no substitute: on OpenMP it
aborts a forked child, and on its work queue it aborts when two threads call it.

Each worker has a seat, where the caller posts a share. The caller does the first share, then any that is
still unclaimed, so a sleeping or late worker delays nobody. Who does a share has no effect on its result.
"""

import ctypes
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import threads
from .cache import identity
from .compiler import Entry, inline, subroutine
from .simd import I64, Emitter, builtin

# The pool's memory is a header and then the seats. These are offsets in bytes.
LINE = 128  # no two seats share a cache line
RUN, THREADS, YIELD, START, NEW_LOCK, ACQUIRE, RELEASE, BUSY = range(0, 64, 8)
STATE, CODE, DATA, SHARES, LOCK, ASLEEP, POOL = range(0, 56, 8)
IDLE, POSTED, CLAIMED = range(3)
SPINS = 4000  # looks for work before a worker sleeps: a millisecond or two
SYMBOL = "autograd_lite_pool"


def word(e: Emitter) -> Any:
    return e.builder.inttoptr(e.number(0), I64.as_pointer())


@builtin(lambda address: types.int64)
def read(e: Emitter) -> Any:
    return e.builder.load_atomic(word(e), "seq_cst", 8)


@builtin(lambda address, value: types.none)
def write(e: Emitter) -> None:
    """write(address, value): whoever reads the value also sees all that this thread wrote before it."""
    e.builder.store_atomic(e.number(1), word(e), "release", 8)


@builtin(lambda address, old, new: types.boolean)
def swap(e: Emitter) -> Any:
    """swap(address, old, new): replace `old` by `new` atomically, and say whether it was there."""
    return e.builder.extract_value(e.builder.cmpxchg(word(e), e.number(1), e.number(2), "seq_cst"), 1)


@builtin(lambda code, *args: types.int64)
def call(e: Emitter) -> Any:
    """call(code, *args): call the C function at this address with integers."""
    code, *args = map(e.number, range(len(e.kinds)))
    return e.builder.call(
        e.builder.inttoptr(code, ir.FunctionType(I64, [I64] * len(args)).as_pointer()), args
    )


def c_function(context: Any, module: Any, compiled: Any, arity: int, arguments: Callable[..., Any]) -> Any:
    """A C function of `arity` integers that calls a subroutine with `arguments(builder, *integers)`."""
    function = ir.Function(module, ir.FunctionType(I64, [I64] * arity), module.get_unique_name("callback"))
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    context.add_linking_libs([compiled.library])
    values = arguments(builder, *function.args)
    context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, values)
    builder.ret(I64(0))
    return function


@intrinsic
def address_of(typing: Any, function: Any) -> Any:
    """The address of a subroutine of integers, for C to call."""
    arity = function.dispatcher.py_func.__code__.co_argcount
    compiled = function.dispatcher.get_compile_result(types.none(*[types.int64] * arity))

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return builder.ptrtoint(c_function(context, builder.module, compiled, arity, lambda _, *a: a), I64)

    return types.int64(function), emit


@subroutine
def claim(pool: int, seat: int) -> bool:
    """Do the share that is posted at this seat, if there is one and nobody else has it."""
    if read(seat + STATE) != POSTED or not swap(seat + STATE, POSTED, CLAIMED):
        return False
    call(read(seat + CODE), read(seat + DATA), (seat - pool) // LINE, read(seat + SHARES))
    write(seat + STATE, IDLE)
    return True


@subroutine
def serve(seat: int) -> None:
    """A worker's life. It sleeps by taking its lock a second time, until a caller releases it."""
    pool, idle = read(seat + POOL), 0
    if read(seat + LOCK):
        call(read(pool + ACQUIRE), read(seat + LOCK), 1)
    while read(seat + LOCK):
        if claim(pool, seat):
            idle = 0
        elif idle < SPINS:
            idle += 1
            call(read(pool + YIELD))
        else:
            idle = 0
            write(seat + ASLEEP, 1)
            call(read(pool + ACQUIRE), read(seat + LOCK), 1)


@subroutine
def run(pool: int, code: int, data: int, shares: int) -> None:
    """Call `code(data, share, shares)` for each share. While the pool is busy, other callers work alone."""
    team = min(shares, read(pool + THREADS))
    if team < 2 or not swap(pool + BUSY, 0, 1):
        team = 1
    seats = range(pool + LINE, pool + LINE * team, LINE)
    for seat in seats:
        write(seat + CODE, code)
        write(seat + DATA, data)
        write(seat + SHARES, shares)
        write(seat + STATE, POSTED)
        if read(seat + ASLEEP):
            write(seat + ASLEEP, 0)
            call(read(pool + RELEASE), read(seat + LOCK))
        elif not read(seat + LOCK):
            write(seat + LOCK, call(read(pool + NEW_LOCK)))
            write(seat + POOL, pool)
            call(read(pool + START), address_of(serve), seat)
    for share in range(shares):
        if 0 < share < team:
            claim(pool, pool + LINE * share)
        else:
            call(code, data, share, shares)
    for seat in seats:
        while read(seat + STATE) != IDLE:
            call(read(pool + YIELD))
    if team > 1:
        write(pool + BUSY, 0)


@intrinsic
def launch(typing: Any, body: Any, shares: Any, args: Any) -> Any:
    """Have the pool run `body(share, shares, *args)`. The arguments stay on the caller's stack."""
    kinds = [types.CPointer(kind.dtype) if isinstance(kind, types.CPointer) else kind for kind in args]
    compiled = body.dispatcher.get_compile_result(types.none(types.int64, types.int64, *kinds))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        packed = cgutils.alloca_once_value(builder, values[2])

        def arguments(inner: Any, data: Any, *numbers: Any) -> list[Any]:
            return [*numbers, *cgutils.unpack_tuple(inner, inner.load(inner.inttoptr(data, packed.type)))]

        code = c_function(context, builder.module, compiled, 3, arguments)
        header = ir.GlobalVariable(builder.module, I64, SYMBOL)
        runner = builder.inttoptr(builder.load(header), ir.FunctionType(I64, [I64] * 4).as_pointer())
        builder.call(runner, [*[builder.ptrtoint(p, I64) for p in (header, code, packed)], values[1]])
        return context.get_dummy_value()

    return types.none(body, types.int64, args), emit


def kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Compile `body(share, shares, *args)`. Calling `body(shares, *args)` then runs every share of it.

    A kernel checks no bounds, allocates nothing and returns nothing.
    """
    name, (_, shares, *rest) = identity(body), inspect.signature(body).parameters
    # Numba dispatches on named parameters several times as quickly as on *args.
    text = f"def {name}({shares}, {', '.join(rest)}): _launch(_body, {shares}, ({', '.join(rest)},))"
    scope: dict[str, Any] = {"__name__": __name__, "_launch": launch, "_body": inline(body)}
    exec(text, scope)
    return Entry(scope[name], body)


@inline
def part(length: int, share: int, shares: int, step: int = 1) -> tuple[int, int]:
    """Where a share of `range(length)` starts and stops. It starts at a multiple of `step`."""
    steps = (length + step - 1) // step
    return min(steps * share // shares * step, length), min(steps * (share + 1) // shares * step, length)


def address_of_run() -> int:
    return address_of(run)  # type: ignore[no-any-return]


def reset() -> None:
    """Empty the seats. Workers start when they are first needed, so also anew in a forked child."""
    ctypes.memset(POOL_ADDRESS + BUSY, 0, LINE * SEATS - BUSY)
    header[THREADS // 8] = min(threads(), SEATS)


# The memory is never freed, as workers may still read it while the interpreter shuts down.
SEATS = max(os.cpu_count() or 1, threads())
python: Any = ctypes.pythonapi
allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_RawMalloc", python))
POOL_ADDRESS = (allocate(LINE * (SEATS + 1)) + LINE - 1) // LINE * LINE
header = (ctypes.c_int64 * 8).from_address(POOL_ADDRESS)
header[RUN // 8] = Entry(address_of_run, address_of_run)()
if sys.platform == "win32":
    give_way = ctypes.windll.kernel32.SwitchToThread
else:
    give_way = ctypes.CDLL(None).sched_yield
for offset, function in {
    YIELD: give_way,
    START: python.PyThread_start_new_thread,  # CPython's portable threads and locks, which need no GIL
    NEW_LOCK: python.PyThread_allocate_lock,
    ACQUIRE: python.PyThread_acquire_lock,
    RELEASE: python.PyThread_release_lock,
}.items():
    header[offset // 8] = ctypes.cast(function, ctypes.c_void_p).value or 0
reset()
binding.add_symbol(SYMBOL, POOL_ADDRESS)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=reset)
