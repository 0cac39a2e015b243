import errno
import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.randomness import generator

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
    assert generator().integers(2**62) == values.pop("next_draw")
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
    before, random = states(objects), generator().bit_generator.state
    with pytest.raises(ValueError, match=r"(?s)model:.*unexpected: 5.bias.*5.weight.*\(3, 12\).*\(4, 12\)"):
        ag.load(tmp_path / "run", **objects)
    with pytest.raises(ValueError, match="no object called 'net'"):
        ag.load(tmp_path / "run", net=objects["model"])
    assert_equal(states(objects), before)
    assert generator().bit_generator.state == random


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
