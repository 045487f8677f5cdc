"""The manual's links lead somewhere, and it keeps no picture that it does not show."""

import re

import pytest
from markdown_it import MarkdownIt

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def html_of(page):
    return MarkdownIt().enable("table").render(page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"<h\d>(.*)</h\d>", html_of(page))
    return {re.sub(r"<.*?>|[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def relative_links(page):
    for link in re.findall(r'<(?:a href|img src)="(?!\w+:)([^"]+)"', html_of(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    broken = [
        (target, anchor)
        for target, anchor in relative_links(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_every_page_and_picture_is_linked():
    linked = {target for page in PAGES for target, _ in relative_links(page)}
    assert set(ROOT.glob("docs/**/*.*")) - linked == set()
