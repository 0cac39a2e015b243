"""A vector type for Numba: kernels do arithmetic on it, and LLVM maps it to the CPU's registers.

Vectors take Python's operators, and a number on either side stands for itself in every lane. A comparison
gives a mask, for `where`. Memory is addressed flatly, in entries from the start of an array or a pointer.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

I32, I64 = ir.IntType(32), ir.IntType(64)


def registers() -> tuple[int, int]:
    """The bytes in a vector register, and how many there are, on the CPU that Numba compiles for."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=cpu, features=features)
    # A CPU's name implies features that no list shows, so LLVM is asked how it would add 16 floats.
    probe = "define <16 x float> @f(<16 x float> %x) { %y = fadd <16 x float> %x, %x ret <16 x float> %y }"
    code = machine.emit_assembly(binding.parse_assembly(probe))
    if triple.startswith("x86"):
        return (64, 32) if "zmm" in code else (32, 16) if "ymm" in code else (16, 16)
    return 16, 32


BYTES, REGISTERS = registers()


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.lanes))


def vector_of(kind: Any) -> Vector:
    """The type of a vector itself, or of one register of an array's or a pointer's entries."""
    return kind if isinstance(kind, Vector) else Vector(kind.dtype, 8 * BYTES // kind.dtype.bitwidth)


class Emitter:
    """Writes LLVM instructions for one call of a builtin."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.kinds, self.result = signature.args, signature.return_type

    def spread(self, scalar: Any, lanes: int) -> Any:
        first = self.builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))

    def number(self, position: int, dtype: Any = types.int64) -> Any:
        return self.context.cast(self.builder, self.values[position], self.kinds[position], dtype)

    def vector(self, position: int, kind: Vector) -> Any:
        """An argument as a vector of this kind."""
        if isinstance(self.kinds[position], Vector):
            return self.values[position]
        return self.spread(self.number(position, kind.dtype), kind.lanes)

    def pointer(self, position: int) -> Any:
        kind, value = self.kinds[position], self.values[position]
        is_array = isinstance(kind, types.Array)
        return self.context.make_array(kind)(self.context, self.builder, value).data if is_array else value

    def entry(self, position: int) -> Any:
        """The address that an array argument and the offset after it stand for."""
        return self.builder.gep(self.pointer(position), [self.number(position + 1)])

    def llvm(self, name: str, kind: Any, result: Any, *args: Any) -> Any:
        """Call one of LLVM's intrinsics, in its version for vectors of this kind."""
        name = "llvm." + name.format(f"v{kind.count}{kind.element.intrinsic_name}")
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def first(self, count: Any, lanes: int) -> Any:
        """The mask of the first `count` lanes."""
        build = self.builder
        count = build.trunc(build.select(build.icmp_signed("<", count, I64(lanes)), count, I64(lanes)), I32)
        return build.icmp_signed(
            "<", ir.VectorType(I32, lanes)(list(range(lanes))), self.spread(count, lanes)
        )

    def masked_load(self, at: Any, lanes: int, count: Any) -> Any:
        kind = ir.VectorType(at.type.pointee, lanes)
        return self.llvm("masked.load.{}.p0", kind, kind, at, I32(1), self.first(count, lanes), kind(None))

    def load(self, at: Any, lanes: int, count: Any = None) -> Any:
        build, kind = self.builder, ir.VectorType(at.type.pointee, lanes)
        if count is None:
            return build.load(build.bitcast(at, kind.as_pointer()), align=1)
        if BYTES == 64:  # only AVX-512 masks for free
            return self.masked_load(at, lanes, count)
        slot = cgutils.alloca_once(build, kind)
        with build.if_else(build.icmp_signed(">=", count, I64(lanes)), likely=True) as (whole, tail):
            with whole:
                build.store(self.load(at, lanes), slot)
            with tail:
                build.store(self.masked_load(at, lanes, count), slot)
        return build.load(slot)

    def store(self, at: Any, value: Any, count: Any = None) -> None:
        build, kind = self.builder, value.type

        def masked() -> None:
            mask = self.first(count, kind.count)
            self.llvm("masked.store.{}.p0", kind, ir.VoidType(), value, at, I32(1), mask)

        if count is None:
            build.store(value, build.bitcast(at, kind.as_pointer()), align=1)
        elif BYTES == 64:
            masked()
        else:
            with build.if_else(build.icmp_signed(">=", count, I64(kind.count)), likely=True) as (whole, tail):
                with whole:
                    self.store(at, value)
                with tail:
                    masked()

    def convert(self, value: Any, source: Any, target: Any) -> Any:
        """Each lane of `value` in another dtype."""
        if source == target:
            return value
        kind = ir.VectorType(self.context.get_data_type(target), value.type.count)
        old, new = (
            "f" if t in types.real_domain else "s" if t in types.signed_domain else "u"
            for t in (source, target)
        )
        if old != new and "f" in (old, new):
            return getattr(self.builder, f"fpto{new}i" if old == "f" else f"{old}itofp")(value, kind)
        if value.type == kind:
            return value
        if old == "f":
            return (self.builder.fpext if target.bitwidth == 64 else self.builder.fptrunc)(value, kind)
        if kind.element.width < value.type.element.width:
            return self.builder.trunc(value, kind)
        return (self.builder.sext if old == "s" else self.builder.zext)(value, kind)


def teach(function: Any, result: Callable[..., Any], emit: Callable[[Emitter], Any], *patterns: Any) -> None:
    """Make `function` compile to `emit`. `result` gives its type from those of its arguments, or None."""

    def generic(self: Any, args: Any, keywords: Any) -> Any:
        kind = result(*args)
        return None if kind is None else kind(*args)

    def lower(context: Any, *call: Any) -> Any:
        value = emit(Emitter(context, *call))
        return context.get_dummy_value() if value is None else value

    template = type("Template", (AbstractTemplate,), {"key": function, "generic": generic})
    infer_global(function, types.Function(template))
    for pattern in patterns or [[types.VarArg(types.Any)]]:
        lower_builtin(function, *pattern)(lower)


def builtin(result: Callable[..., Any]) -> Callable[[Callable[[Emitter], Any]], Callable[..., Any]]:
    """Define a function for kernels by the instructions that it stands for. It costs no compiling."""

    def define(emit: Callable[[Emitter], Any]) -> Callable[..., Any]:
        teach(emit, result, emit)
        return emit

    return define


def any_vector(*kinds: Any) -> Vector | None:
    """The type of the vectors among these operands, if they agree."""
    found = {kind for kind in kinds if isinstance(kind, Vector)}
    return found.pop() if len(found) == 1 else None


# Memory


@builtin(lambda like: types.int64)
def lanes(e: Emitter) -> Any:
    """lanes(like): the lanes of a vector, or of those that an array loads. It is a constant."""
    return I64(vector_of(e.kinds[0]).lanes)


@builtin(lambda array, at: types.CPointer(array.dtype))
def pointer(e: Emitter) -> Any:
    """pointer(array, at): the address of that entry, which can be indexed and loaded from."""
    return e.entry(0)


@builtin(lambda like, number: vector_of(like))
def splat(e: Emitter) -> Any:
    """splat(like, number): the number in every lane, typed as the vector or array `like`."""
    return e.vector(1, e.result)


@builtin(vector_of)
def iota(e: Emitter) -> Any:
    """iota(like): 0, 1, 2 and so on."""
    return e.context.get_value_type(e.result)(list(range(e.result.lanes)))


@builtin(lambda array, at, count=None: vector_of(array))
def load(e: Emitter) -> Any:
    """load(array, at[, count]): a register of entries. Lanes from `count` on are not read, and hold 0."""
    return e.load(e.entry(0), e.result.lanes, e.number(2) if len(e.kinds) > 2 else None)


@builtin(lambda like, array, at, count: vector_of(like))
def load_as(e: Emitter) -> Any:
    """load_as(like, array, at, count): `load` from an array of another dtype, typed as `like`."""
    return e.convert(e.load(e.entry(1), e.result.lanes, e.number(3)), e.kinds[1].dtype, e.result.dtype)


@builtin(lambda array, at, value, count=None: types.none if isinstance(value, Vector) else None)
def store(e: Emitter) -> None:
    """store(array, at, vector[, count]): the first `count` lanes, converted to the array's dtype."""
    value = e.convert(e.values[2], e.kinds[2].dtype, e.kinds[0].dtype)
    e.store(e.entry(0), value, e.number(3) if len(e.kinds) > 3 else None)


@builtin(lambda array, at: types.none)
def prefetch(e: Emitter) -> None:
    """prefetch(array, at): start to bring that entry into the second-level cache. Any address is safe."""
    at = e.builder.bitcast(e.entry(0), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [at.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(e.builder.module, signature, "llvm.prefetch.p0")
    e.builder.call(function, [at, I32(0), I32(2), I32(1)])


# Arithmetic


def arithmetic(name: str, real: str | None, signed: str | None, unsigned: str | None = None) -> None:
    def emit(e: Emitter) -> Any:
        a, b, dtype = e.vector(0, e.result), e.vector(1, e.result), e.result.dtype
        if dtype in types.real_domain:  # a product and a sum may fuse; nothing else is reordered
            return getattr(e.builder, str(real))(a, b, flags=["contract"])
        return getattr(e.builder, str(signed if dtype in types.signed_domain else unsigned or signed))(a, b)

    for function in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        teach(function, any_vector, emit, *PAIRS)


def comparison(function: Any, sign: str) -> None:
    def result(a: Any, b: Any) -> Vector | None:
        kind = any_vector(a, b)
        return kind and Vector(types.boolean, kind.lanes)

    def emit(e: Emitter) -> Any:
        kind, build = vector_of(any_vector(*e.kinds)), e.builder
        real = build.fcmp_unordered if sign == "!=" else build.fcmp_ordered  # only != holds for NaN
        whole = build.icmp_signed if kind.dtype in types.signed_domain else build.icmp_unsigned
        return (real if kind.dtype in types.real_domain else whole)(
            sign, e.vector(0, kind), e.vector(1, kind)
        )

    teach(function, result, emit, *PAIRS)


def lanewise(name: str) -> Callable[[Emitter], Any]:
    def emit(e: Emitter) -> Any:
        args = [e.vector(position, e.result) for position in range(len(e.kinds))]
        return e.llvm(name + ".{}", args[0].type, args[0].type, *args)

    return emit


PAIRS = (Vector, Vector), (Vector, types.Number), (types.Number, Vector)
arithmetic("add", "fadd", "add")
arithmetic("sub", "fsub", "sub")
arithmetic("mul", "fmul", "mul")
arithmetic("truediv", "fdiv", None)
arithmetic("and", None, "and_")
arithmetic("or", None, "or_")
arithmetic("xor", None, "xor")
arithmetic("lshift", None, "shl")
arithmetic("rshift", None, "ashr", "lshr")
for name, sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    comparison(getattr(operator, name), sign)
teach(operator.neg, any_vector, lambda e: e.builder.fneg(e.values[0]), [Vector])
teach(operator.invert, any_vector, lambda e: e.builder.not_(e.values[0]), [Vector])
teach(abs, any_vector, lanewise("fabs"), [Vector])

sqrt = builtin(any_vector)(lanewise("sqrt"))
floor = builtin(any_vector)(lanewise("floor"))
rint = builtin(any_vector)(lanewise("rint"))
copysign = builtin(any_vector)(lanewise("copysign"))
fma = builtin(any_vector)(lanewise("fmuladd"))


@builtin(lambda mask, yes, no: any_vector(yes, no))
def where(e: Emitter) -> Any:
    """where(mask, yes, no), in which `yes` or `no` may be a number."""
    return e.builder.select(e.values[0], e.vector(1, e.result), e.vector(2, e.result))


def extreme(build: Any, sign: str, a: Any, b: Any) -> Any:
    """The larger or the smaller in each lane, or NaN if either is, as in NumPy."""
    return build.select(build.or_(build.fcmp_ordered(sign, a, b), build.fcmp_unordered("!=", a, a)), a, b)


@builtin(any_vector)
def maximum(e: Emitter) -> Any:
    return extreme(e.builder, ">", e.vector(0, e.result), e.vector(1, e.result))


@builtin(any_vector)
def minimum(e: Emitter) -> Any:
    return extreme(e.builder, "<", e.vector(0, e.result), e.vector(1, e.result))


# Across the lanes


def fold(e: Emitter, combine: Callable[[Any, Any], Any]) -> Any:
    value = e.values[0]
    while half := value.type.count // 2:
        picks = [ir.VectorType(I32, half)(list(range(start, start + half))) for start in (0, half)]
        value = combine(*[e.builder.shuffle_vector(value, value, pick) for pick in picks])
    return e.builder.extract_element(value, I32(0))


@builtin(lambda vector: vector.dtype)
def total(e: Emitter) -> Any:
    """total(vector): the sum of the lanes, taken pairwise."""
    return fold(e, e.builder.fadd)


@builtin(lambda vector: vector.dtype)
def largest(e: Emitter) -> Any:
    """largest(vector): the largest lane, or NaN if there is one."""
    return fold(e, lambda a, b: extreme(e.builder, ">", a, b))


@builtin(lambda mask: types.boolean)
def any_lane(e: Emitter) -> Any:
    """any_lane(mask): whether it holds anywhere."""
    word = ir.IntType(e.kinds[0].lanes)
    return e.builder.icmp_unsigned("!=", e.builder.bitcast(e.values[0], word), word(0))


# Other dtypes


@builtin(lambda vector, dtype: Vector(dtype.dtype, vector.lanes))
def astype(e: Emitter) -> Any:
    """astype(vector, dtype): the same lanes in `np.float64`, `np.uint32`, `array.dtype` and the like."""
    return e.convert(e.values[0], e.kinds[0].dtype, e.result.dtype)


@builtin(lambda vector: Vector(types.Integer.from_bitwidth(vector.dtype.bitwidth), vector.lanes))
def to_bits(e: Emitter) -> Any:
    """to_bits(vector): the bits of each float, as a signed integer."""
    return e.builder.bitcast(e.values[0], e.context.get_value_type(e.result))


@builtin(lambda vector: Vector(getattr(types, f"float{vector.dtype.bitwidth}"), vector.lanes))
def from_bits(e: Emitter) -> Any:
    """from_bits(vector): the floats that have these bits."""
    return e.builder.bitcast(e.values[0], e.context.get_value_type(e.result))


@builtin(lambda like: types.boolean)
def is_double(e: Emitter) -> Any:
    """is_double(like): whether a vector or an array holds float64. A branch on it costs nothing."""
    return ir.IntType(1)(e.kinds[0].dtype == types.float64)
