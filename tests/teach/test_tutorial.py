"""The tutorial and the manual say what the code says, and print what they claim to."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = ["how-it-works.md", "explain.md"]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", (DOCS / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def appears(excerpt, text):
    """Whether `text` holds `excerpt`, in which `...` stands for anything."""
    return re.search(".*?".join(map(re.escape, excerpt.split("..."))), text, re.DOTALL) is not None


@pytest.mark.parametrize("block", [code for language, code in blocks(PAGES[0]) if language == "py"])
def test_an_excerpt_is_what_its_file_holds(block):
    heading, excerpt = block.split("\n", 1)
    source = (ROOT / heading.removeprefix("# ")).read_text("utf-8")
    assert any(appears(textwrap.indent(excerpt, " " * depth), source) for depth in (0, 4, 8))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)\s]+\.\w+)\)", (DOCS / page).read_text("utf-8"))
    assert targets and [target for target in targets if not (DOCS / target).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_the_output_and_the_pictures_are_those_of_the_code(page, tmp_path, monkeypatch, capsys):
    pytest.importorskip("pygraphviz")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for number, (language, code) in enumerate(blocks(page)):
        if language == "python":
            path = tmp_path / f"block{number}.py"  # a file, so that rules and error lines have source
            path.write_text(code, "utf-8")
            exec(compile(code, path, "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "text":
            assert appears(code.rstrip(), printed), printed

    def words(svg):  # the layout depends on the fonts at hand
        return sorted(re.findall(r">([^<>]+)</text>", svg.read_text("utf-8")))

    pictures = list(tmp_path.glob("*.svg"))
    assert pictures
    for picture in pictures:
        assert words(picture) == words(DOCS / "images" / picture.name)
