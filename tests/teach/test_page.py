"""The page, driven in a real browser."""

import shutil

import numpy as np
import pytest

import autograd_lite as ag

from .graphs import AWKWARD_NAMES, awkwardly_named, chain, mlp, scalar_expression, variable

pytest.importorskip("pygraphviz")
playwright = pytest.importorskip("playwright.sync_api")

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
READ_BOXES = """row => Object.fromEntries([...document.querySelectorAll(".node")].map(box =>
    [box.querySelector("text").textContent, box.querySelector(`[id$=_${row}] text`)?.textContent]
).filter(([, text]) => text))"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page offline. It must raise no error and ask for no other file."""
    page = browser.new_page(viewport={"width": 1280, "height": 720}, offline=True, reduced_motion="reduce")
    trouble, path = [], tmp_path / "page.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_page(html):
        path.write_text(html, "utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def numbers(page, row):
    return {name: float(text) for name, text in page.evaluate(READ_BOXES, row).items()}


def lit(page):
    return page.locator(".node.current text").first.text_content()


def four_digits(expected):
    return pytest.approx(expected, rel=5e-4)


def test_stepping_through_shows_the_engines_values_and_gradients(opened):
    y, leaves = scalar_expression()
    explanation = ag.explain(y)
    page = opened(explanation.html())
    values = {"a": 3, "b": 7}
    for step in reversed(explanation.steps):
        assert numbers(page, "value") == four_digits(values)
        page.click("#next")
        values[step.name] = step.value
        assert lit(page) == step.name
        assert numbers(page, "grad") == {}

    page.click("#next")
    grads = {"y": 1}
    for step in explanation.steps:
        for name, amount in zip(step.inputs, step.contributions):
            if amount is not None:
                page.click("#next")
                grads[name] = grads.get(name, 0) + amount
                assert lit(page) == step.name
                assert numbers(page, "grad") == four_digits(grads)
                assert float(page.inner_text(".chain .gradient")) == four_digits(amount)
    assert page.locator(".chain code").all_inner_texts() == ["g * a", "1 * 3"]

    page.click("#next")
    assert page.is_disabled("#next")
    y.backward()
    for name, leaf in leaves.items():
        assert numbers(page, "grad")[name] == four_digits(leaf.grad)


def test_keys_slider_and_going_back(opened):
    page = opened(ag.explain(scalar_expression()[0]).html())
    moves = [("ArrowLeft", 1), ("ArrowRight", 2), ("Space", 3), ("PageDown", 4), ("PageUp", 3), ("End", 13)]
    for key, frame in [*moves, ("ArrowRight", 13), ("Home", 1)]:
        page.keyboard.press(key)
        assert page.inner_text("#count") == f"{frame} / 13"
    page.locator("#slider").fill("10")
    assert numbers(page, "grad")["a"] == four_digits(7 + np.sin(6))
    assert "-0.2794 + 7" in page.inner_text("#panel")
    page.keyboard.press("ArrowLeft")  # one step, although the slider has the focus
    assert numbers(page, "grad")["a"] == four_digits(np.sin(6))
    page.click("#back")
    page.keyboard.press("Space")  # presses the focused button once
    assert page.inner_text("#count") == "8 / 13"
    assert "a" not in numbers(page, "grad")


def test_a_models_gradients_are_shown_as_matrices_that_fit_the_screen(opened):
    loss, model = mlp()
    page = opened(ag.explain(loss).html())
    loss.backward()
    shown = {}
    while page.is_enabled("#next"):
        assert page.evaluate("panel.scrollHeight <= panel.clientHeight")
        if page.locator(".chain").count():
            entries = page.locator(".card.gradient").last.locator("td").all_inner_texts()
            shown[page.locator(".node.involved text").first.text_content()] = list(map(float, entries))
        page.keyboard.press("ArrowRight")
    for name, parameter in model.named_parameters():
        assert shown[name] == four_digits(parameter.grad.ravel().tolist())


def test_the_view_follows_the_current_box_of_a_deep_graph(opened):
    page = opened(ag.explain(chain(60)).html())
    for frame in (1, 30, 60, 75, 130):
        page.locator("#slider").fill(str(frame))
        box, pane = page.locator(".node.current").bounding_box(), page.locator("#graph").bounding_box()
        assert box["height"] > 70
        assert 0 <= box["y"] + box["height"] / 2 <= pane["height"]
        assert 0 <= box["x"] + box["width"] / 2 <= pane["width"]
    page.keyboard.press("z")
    assert page.locator("#graph svg").bounding_box()["height"] <= pane["height"] + 1


def test_names_stay_text(opened):
    y = awkwardly_named()
    y.name = "</title><img src=x>"
    page = opened(ag.explain(y).html())
    assert page.title().endswith(y.name)
    for _ in range(int(page.get_attribute("#slider", "max"))):
        page.keyboard.press("ArrowRight")
        assert page.locator("img, b:not(.gradient)").count() == 0
    assert set(AWKWARD_NAMES) <= set(numbers(page, "grad"))
    assert set(AWKWARD_NAMES) <= set(page.locator("#panel var").all_inner_texts())


def test_a_graph_of_one_leaf(opened):
    page = opened(ag.explain(variable(2.0, "x")).html())
    page.keyboard.press("End")
    assert numbers(page, "grad") == {"x": 1}


def test_the_stepper_works_inside_another_page(opened):
    page = opened('<meta charset="utf-8">' + ag.explain(scalar_expression()[0]).stepper()._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#next").click()
    assert frame.locator("h2").inner_text() == "v1 = multiply(a, b)"
