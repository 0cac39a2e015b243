"""What a check found, and how it is told."""

from dataclasses import dataclass, field


@dataclass(repr=False)
class Report:
    """The counts of a check and, if it failed, the worst element and what is known about the cause."""

    checked: int = 0
    reasons: dict[str, int] = field(default_factory=dict)  # how many elements were skipped, and why
    evaluations: int = 0
    order: int = 1
    failure: str | None = None  # None if the check passed
    argument: int | str | None = None  # a position, or a parameter's name
    index: tuple[int, ...] | None = None
    claimed: float | None = None
    measured: float | None = None
    uncertainty: float | None = None
    wrong: int = 0  # how many wrong elements were found in that argument
    details: list[str] = field(default_factory=list)
    op: str | None = None
    line: str | None = None
    hint: str | None = None
    scope: str = ""  # what a pass is limited to

    @property
    def skipped(self) -> int:
        return sum(self.reasons.values())

    def __bool__(self) -> bool:
        return self.failure is None

    def __repr__(self) -> str:
        skips = ", ".join(f"{count} {reason}" for reason, count in self.reasons.items())
        counts = f"{self.checked} checked, {self.skipped} skipped" + (f" ({skips})" if skips else "")
        if self.failure is None:
            return f"gradients agree{self.scope}: {counts}"
        labelled = {"faulty op": self.op, "called at": self.line, "hint": self.hint}
        lines = [self.failure, *self.details]
        lines += [f"{label}: {text}" for label, text in labelled.items() if text is not None]
        return "\n  ".join(lines + [counts] * (self.argument is None and bool(self.reasons)))


class GradientError(AssertionError):
    """A gradient is wrong, or nothing could be said about it. `report` has the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def cannot_judge(reason: str, hint: str) -> GradientError:
    return GradientError(Report(failure=f"the gradient cannot be judged: {reason}", hint=hint))
