"""The page, driven in a real browser."""

import functools
import shutil

import numpy as np
import pytest

import autograd_lite as ag
from autograd_lite.teach import cards

from .graphs import AWKWARD_NAMES, awkwardly_named, chain, mlp, nan_in_a_loop, scalar_expression, variable

pytest.importorskip("pygraphviz")
playwright = pytest.importorskip("playwright.sync_api")

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 760}
READ_BOXES = """row => Object.fromEntries([...document.querySelectorAll(".node")].flatMap(box => {
    const cell = box.querySelector(`[id$=_${row}] text`);
    const shown = cell?.textContent && cell.checkVisibility({visibilityProperty: true});
    return shown ? [[box.querySelector("text").textContent, cell.textContent]] : [];
}))"""
OUT_OF_SIGHT = """([selector, within]) => [...document.querySelectorAll(selector)].filter(part => {
    const [a, b] = [part, document.querySelector(within)].map(item => item.getBoundingClientRect());
    return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
}).map(part => part.textContent)"""


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("no Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(offline=True, reduced_motion="reduce", has_touch=True)


@pytest.fixture
def opened(tab, tmp_path):
    """Opens a page offline. It must raise no error and ask for no other file."""
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error),
        "dialog": lambda dialog: (trouble.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url.startswith(tmp_path.as_uri()) or trouble.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(html, screen=DESKTOP, step=1, name="page"):
        path = tmp_path / f"{name}.html"
        path.write_text(html, "utf-8")
        tab.set_viewport_size(screen)
        tab.goto(f"{path.as_uri()}#{step}")
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


@functools.cache
def long_loop():
    y = variable(0.5, "x")
    for _ in range(150):
        y = np.tanh(y * 1.1)
    return ag.explain(y).html()


def out_of_sight(page, selector, within="#graph"):
    assert page.locator(selector).count()
    return page.evaluate(OUT_OF_SIGHT, [selector, within])


def magnification(page):
    return page.evaluate("new DOMMatrix(document.querySelector('#graph svg').style.transform).a")


def entries(page, section):
    return page.locator("dialog section").nth(section).locator("td").all_text_contents()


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


def test_space_goes_forward_whichever_button_was_clicked_last(opened):
    page = opened(ag.explain(scalar_expression()[0]).html(), step=5)
    for button, step in [("#back", 5), ("#next", 7), ("#closer", 8)]:
        page.click(button)
        page.keyboard.press("Space")
        assert page.inner_text("#count") == f"{step} / 13"


def test_a_reload_keeps_the_step(opened):
    page = opened(ag.explain(scalar_expression()[0]).html(), step="nonsense")
    moves = [
        lambda: page.click("#next"),
        lambda: page.keyboard.press("End"),
        lambda: page.fill("#slider", "6"),
    ]
    for move, step in zip(moves, [2, 13, 7]):
        move()
        page.reload()
        assert page.inner_text("#count") == f"{step} / 13"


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


@pytest.mark.parametrize("screen", [DESKTOP, PHONE])
def test_the_box_that_receives_a_gradient_is_in_sight_however_far_from_its_sender(opened, screen):
    page = opened(ag.explain(chain(40)).html(), screen, step=43)
    for key in ["ArrowRight"] * 4 + ["+", "+"] + ["ArrowRight"] * 4:
        page.keyboard.press(key)
        assert out_of_sight(page, ".node.involved") == []
        assert magnification(page) > 0.5


def test_keys_wheel_and_pinch_zoom_by_degrees_and_can_be_reset(opened):
    page = opened(long_loop(), step=400)
    start = magnification(page)

    def wheel(amount):
        page.mouse.move(300, 300)
        page.mouse.wheel(0, amount)
        page.evaluate("new Promise(requestAnimationFrame)")

    def pinch(*gaps):
        fingers = page.context.new_cdp_session(page)
        for kind, gap in zip(["touchStart", "touchMove"], gaps):
            points = [{"x": 300 - gap, "y": 300}, {"x": 300 + gap, "y": 300}]
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    press = page.keyboard.press
    for closer, farther, reset in [
        (lambda: press("+"), lambda: press("-"), lambda: press("0")),
        (lambda: page.click("#closer"), lambda: page.click("#farther"), lambda: page.click("#reset")),
        (lambda: pinch(60, 90), lambda: pinch(90, 60), lambda: press("0")),
        (lambda: wheel(-100), lambda: wheel(100), lambda: press("0")),
    ]:
        for move, low, high in [(closer, 1.1, 1.6), (farther, 0.6, 0.9), (farther, 0.6, 0.9)]:
            before = magnification(page)
            move()
            assert low < magnification(page) / before < high
        chosen = magnification(page)
        press("ArrowRight")
        assert magnification(page) == chosen
        assert out_of_sight(page, ".node.involved") == []
        reset()
        assert magnification(page) == start


def test_the_whole_of_a_long_loop_fills_the_pane(opened):
    page = opened(long_loop(), step=400)
    page.keyboard.press("z")
    assert out_of_sight(page, ".node") == []
    whole, pane = page.locator("#graph svg").bounding_box(), page.locator("#graph").bounding_box()
    assert whole["width"] > pane["width"] / 2 and whole["height"] > pane["height"] / 2
    assert page.locator(".node.current").bounding_box()["height"] > 10


def test_a_phone_has_room_for_fingers(opened):
    page = opened(long_loop(), PHONE)
    assert out_of_sight(page, "nav > *, #tools > *", "html") == []
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert all(button.bounding_box()["height"] >= 44 for button in page.locator("button:visible").all())
    slider = page.locator("#slider").bounding_box()
    assert slider["width"] > 300
    page.touchscreen.tap(slider["x"] + slider["width"] / 2, slider["y"] + slider["height"] / 2)
    assert int(page.input_value("#slider")) == pytest.approx(301, abs=3)
    assert page.locator("#slider").bounding_box() == slider
    page.tap(".node.current")
    assert out_of_sight(page, "dialog[open]", "html") == []


def test_a_small_array_is_shown_whole_with_every_slice(opened):
    factors = np.arange(18.0).reshape(2, 1, 3, 3)
    page = opened(ag.explain((variable(np.arange(9.0).reshape(3, 3), "w") * factors).sum()).html())
    assert page.locator("#a_n0_value text").all_text_contents()[-1].strip() == "[6, 7, 8]]"
    assert page.locator("#panel td").all_inner_texts() == [str(i) for i in [*range(9), *range(18)]]


def test_a_click_opens_every_entry_of_a_value_and_its_gradient(opened):
    values = np.random.default_rng(0).normal(size=(4, 3, 3, 3)).astype(np.float32)
    w = variable(values.transpose(1, 0, 2, 3), "w")
    page = opened(ag.explain((w * w).sum()).html(), step=6)
    page.click("#n0")
    assert page.inner_text("#subject") == "w: input"
    for section, factor in enumerate([1, 1, 2]):  # the value, the gradient so far, and all of it
        assert list(map(float, entries(page, section))) == pytest.approx(factor * w.numpy().ravel(), rel=1e-5)
    page.keyboard.press("ArrowRight")  # belongs to the dialog
    page.keyboard.press("Escape")
    assert page.inner_text("#count") == "6 / 8"
    page.keyboard.press("End")
    page.click("#panel .amount")
    assert list(map(float, entries(page, 0))) == pytest.approx(2 * w.numpy().ravel(), rel=1e-5)


def test_any_entry_of_a_large_array_can_be_reached_up_to_the_pages_limit(opened, monkeypatch):
    monkeypatch.setattr(cards, "MOST_ENTRIES", 60_000)
    x = variable(np.arange(12_000.0).reshape(3, 50, 80), "x")
    page = opened(ag.explain(x.sum() + variable(np.ones(50_000), "huge").sum()).html())
    page.click("#panel .amount >> nth=0")
    for axis, start in enumerate(["2", "48", "999"]):
        page.locator("dialog input").nth(axis).fill(start)
    assert entries(page, 0) == ["11919", "11999"]
    page.click("#close")
    page.click("#panel .amount >> nth=1")
    assert "of these 50,000 entries" in page.inner_text("dialog .note")


def test_and_so_many_more_opens(opened):
    page = opened(ag.explain(np.stack([variable(float(i)) for i in range(36)])).html())
    for key, hidden in [("Home", 6), ("ArrowRight", 32), ("End", 6)]:
        page.keyboard.press(key)
        before = page.locator(".card:visible").count()
        page.get_by_text(f"and {hidden} more").click()
        assert page.locator(".card:visible").count() == before + hidden


@pytest.mark.parametrize("screen", [DESKTOP, PHONE])
def test_a_long_name_leaves_the_numbers_in_sight(opened, screen):
    page = opened(ag.explain(variable(2.0, "W" * 200) * variable(3.0, "가중치" * 60)).html(), screen)
    for key in ["Home", "End"]:
        page.keyboard.press(key)
        assert out_of_sight(page, "#panel .number", "#panel") == []


def test_the_chain_rule_tells_the_local_derivative_from_the_total(opened):
    a, b, c = variable(2.0), variable(-3.0), variable(10.0)
    L = (a * b + c) * a
    page = opened(ag.explain(L).html(), step=7)
    assert page.locator(".captioned").all_text_contents() == [
        "∂L∂atotal",
        "∂L∂Lgradient in, g",
        "∂multiply∂alocal",
    ]
    assert page.locator(".chain code").all_inner_texts() == ["g * v2", "1 * 4"]
    assert page.locator(".cards .card").all_text_contents() == ["g =1", "v2 =4", "∂multiply∂a =4"]
    assert page.is_hidden("#jump")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_button_jumps_to_where_a_nan_arose(opened):
    page = opened(ag.explain(nan_in_a_loop()).html(), PHONE)
    page.get_by_text("Where the NaN arose").click()
    assert lit(page) == "root" and "sqrt made inf in the backward pass" in page.inner_text(".alarm")
    assert out_of_sight(page, "#a_anomaly") == []
    page = opened(ag.explain(np.log(variable([[1.0, 2], [-1, 3]])).sum() * 2).html(), name="forward")
    page.keyboard.press("n")
    assert page.inner_text("#title") == "Forward, op 1 of 3" and "(1, 0)" in page.inner_text(".alarm")


def test_names_stay_text(opened):
    y = awkwardly_named()
    y.name = "</title><img src=x>"
    page = opened(ag.explain(y).html())
    assert page.title().endswith(y.name)
    for _ in range(int(page.get_attribute("#slider", "max"))):
        page.keyboard.press("ArrowRight")
        assert page.locator("img, b:not(.gradient)").count() == 0
    assert set(AWKWARD_NAMES) <= set(numbers(page, "grad"))
    for amount, name in zip(page.locator("#panel .amount").all(), AWKWARD_NAMES):
        amount.press("Enter")
        assert page.text_content("#subject") == f"The gradient of {name}"
        page.keyboard.press("Escape")
    assert set(AWKWARD_NAMES) <= set(page.locator("#panel var").all_inner_texts())


def test_a_graph_of_one_leaf(opened):
    page = opened(ag.explain(variable(2.0, "x")).html())
    page.keyboard.press("End")
    assert numbers(page, "grad") == {"x": 1}


def test_the_stepper_works_inside_another_page(opened):
    page = opened('<meta charset="utf-8">' + ag.explain(scalar_expression()[0]).stepper()._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#next").click()
    assert frame.locator("#panel h2").inner_text() == "v1 = multiply(a, b)"
