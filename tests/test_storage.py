import errno
import json
import multiprocessing
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd_lite as ag
from autograd_lite import nn, optim

from .training_run import build, train

FIXTURES = Path(__file__).with_name("fixtures")
VALUES = {
    "path": "한글 <b>",
    "file": {1: (None, True, 2**80), "a/b": [float("inf"), -0.1], ("k", 2): b"\0\xff"},
    "same": {"a b": np.float32(1.5), "a?b": np.arange(6).reshape(2, 3).T},
}


def states(objects):
    return {name: item.state_dict() for name, item in objects.items()}


def test_resuming_in_a_new_process_is_bit_identical(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "tests.training_run", "2", tmp_path / "a"], cwd=FIXTURES.parents[1], check=True
    )
    assert_equal(states(train(5, tmp_path / "a")), states(train(5, tmp_path / "b")))
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


def test_plain_values_come_back_as_they_were(tmp_path):
    ag.save(tmp_path / "run", **VALUES)
    assert repr(ag.load(tmp_path / "run")) == repr(VALUES)
    with np.load(tmp_path / "run", allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)


def test_a_version_1_file_opens_whole():
    objects = build()
    values = ag.load(FIXTURES / "version_1.npz", **objects)
    assert ag.rng().integers(2**62) == values.pop("next_draw")
    assert_equal(objects["model"].state_dict(), values.pop("weights"))
    assert_equal(objects["optimizer"].state[objects["model"][0].weight], values.pop("moments"))
    assert objects["schedule"].last_epoch == 2
    objects["schedule"].step()
    assert objects["schedule"].get_last_lr() == [pytest.approx(0.005)]
    assert repr(values) == repr(VALUES)


def test_a_misfit_is_named_and_nothing_changes(tmp_path):
    train(1, tmp_path / "run")
    objects = build()
    objects["model"][5] = nn.Linear(12, 4, bias=False)
    before, random = states(objects), ag.rng().bit_generator.state
    with pytest.raises(ValueError, match=r"(?s)model:.*unexpected: 5.bias.*5.weight.*\(3, 12\).*\(4, 12\)"):
        ag.load(tmp_path / "run", **objects)
    with pytest.raises(ValueError, match="no object called 'net'"):
        ag.load(tmp_path / "run", net=objects["model"])
    assert_equal(states(objects), before)
    assert ag.rng().bit_generator.state == random


