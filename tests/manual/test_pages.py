"""Holds the manual's links, paths, names and quotations against the tree."""

import re
import unittest
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from pages import ROOT, blocks_of, pages, prose_of

LIBRARY = ROOT / "include/smelt"
FOLDERS = ("bench", "docs", "examples", "include", "tests", "third_party", "tools")
PAGE = ROOT / "docs/contributing.md"


def matches(pattern: str, text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(prose_of(text).splitlines(), 1):
        yield from ((number, found) for found in re.findall(pattern, line))


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = matches(r"^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for _, heading in headings}


def broken_links(page: Path, text: str) -> list[tuple[int, str]]:
    def leads_somewhere(link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return "://" in link or (target.exists() and (not anchor or anchor in anchors_of(target)))

    return [(line, link) for line, link in matches(r"\]\(([^)\s]+)\)", text) if not leads_somewhere(link)]


def missing_paths(_: Path, text: str) -> list[tuple[int, str]]:
    """A path starts with a folder of the repository, with smelt/ or with a layer, and has no capital or wildcard."""
    bases = {folder: ROOT for folder in FOLDERS} | {"smelt": LIBRARY.parent}
    bases |= {layer.name: LIBRARY for layer in LIBRARY.iterdir()}
    paths = [(line, path, path.partition("/")[0]) for line, path in matches(r"`<?([a-z_]+/[a-z0-9_./]*)[>` ]", text)]
    return [(line, path) for line, path, first in paths if first in bases and not (bases[first] / path).exists()]


@cache
def words_of_code() -> set[str]:
    files = [file for folder in ("include", "tests", "tools") for file in (ROOT / folder).rglob("*")]
    sources = [file for file in files if file.suffix in (".hpp", ".ipp", ".cpp", ".py", ".cmake")]
    return {word for file in sources for word in re.findall(r"\w+", file.read_text("utf-8"))}


def unknown_names(_: Path, text: str) -> list[tuple[int, str]]:
    names = matches(r"`(?:\w+::)*(\w+)(?:\(\w*\))?`", text)
    return [(line, name) for line, name in names if name not in words_of_code()]


def stale_quotations(page: Path, text: str) -> list[tuple[int, str]]:
    def is_in(quotation: str, file: Path) -> bool:
        return file.is_file() and " ".join(quotation.split()) in " ".join(file.read_text("utf-8").split())

    blocks = [block for block in blocks_of(page, text) if block.marking.startswith("from=")]
    return [(b.line, b.marking) for b in blocks if not is_in(b.text, ROOT / b.marking.removeprefix("from="))]


class Pages(unittest.TestCase):
    def test_links_paths_and_quotations_lead_to_what_is_there(self) -> None:
        complaints = [
            f"{page.relative_to(ROOT)}:{line}: {what}"
            for page in (*pages(), ROOT / "third_party/README.md", ROOT / "tools/ptxsim/README.md")
            for check in (broken_links, missing_paths, stale_quotations)
            for line, what in check(page, page.read_text("utf-8"))
        ]
        self.assertFalse(complaints, "\n".join(complaints))

    def test_a_contributor_finds_each_name_in_the_code(self) -> None:
        for page in (PAGE, ROOT / "docs/architecture.md"):
            self.assertEqual(unknown_names(page, page.read_text("utf-8")), [], page.name)

    def test_the_readme_links_every_page(self) -> None:
        readme, *others = pages()
        self.assertEqual([page.name for page in others if f"(docs/{page.name})" not in readme.read_text("utf-8")], [])

    def test_each_kind_of_mistake_is_noticed(self) -> None:
        links = "[a](guide.md#plans) [b](guide.md#plan)\n[c](gide.md)"
        self.assertEqual(broken_links(PAGE, links), [(1, "guide.md#plan"), (2, "gide.md")])
        paths = "`ops/views.hpp`, `ops/view.hpp`, `tools/dev test`, `<smelt/n.hpp>`"
        self.assertEqual(missing_paths(PAGE, paths), [(1, "ops/view.hpp"), (1, "smelt/n.hpp")])
        unknown = "Config"[::-1]
        self.assertEqual(unknown_names(PAGE, f"`schedule::Config` `schedule::{unknown}`"), [(1, unknown)])
        quotation = "```cpp from=include/smelt/smelt.hpp\n#pragma {}\n```\n"
        self.assertEqual([len(stale_quotations(PAGE, quotation.format(word))) for word in ("once", "twice")], [0, 1])
