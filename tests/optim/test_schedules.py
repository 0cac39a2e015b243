import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import autograd_lite as ag
from autograd_lite import nn, optim
from autograd_lite.optim import lr_scheduler as lr


class Halving:
    """A callable with state, and with an attribute that cannot be saved."""

    def __init__(self):
        self.factor, self.log = 2.0, print

    def __call__(self, epoch):
        self.factor /= 2
        return self.factor


SCHEDULES = {
    "step": lambda o: lr.StepLR(o, 2),
    "milestones": lambda o: lr.MultiStepLR(o, [0, 3, 3, 7]),
    "linear": lambda o: lr.LinearLR(o, 0.5, 0, 9),
    "cosine": lambda o: lr.CosineAnnealingLR(o, 4),
    "restarts": lambda o: lr.CosineAnnealingWarmRestarts(o, 2, 2),
    "cycle": lambda o: lr.OneCycleLR(o, 2.0, 12),
    "lambda": lambda o: lr.LambdaLR(o, lambda epoch: 0.9**epoch),
    "callable": lambda o: lr.LambdaLR(o, Halving()),
    "sequence": lambda o: lr.SequentialLR(o, [lr.LinearLR(o), lr.LambdaLR(o, Halving())], [3]),
    "two cycles": lambda o: lr.SequentialLR(o, [lr.OneCycleLR(o, 2.0, 7), lr.OneCycleLR(o, 2.0, 7)], [7]),
    "plateau": lambda o: lr.ReduceLROnPlateau(o, patience=1),
}


def sgd():
    return optim.SGD([nn.Parameter(np.ones(2))], lr=1.0, momentum=0.5)


def history(schedule, epochs):
    seen = []
    for _ in range(epochs):
        seen.append([(group["lr"], group["momentum"]) for group in schedule.optimizer.param_groups])
        schedule.optimizer.step()
        schedule.step(*[1.0] * isinstance(schedule, lr.ReduceLROnPlateau))
    return seen


@pytest.mark.parametrize("order", ["together", "made after the optimizer loads", "loaded first"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_resumes_in_any_order(name, order, tmp_path):
    path, first = tmp_path / "run", SCHEDULES[name](sgd())
    history(first, 5)
    ag.save(path, optimizer=first.optimizer, schedule=first)
    optimizer = sgd()
    if order == "made after the optimizer loads":
        ag.load(path, optimizer=optimizer)
    second = SCHEDULES[name](optimizer)
    ag.load(path, **{"optimizer": optimizer} if order == "together" else {}, schedule=second)
    if order == "loaded first":
        ag.load(path, optimizer=optimizer)
    assert history(second, 6) == history(first, 6)


def test_a_lambda_schedule_saved_without_rates_computes_them():
    schedule = SCHEDULES["lambda"](sgd())
    schedule.load_state_dict({"last_epoch": 2, "base_lrs": [1.0], "first_epoch": 0})
    assert schedule.get_last_lr() == [0.9**2]


@pytest.mark.parametrize("name", ["step", "cosine", "restarts", "cycle", "lambda", "plateau"])
def test_a_group_added_later_is_scheduled_too(name):
    schedule = SCHEDULES[name](sgd())
    schedule.optimizer.add_param_group({"params": [nn.Parameter(np.ones(1))]})
    rates = np.array(history(schedule, 9))[1:]
    assert_allclose(rates[:, 1], rates[:, 0])


def test_a_group_added_to_unequal_settings_is_an_error():
    optimizer = sgd()
    optimizer.add_param_group({"params": [nn.Parameter(np.ones(1))]})
    schedule = lr.LambdaLR(optimizer, [abs, np.exp])
    optimizer.add_param_group({"params": [nn.Parameter(np.ones(1))]})
    with pytest.raises(ValueError, match=r"append its entry.*lr_lambdas"):
        schedule.step()
    assert schedule.last_epoch == 0


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("metric", [3, -3, 0])
def test_a_flat_metric_of_either_sign_is_a_plateau(mode, metric):
    schedule = lr.ReduceLROnPlateau(sgd(), mode, patience=2)
    for _ in range(4):
        schedule.step(metric)
    assert schedule.get_last_lr() == [0.1]


def test_a_state_that_does_not_fit_changes_nothing():
    schedule = SCHEDULES["sequence"](sgd())
    before, other = schedule.state_dict(), sgd()
    with pytest.raises(ValueError, match="does not fit the LambdaLR"):
        schedule.load_state_dict(
            lr.SequentialLR(other, [lr.LinearLR(other, 1), lr.StepLR(other, 2)], [1]).state_dict()
        )
    assert_equal(schedule.state_dict(), before)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda o: lr.MultiStepLR(o, [2.5]), "whole epochs"),
        (lambda o: lr.LinearLR(o, 0), "start_factor"),
        (lambda o: lr.CosineAnnealingWarmRestarts(o, 0), "T_0"),
        (lambda o: lr.OneCycleLR(o, 1.0), "total_steps"),
        (lambda o: history(lr.OneCycleLR(o, 1.0, 3), 4), "ended after 3"),
        (lambda o: lr.SequentialLR(o, [lr.LinearLR(o)], [2]), "milestone"),
        (lambda o: lr.SequentialLR(o, [lr.LinearLR(sgd())], []), "this optimizer"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make(sgd())


def test_a_linear_cycle_that_has_run_out_still_loads():
    history(schedule := lr.OneCycleLR(sgd(), 1.0, 10, anneal_strategy="linear"), 10)
    (second := sgd()).load_state_dict(schedule.optimizer.state_dict())
    assert second.param_groups[0]["lr"] == schedule.get_last_lr()[0]
