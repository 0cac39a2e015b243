import os

import pytest

import autograd_lite as ag

LONG = os.environ.get("CHECK_FULL") == "long"  # many times the examples, which takes minutes
FULL = bool(os.environ.get("CHECK_FULL"))


def outcome(f, *args, **options):
    """The report, whether or not the check passed."""
    try:
        return ag.gradcheck(f, *args, **options)
    except ag.GradientError as error:
        return error.report


def failure(f, *args, **options):
    with pytest.raises(ag.GradientError) as caught:
        ag.gradcheck(f, *args, **options)
    return caught.value.report
