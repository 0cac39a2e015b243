"""Layers that reshape or resize their input."""

from typing import Any

from ...core import Tensor
from .. import functional as F
from ..functional.rearranging import unflatten
from ..functional.resizing import check_settings
from ..module import Module
from ..settings import INTEGER, Rule, checked, optional, several, whole

SHAPE = Rule(
    "a tuple of lengths, of which one may be -1",
    lambda shape: len(shape) and all(map(whole(-1).accepts, shape)) and list(shape).count(-1) < 2,
)


class Identity(Module):
    """Stands in for any layer, so it takes any arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    @checked()
    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        self.start_axis, self.end_axis = start_axis, end_axis

    def forward(self, input: Any) -> Tensor:
        return F.flatten(input, self.start_axis, self.end_axis)


class Unflatten(Module):
    @checked(axis=INTEGER, unflattened_size=SHAPE)
    def __init__(self, axis: int, unflattened_size: Any) -> None:
        self.axis, self.unflattened_size = axis, tuple(unflattened_size)

    def forward(self, input: Any) -> Tensor:
        return unflatten(input, self.axis, self.unflattened_size)


class PixelShuffle(Module):
    @checked()
    def __init__(self, upscale_factor: int) -> None:
        self.upscale_factor = upscale_factor

    def forward(self, input: Any) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class Upsample(Module):
    @checked(size=optional(several(whole(1))))
    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        check_settings(size, scale_factor, mode, align_corners, recompute_scale_factor)
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: Any) -> Tensor:
        return F.interpolate(
            input, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )
