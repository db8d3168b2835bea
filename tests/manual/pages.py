"""Reads the manual's pages."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED = re.compile(r"^( *)(```+|~~~+)(.*)\n((?:.*\n)*?)\1\2$", re.MULTILINE)


@dataclass
class Block:
    page: Path
    line: int  # the first within the fences
    language: str
    marking: str
    text: str

    @property
    def place(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks_of(page: Path, text: str) -> list[Block]:
    blocks = []
    for found in FENCED.finditer(text):
        language, _, marking = found[3].strip().partition(" ")
        blocks.append(Block(page, text.count("\n", 0, found.start()) + 2, language, marking, found[4]))
    return blocks


def prose_of(text: str) -> str:
    """The page with its blocks blank, and all other lines in their places."""
    return FENCED.sub(lambda block: "\n" * block[0].count("\n"), text)
