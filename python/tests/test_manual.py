"""The Python of the README and the manual. A comment `# -> value` is checked too."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if "```python\n" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        checked = re.sub(r"(?m)^( *)(\S.*?) +# -> (.*)$", r"\1assert (\2) == \3", block)
        exec(compile(checked, page.name, "exec"), names)
    names["db"].close()


def test_the_pages_are_found():
    assert {page.name for page in PAGES} >= {"README.md", "python.md"}
