"""The Python blocks of each page run in order and print what their comments say, and its links work.

A comment beside a `print` is its output. Spaces and commas do not count, and `...` stands for anything.
"""

import io
import re
import sys
import tokenize
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PEERS = ("torch", "jax", "autograd", "transformers", "mpi4py")


def claims(block):
    """The comment beside each `print`, by line number."""
    tokens = tokenize.generate_tokens(io.StringIO(block).readline)
    comments = [token for token in tokens if token.type == tokenize.COMMENT]
    return {c.start[0]: c.string[1:] for c in comments if c.line.lstrip().startswith("print(")}


def agrees(claim, printed):
    claim, printed = (
        re.sub(r" ?([][(){}]) ?", r"\1", " ".join(text.replace(",", " ").split()))
        for text in (claim, printed)
    )
    return re.fullmatch(".*".join(re.escape(part.strip()) for part in claim.split("...")), printed)


def run_block(block, script, names):
    printed = defaultdict(io.StringIO)

    def record(*items, **options):
        caller = sys._getframe(1)
        print(*items, **options | {"file": printed[caller.f_code.co_filename, caller.f_lineno]})

    script.write_text(block, "utf-8")  # a real file, for the tools that show source lines
    names["print"] = record
    exec(compile(block, script, "exec"), names)
    for line, claim in claims(block).items():
        output = printed[str(script), line].getvalue()
        assert agrees(claim, output), f"{block.splitlines()[line - 1].strip()}\nprinted: {output}"


def run_page(text, folder):
    names, absent = {"__name__": "__main__"}, set()
    for number, block in enumerate(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)):
        try:
            run_block(block, folder / f"block{number}.py", names)
        except ImportError as error:
            missing = (getattr(error.__cause__, "name", None) or error.name or "").partition(".")[0]
            if missing not in PEERS:
                raise
            absent.add(missing)
        except NameError:
            if not absent:  # otherwise it builds on a block that could not run
                raise
    if absent:
        pytest.skip(f"the other blocks pass, but some need {', '.join(sorted(absent))}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", text):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    run_page(text, tmp_path)


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("print(12)  # 1 2", AssertionError),
        ("print(1.05)  # 1.0", AssertionError),
        ("if False:\n    print(1)  # 1", AssertionError),
        ("import torch", pytest.skip.Exception),
        ("import autograd_lite.nothing", ImportError),
    ],
)
def test_a_page_cannot_pass_unchecked(code, outcome, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(outcome):
        run_page(f"```python\n{code}\n```", tmp_path)
