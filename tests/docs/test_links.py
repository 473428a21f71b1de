"""Every relative link in the README and the manual leads to a file, and to a heading if it names one."""

import re

import pytest

from tests.support.program import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links(ROOT / "README.md")}
    assert [page.name for page in PAGES[1:] if page not in listed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_path_and_module_that_a_page_names_exists(page):
    text = page.read_text()
    folders = "base|clients|config|docker|examples|kernels|pipeline|protocol|scripts|server|tests|tools"
    paths = re.findall(rf"`((?:{folders})/[\w./-]*)`", text)
    modules = [name.replace(".", "/") for name in re.findall(r"python -m ((?:tests|tools)[\w.]*\w)", text)]
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []
    assert [
        name for name in modules if not (ROOT / name).is_dir() and not (ROOT / f"{name}.py").exists()
    ] == []
