from .expressions import conditioned, definite, expressions

expressions(
    """la.inv(a); la.det(a); la.slogdet(a); la.matrix_power(a, 0); la.matrix_power(a, 5)
    la.matrix_power(a, -2); la.cond(a); la.cond(a, "fro") * a[..., 0, 0]
    la.solve(a, a.reshape(-1)[: a.shape[-1]] ** 2)""",
    conditioned,
    a="*nn",
)
expressions(
    "abs(la.eigvals(a) + 1j); (la.eig(a)[1] ** 2 * (1 + 2j)).real",
    conditioned,
    a="*nn",
)
expressions("la.solve(a, b)", conditioned, a="~nn", b="*n2")
expressions(
    """la.cholesky(a); la.cholesky(a, upper=True); la.eigvalsh(a); la.eigvalsh(a, "U"); la.eigh(a)[0]
    la.eigh(a)[1] ** 2; la.eigh(a, "U")[1] ** 2; la.pinv(a, hermitian=True)
    la.svd(a, hermitian=True)[0] ** 2""",
    definite,
    a="*nn",
)
# A vector's sign is arbitrary, and may flip between nearby matrices: squares and products have none.
for shape in ["*22", "42", "24", "32", "23"]:
    expressions(
        """la.svdvals(a); la.pinv(a); la.qr(a); la.qr(a, "r"); la.svd(a, False)[0] ** 2
        la.svd(a, False)[2] ** 2; (lambda u, s, vh: u[..., :2] @ vh[..., :2, :])(*la.svd(a))""",
        conditioned,
        a=shape,
    )
expressions(
    "abs(la.svd(a)[0]) ** 2; abs(la.svd(a.T)[2]) ** 2; la.pinv(a, 0.8); la.pinv(a, rtol=None)",
    conditioned,
    a="32",
)
expressions("la.pinv(np.outer(a[0], a[:, 0]), 1e-5)", conditioned, a="33")
expressions('la.qr(a, "complete")[0][:, :2]; la.qr(a, "complete")[1]', conditioned, a="42")
for shape in ["42", "23"]:
    expressions("la.lstsq(a, b)[:2]; la.lstsq(a, b[:, 0], 0.8)[::3]", conditioned, a=shape, b=shape[0] + "2")
