"""What PyTorch's tensors have and NumPy's arrays do not, and what to type instead."""

import dis
from collections.abc import Collection
from types import FrameType
from typing import NoReturn

from ..core import Tensor

CPU = "leave it out, since everything runs on the CPU"
KEYWORDS = {"dim": "axis=", "keepdim": "keepdims=", "unbiased": "ddof=1 or ddof=0", "descending": "np.flip"}
METHODS = {
    "view view_as reshape_as unflatten": "type t.reshape(shape)",
    "unsqueeze unsqueeze_": "type np.expand_dims(t, axis) or t[:, None]",
    "permute": "type t.transpose(axes)",
    "t": "type t.T",
    "H mH adjoint": "type t.conj().mT",
    "expand expand_as": "type np.broadcast_to(t, shape)",
    "repeat_interleave": "type t.repeat(n, axis)",
    "chunk split": "type np.split(t, number_of_pieces, axis)",
    "unbind": "type list(np.moveaxis(t, axis, 0))",
    "dim ndimension": "type t.ndim",
    "numel nelement": "type t.size",
    "clone": "type t.copy()",
    "contiguous": "leave it out, since the layout makes no difference",
    "to type type_as": f"for a dtype, type t.astype(np.float32); for a device, {CPU}",
    "cpu cuda device is_cuda pin_memory": CPU,
    "half": "type t.astype(np.float16)",
    "float": "type t.astype(np.float32)",
    "double": "type t.astype(np.float64)",
    "int long": "type t.astype(int)",
    "bool": "type t.astype(bool)",
    "add add_": "type t + x, or t += x",
    "sub sub_": "type t - x, or t -= x",
    "mul mul_": "type t * x, or t *= x",
    "div div_": "type t / x, or t /= x",
    "pow pow_": "type t ** x, or t **= x",
    "addcmul_ addcdiv_ lerp_": "write it out, as in t += value * a * b",
    "neg": "type -t",
    "rsqrt": "type t ** -0.5",
    "mm bmm mv matmul": "type t @ x",
    "eq ne lt le gt ge": "type the operator, as in t == x",
    "zero_ fill_ copy_": "type t[...] = value",
    "normal_ uniform_": "type nn.init.normal_(t) or nn.init.uniform_(t)",
    "detach_": "type t = t.detach()",
    "clamp clamp_ clamp_min clamp_max": "type t.clip(min, max)",
    "masked_fill masked_fill_": "type np.where(mask, value, t), or t[mask] = value",
    "masked_select": "type t[mask]",
    "index_select narrow select": "index it, or type t.take(indices, axis)",
    "gather": "type np.take_along_axis(t, indices, axis)",
    "scatter scatter_": "type np.put_along_axis(t, indices, values, axis)",
    "scatter_add scatter_add_ index_add index_add_": "type np.add.at(t, indices, values)",
    "topk": "type indices = np.argsort(-t)[..., :k], then np.take_along_axis(t, indices, -1)",
    "norm": "type np.linalg.norm(t, axis=axis)",
    "inverse": "type np.linalg.inv(t)",
    "new_zeros new_ones new_empty new_full new_tensor": "type np.full_like(t, value, shape=shape)",
    "grad_fn": "type t.is_leaf, or ag.explain(t) to see the graph",
    "softmax log_softmax logsumexp": "type F.{name}(t, axis)",
    "square sign floor ceil isnan isinf isfinite angle reciprocal": "type np.{name}(t)",
    "flip roll tile tril triu diag outer median amax amin maximum minimum": "type np.{name}(t, ...)",
    "where": "type np.where(condition, t, other)",
}


def absent(name: str, advice: str) -> property:
    """Unlike `__getattr__`, it slows no other attribute."""

    def refuse(self: Tensor) -> NoReturn:
        raise AttributeError(f"a tensor speaks NumPy, and has no .{name}: {advice.format(name=name)}")

    return property(refuse)


for _names, _advice in METHODS.items():
    for _name in _names.split():
        setattr(Tensor, _name, absent(_name, _advice))


def check_keywords(name: str, keywords: Collection[str]) -> None:
    if theirs := [key for key in keywords if key in KEYWORDS]:
        advice = " and ".join(KEYWORDS[key] for key in theirs)
        raise TypeError(f"{name}() has no {theirs[0]}=: type {advice}") from None


LOAD_METHOD = dis.opmap.get("LOAD_METHOD")  # from Python 3.12 it is LOAD_ATTR with an odd argument
LOAD_ATTR = dis.opmap["LOAD_ATTR"] if LOAD_METHOD is None or LOAD_METHOD > 255 else None


def is_calling(frame: FrameType) -> bool:
    """Whether the attribute that `frame` is reading is about to be called, as in `t.size(0)`.

    A subclass of int with `__call__` would be simpler, but NumPy lets one widen float32 to float64.
    """
    code, at = frame.f_code.co_code, frame.f_lasti
    return code[at] == LOAD_METHOD or (code[at] == LOAD_ATTR and code[at + 1] % 2 == 1)