def test_damage_never_loads_as_something_else(tmp_path):
    path = tmp_path / "run"
    ag.save(path, weights=np.arange(50.0))
    whole = path.read_bytes()
    for position in range(0, len(whole), 3):
        path.write_bytes(whole[:position])
        with pytest.raises(ValueError, match="truncated or damaged"):
            ag.load(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            outcome = ag.load(path)["weights"].tolist()
        except ValueError as error:
            outcome = str(error)
        assert outcome == list(range(50)) or "truncated or damaged" in outcome


def test_foreign_and_newer_files(tmp_path):
    np.savez(tmp_path / "foreign.npz", weight=np.ones(2))
    with pytest.raises(ValueError, match="not a checkpoint"):
        ag.load(tmp_path / "foreign.npz")
    manifest = json.dumps({"format": "autograd_lite", "version": 99}).encode()
    np.savez(tmp_path / "newer.npz", manifest=np.frombuffer(manifest, np.uint8))
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        ag.load(tmp_path / "newer.npz")


def test_a_failed_save_leaves_the_previous_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    ag.save(tmp_path / "run", epoch=1)
    with pytest.raises(TypeError, match="config/hook, a function"):
        ag.save(tmp_path / "run", config={"hook": disk_full})
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        ag.save(tmp_path / "run", epoch=2)
    assert (ag.load(tmp_path / "run"), os.listdir(tmp_path)) == ({"epoch": 1}, ["run"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork to start 50 writers quickly")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_writer_killed_at_any_moment_leaves_a_whole_file(tmp_path):
    def write_for_a_while():
        for count in range(2000):
            ag.save(tmp_path / "run", count=count, data=np.full(200_000, count))

    ag.save(tmp_path / "run", count=0, data=np.zeros(1))
    for delay in np.random.default_rng(0).uniform(0.005, 0.04, 50):
        writer = multiprocessing.get_context("fork").Process(target=write_for_a_while)
        writer.start()
        time.sleep(delay)
        writer.kill()
        writer.join()
        values = ag.load(tmp_path / "run")
        assert (values["data"] == values["count"]).all()


class Twins(nn.Module):
    def __init__(self, order):
        for name in order:
            setattr(self, name, nn.Linear(2, 2))
        self.b.bias = self.a.bias


def twins(order):
    model = Twins(order)
    optimizer = optim.Adam([*model.parameters(), nn.Parameter(np.ones(3))])
    schedules = [optim.lr_scheduler.LinearLR(optimizer), optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 9)]
    schedule = optim.lr_scheduler.SequentialLR(optimizer, schedules, [1])
    return {"model": model, "optimizer": optimizer, "schedule": schedule}


def step_twins(model, optimizer, schedule):
    loose = optimizer.param_groups[0]["params"][-1]
    (model.b(np.tanh(model.a(np.ones(2)))).sum() + loose.sum()).backward()
    optimizer.step()
    schedule.step()


def moments(model, optimizer, schedule):
    params = [model.a.weight, model.b.weight, model.a.bias, optimizer.param_groups[0]["params"][-1]]
    return [optimizer.state[p] for p in params]


@pytest.mark.parametrize("calls", [[("model", "optimizer")], [("optimizer",), ("model",)]])
def test_moments_find_their_layers_by_name(tmp_path, calls):
    first, second = twins("ab"), twins("ba")
    step_twins(**first)
    ag.save(tmp_path / "run", **first)
    for names in calls:
        ag.load(tmp_path / "run", **{name: second[name] for name in names})
    assert_equal(moments(**second), moments(**first))


def test_moments_find_their_layers_through_jit(tmp_path):
    first, second = twins("ab"), twins("ba")
    step_twins(**first)
    ag.save(tmp_path / "run", **first | {"model": ag.jit(first["model"])})
    ag.load(tmp_path / "run", **second | {"model": ag.jit(second["model"])})
    assert_equal(moments(**second), moments(**first))


def test_an_optimizer_of_another_layer_is_refused(tmp_path):
    model = Twins("ab")
    ag.save(tmp_path / "run", model=model, optimizer=optim.Adam(model.a.parameters()))
    with pytest.raises(ValueError, match=r"for other parameters.*a\.weight"):
        ag.load(tmp_path / "run", model=model, optimizer=optim.Adam(model.b.parameters()))


def test_a_version_2_file_opens_whole():
    objects, lbfgs = twins("ba"), optim.LBFGS([p := nn.Parameter([1.0, 2.0])])
    values = ag.load(FIXTURES / "version_2.npz", **objects, lbfgs=lbfgs)
    assert ag.rng().integers(2**62) == values.pop("next_draw")
    assert_equal(objects["model"].state_dict(), values.pop("weights"))
    assert_equal(moments(**objects), values.pop("moments"))
    assert_equal(lbfgs.state[p], values.pop("history"))
    objects["schedule"].step()
    assert objects["schedule"].get_last_lr() == [pytest.approx(values.pop("next_rate"))]
    assert repr(values.pop("complex")) == repr([1 - 2j, np.complex64(3j), np.array([1j, 2])])
    assert repr(values) == repr(VALUES)


def test_reading_a_value_leaves_the_random_stream_and_reads_no_weights(tmp_path, monkeypatch):
    ag.save(tmp_path / "best", model=nn.Linear(2, 2), accuracy=0.5)
    ag.rng().random()
    before, members, read = ag.rng().bit_generator.state, [], zipfile.ZipFile.read
    monkeypatch.setattr(zipfile.ZipFile, "read", lambda self, name: members.append(name) or read(self, name))
    assert ag.load(tmp_path / "best") == {"accuracy": 0.5}
    assert (ag.rng().bit_generator.state, members) == (before, ["manifest.npy"])


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EIO, "Input/output error")])
def test_a_failing_machine_is_not_a_damaged_file(tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    ag.save(tmp_path / "run", epoch=1)
    monkeypatch.setattr(np, "load", fail)
    with pytest.raises(type(error)):
        ag.load(tmp_path / "run")


def test_whatever_is_saved_loads(tmp_path):
    table, nested = np.ones(2, [(f"column number {i}", "f4") for i in range(500)]), 0
    for _ in range(100):
        nested = {"inner": nested}
    ag.save(tmp_path / "run", table=table, nested=nested)
    assert_equal(ag.load(tmp_path / "run"), {"table": table, "nested": nested})
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        ag.save(tmp_path / "run", nested=[nested])
    with pytest.raises(TypeError, match="as bfloat16"):
        ag.save(tmp_path / "run", weights=np.ones(2, pytest.importorskip("ml_dtypes").bfloat16))


def test_only_a_regular_file_is_a_target(tmp_path):
    for path in (f"{tmp_path}/runs/", f"{tmp_path}/runs/.", tmp_path):
        with pytest.raises(IsADirectoryError, match="add the name of a file"):
            ag.save(path, epoch=1)
    with pytest.raises(TypeError, match="path comes first"):
        ag.save({"epoch": 1}, tmp_path / "run")
    assert not os.listdir(tmp_path)
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        for function in (ag.save, ag.load):
            with pytest.raises(OSError, match="is a pipe"):
                function(tmp_path / "pipe")
        assert (tmp_path / "pipe").is_fifo()


class Listed(nn.Module):
    """Version 1 took `head`'s parameters first, from the list."""

    def __init__(self):
        self.body, self.head = nn.Linear(2, 2), nn.Linear(2, 2)
        self.head_params = list(self.head.parameters())


@pytest.mark.parametrize("together", [True, False])
def test_version_1_moments_follow_the_order_that_parameters_had_then(together):
    model = Listed()
    optimizer = optim.SGD(model.parameters(), momentum=0.9)
    ag.load(FIXTURES / "version_1_listed.npz", optimizer=optimizer, **{"model": model} if together else {})
    assert [optimizer.state[p]["momentum_buffer"].flat[0] for p in model.parameters()] == [1, 2, 3, 4]
