"""The Python blocks of each page run in order, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for link in re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", text):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    for number, block in enumerate(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)):
        script = tmp_path / f"block{number}.py"  # a real file, for the tools that show source lines
        script.write_text(block, "utf-8")
        try:
            exec(compile(block, script, "exec"), names)
        except ImportError as error:
            if not re.search("torch|mpi4py", str(error)):
                raise
