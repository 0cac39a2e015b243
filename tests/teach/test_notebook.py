"""Cells run in a real Jupyter kernel."""

import pytest

pytest.importorskip("pygraphviz")
pytest.importorskip("ipykernel")
manager = pytest.importorskip("jupyter_client.manager")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a cell, and gives what it showed, by media type."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    kernel, client = manager.start_new_kernel()

    def run_cell(cell):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=60)
        assert reply["content"]["status"] == "ok", reply["content"]
        return {kind: data for item in messages for kind, data in item["content"].get("data", {}).items()}

    yield run_cell
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


def test_a_cell_shows_the_picture_the_stepper_and_a_rule_from_another_cell(run):
    run("import autograd_lite as ag")
    run("%precision 3\ncube = ag.primitive(lambda x: x**3, lambda g, out, x: 3*x*x*g)")
    shown = run("speed = ag.Tensor(2.0, requires_grad=True)\nag.explain(cube(speed))")
    assert ">speed</text>" in shown["image/svg+xml"] and ">12</text>" in shown["image/svg+xml"]
    assert "speed receives 3 * speed * speed * g = 3 * 2 * 2 * 1 = 12" in shown["text/plain"]
    assert run("_.stepper()")["text/html"].startswith("<iframe")
