import re

import pytest

from tests.builders import ROOT
from tests.docs import PAGES, current_text


@pytest.mark.parametrize("name", PAGES)
def test_the_references_are_current(name):
    """If this fails, run `python -m tests.docs`."""
    assert (ROOT / "docs" / name).read_text("utf-8") == current_text(name)


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    """To a file of the project, and to a heading in it."""
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text("utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], name


def test_the_readme_lists_every_page():
    """A page that nothing names is not read."""
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
