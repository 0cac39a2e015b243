from xml.etree import ElementTree

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite import nn
from autograd_lite.teach import picture

from .graphs import AWKWARD_NAMES, awkwardly_named, chain, mlp, scalar_expression, variable

pygraphviz = pytest.importorskip("pygraphviz")
SVG = "{http://www.w3.org/2000/svg}"


def groups(svg, kind):
    return [g for g in ElementTree.fromstring(svg).iter(f"{SVG}g") if g.get("class") == kind]


def boxes(svg):
    """The words in each box, under the first of them."""
    texts = [[t.text.strip() for t in g.iter(f"{SVG}text") if t.text.strip()] for g in groups(svg, "node")]
    return {words[0]: words[1:] for words in texts}


def test_boxes_show_names_ops_values_and_gradients():
    svg = ag.explain(scalar_expression()[0]).svg()
    assert boxes(svg)["a"] == ["input", "value", "3", "grad", f"{7 + np.sin(6):.4g}"]
    assert boxes(svg)["v1"] == ["multiply", "value", "21", "grad", "1"]
    assert len(groups(svg, "edge")) == 7


def test_parameters_inputs_and_constants_are_told_apart_and_large_arrays_summarised():
    model, x = nn.Linear(30, 40), variable(np.ones(30, np.float32))
    target = ag.Tensor(np.arange(40.0))
    found = boxes(ag.explain((model(x) - target).sum()).svg())
    assert found["weight"][:3] == ["parameter", "shape", "(40, 30)"]
    assert found["weight"][-2:] == ["grad", "all 1"]
    assert found["x"][0] == "input"
    assert found["target"] == ["constant", "shape", "(40,)", "value", "0 to 39"]


def test_names_stay_text_in_svg_and_dot():
    explanation = ag.explain(awkwardly_named())
    from_dot = pygraphviz.AGraph(string=explanation.dot()).draw(format="svg", prog="dot")
    for svg in (explanation.svg(), from_dot):
        assert set(AWKWARD_NAMES) <= set(boxes(svg))


def test_names_that_xml_cannot_hold_are_spelled_out():
    assert "a\\x00\\ud800" in boxes(ag.explain(variable(1.0, "a\0\ud800") * 2).svg())


def test_each_suffix_gives_its_format(tmp_path):
    explanation = ag.explain(mlp()[0])
    starts = {"g.svg": b"<?xml", "g.PNG": b"\x89PNG", "g.dot": b"digraph", "그림.html": b"<!DOCTYPE html>"}
    for name, start in starts.items():
        explanation.save(str(tmp_path / name))
        assert (tmp_path / name).read_bytes().startswith(start)


def test_a_small_transformer_is_well_under_the_limit():
    class Block(nn.Module):
        def __init__(self):
            self.norms = [nn.LayerNorm(8), nn.LayerNorm(8)]
            self.q, self.k, self.v, self.o = (nn.Linear(8, 8) for _ in range(4))
            self.mlp = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8))

        def forward(self, x):
            h = self.norms[0](x)
            q, k, v = (layer(h).reshape(5, 2, 4).swapaxes(0, 1) for layer in (self.q, self.k, self.v))
            scores = np.where(np.tri(5, dtype=bool), q @ k.mT / 2, -np.inf)
            x = x + self.o((nn.functional.softmax(scores, axis=-1) @ v).swapaxes(0, 1).reshape(5, 8))
            return x + self.mlp(self.norms[1](x))

    model = nn.Sequential(nn.Embedding(10, 8), *(Block() for _ in range(6)), nn.Linear(8, 10))
    with ag.detect_anomaly():
        explanation = ag.explain(nn.functional.cross_entropy(model(np.arange(5)), np.arange(5)))
    svg = explanation.svg()
    assert {name for name, _ in model.named_parameters()} <= set(boxes(svg))
    assert len(groups(svg, "node")) < picture.MOST_BOXES / 4


def test_arrows_too_long_to_route_are_still_drawn():
    edges = groups(ag.explain(chain(200)).svg(), "edge")
    assert len(edges) == 300
    assert all(edge.find(f"{SVG}path") is not None for edge in edges)


def test_a_graph_past_the_limit_is_refused_before_graphviz_starts(tmp_path, monkeypatch):
    monkeypatch.delattr(pygraphviz, "AGraph")
    explanation = ag.explain(chain(picture.MOST_BOXES))
    for suffix in ("svg", "png", "html"):
        with pytest.raises(ValueError, match=r"2,001 values.*limit.*2,000 values"):
            explanation.save(tmp_path / f"graph.{suffix}")
    assert not list(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="showing text"):
        assert explanation._repr_svg_() is None
    assert explanation.dot().count("->") == 3000
