import numpy as np
import pytest

from autograd_lite import optim
from autograd_lite.examples import optimizer_paths as example


def test_every_first_order_optimizer_is_there_and_gets_down_the_valley():
    assert {make.func for make in example.OPTIMIZERS.values()} == {
        item for item in vars(optim).values() if isinstance(item, type) and issubclass(item, optim.Optimizer)
    } - {optim.Optimizer, optim.LBFGS}
    for name, make in example.OPTIMIZERS.items():
        path = example.descend(make, 150)
        assert example.beale(*path[-1]) < example.beale(*path[0]) / 100, name


def test_the_first_step_of_sgd_follows_central_differences():
    start, h = np.array(example.START), 1e-6
    slope = [(example.beale(*(start + d)) - example.beale(*(start - d))) / (2 * h) for d in h * np.eye(2)]
    path = example.descend(example.OPTIMIZERS["SGD"], 1)
    np.testing.assert_allclose(path[1], start - 0.01 * np.array(slope))


def test_the_command_writes_a_picture(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    example.main(["--steps", "5", "--out", str(tmp_path / "paths.png")])
    assert (tmp_path / "paths.png").read_bytes().startswith(b"\x89PNG")
    assert capsys.readouterr().out.count("ends at") == len(example.OPTIMIZERS)
