from .expressions import between, expressions


def calls(names, arguments, prefix="np"):
    return ";".join(f"{prefix}.{name}({arguments})" for name in names.split())


UNARY = """absolute fabs negative positive conjugate reciprocal square cbrt exp exp2 expm1 sin cos sinh
    cosh tanh arctan arcsinh deg2rad rad2deg radians degrees ceil floor rint trunc sign sinc modf real imag
    nan_to_num angle real_if_close"""
BINARY = "add subtract multiply divide arctan2 hypot logaddexp logaddexp2 copysign heaviside"
expressions(calls(UNARY, "x"), x="*")
expressions(calls("sqrt log log2 log10 log1p", "x"), between(0.2, 3), x="*")
expressions(calls("tan arcsin arccos arctanh", "x"), between(-0.9, 0.9), x="*")
expressions("np.arccosh(x)", between(1.2, 4), x="*")
expressions(calls(BINARY, "x, y"), x="*n", y="~1")
expressions(calls("maximum minimum fmax fmin", "x[0], x[1:]"), x="3n")
expressions(
    "x ** y; np.float_power(x, y); np.power(x, -y); 2 ** x + y ** 0.5", between(0.3, 2), x="*n", y="~n"
)
expressions("x % y; np.fmod(-x, y); x // y; np.divmod(x, y)", between(0.5, 4), x="n", y="")
expressions(
    """x ** 2; x ** 3; x ** -2; x ** 0; 1 - x; 2 / x; np.ldexp(x, 3); np.frexp(x)[0]; np.round(x)
    np.nextafter(x, x + 1); x + np.spacing(np.floor(x)); x.astype(np.float64); np.add.outer(x, x)
    np.where(x > 0, x, 2 * x); np.where(x > 0, 1.5, x); np.select([x < -1, x > 1], [x * x, -x], 3)
    np.clip(x, -1, 0.5); x.clip(max=0.5); x.clip(0.5); np.clip(x, x * x - 2, 1 - x); np.clip(x, x / 2, -x)""",
    x="*",
)
expressions(
    "x ** np.array([0, 1, 2, -1], np.int8); np.nan_to_num(x + np.float32([0, nan, inf, -inf]), 1, 2, 3, 4)",
    x="4",
)
expressions(
    """np.angle(x + 1j * x**2, True); np.imag(np.exp(1j * x)); abs(np.nan_to_num(x + 2j)); np.unwrap(3 * x)
    np.sort_complex(x).real""",
    x="4",
)
expressions(calls("erf erfc ndtr expit log_expit", "x", "special"), x="*")
expressions(calls("logit erfinv ndtri", "x", "special"), between(0.1, 0.9), x="*")
expressions(calls("gamma gammaln gammasgn digamma", "x", "special"), between(0.4, 3), x="*")
expressions(calls("xlogy xlog1py betaln", "x, y", "special"), between(0.4, 3), x="*n", y="~1")


def together(names, arguments):
    """One case for a family, as the battery takes a while for each."""
    return calls(names, arguments, "special").replace(";", " + ")


expressions(together("erfcx log_ndtr expm1 rgamma j0 j1 i0 i1 i0e i1e", "x"), x="n")
expressions(
    together("log1p expi exp1 erfcinv entr loggamma y0 y1 k0 k1 k0e k1e", "x"), between(0.3, 1.7), x="n"
)
expressions(together("beta rel_entr kl_div", "x, y"), between(0.4, 3), x="2n", y="n")
# Some of SciPy's ufuncs let a Python number widen float32, which a tensor never does: give those its dtype.
expressions(together("jv yv yn iv kv kn ive kve jve yve", "x.dtype.type(2), x"), between(1, 3), x="n")
expressions(
    together("gammainc stdtr", "x.dtype.type(2.5), x") + "+ special.gammaincc(x.dtype.type(0.5), x)"
    "+ special.betainc(2, 0.5, x)"
    "+ special.betaincc(0.5, 3, x)",
    between(0.1, 0.9),
    x="n",
)
