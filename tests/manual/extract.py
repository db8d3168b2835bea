"""Writes the manual's C++ blocks as one test program: `extract.py OUTPUT [WORD...]`.

It leaves out the blocks that have one of the words, which need a library that is missing. docs/contributing.md gives
the markings.
"""

import json
import re
import sys
from pathlib import Path

from pages import Block, blocks_of, pages

INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
MAIN = "int main()"
PRELUDE = '#include "manual/contexts.hpp"\n#include "manual/printed.hpp"\n'


def line_mark(block: Block, offset: int = 0) -> str:
    return f"#line {block.line + offset} {json.dumps(str(block.page), ensure_ascii=False)}\n"


def includes_of(block: Block) -> str:
    lines = enumerate(block.text.splitlines())
    return "".join(f"{line_mark(block, offset)}{line}\n" for offset, line in lines if INCLUDE.match(line))


def test_of(block: Block, output: str, name: str) -> str:
    """What is not run is inline and unused, so it is not linked."""
    code = line_mark(block) + INCLUDE.sub("", block.text)
    if MAIN in code:
        text = f"namespace program_{name} {{\n{code.replace(MAIN, 'inline void run()')}}}\n"
        call = f"program_{name}::run()"
    else:
        context = f'Context<"{block.page.stem}">'
        text = f"namespace manual {{ struct Fragment_{name} : {context} {{ void run() {{\n{code}}} }}; }}\n"
        call = f"manual::Fragment_{name}().run()"
    if block.marking == "compile-only":
        return text
    check = f'CHECK(manual::has_lines(manual::printed_by([] {{ {call}; }}), R"page({output})page"));'
    return f'{text}{line_mark(block)}TEST_CASE("{block.place}") {{ {check} }}\n'


def tests_of(blocks: list[Block], missing: list[str]) -> list[tuple[Block, str]]:
    """The blocks to compile, each with what it must print."""
    tests = []
    padded = [None, *blocks, None]
    for before, block, after in zip(padded, blocks, padded[2:], strict=False):
        if block.language == "output" and not (before and before.language == "cpp" and not before.marking):
            sys.exit(f"{block.place}: error: an output must follow a cpp block that is run")
        if block.language.lower() in ("c++", "cxx", "cc", "hpp", "c"):
            sys.exit(f"{block.place}: error: write cpp, so that the block is compiled")
        if block.language != "cpp" or block.marking.startswith("from="):
            continue
        if block.marking not in ("", "compile-only"):
            sys.exit(f"{block.place}: error: '{block.marking}' is no marking; use compile-only or from=PATH")
        if not any(word in block.text for word in missing):
            tests.append((block, after.text if after and after.language == "output" else ""))
    return tests


def main() -> None:
    path, missing = Path(sys.argv[1]), sys.argv[2:]
    tests = [test for page in pages() for test in tests_of(blocks_of(page, page.read_text("utf-8")), missing)]
    includes = "".join(includes_of(block) for block, _ in tests)
    code = "".join(test_of(block, output, str(number)) for number, (block, output) in enumerate(tests))
    path.write_text(PRELUDE + includes + code, "utf-8")


if __name__ == "__main__":
    main()
