"""Finds the main loop of a kernel, in PTX or in SASS."""

import re
from collections.abc import Mapping

LABEL = re.compile(r"\s*([$.\w]+):")
# PTX has `@%p1 bra $L__BB0_2;`. SASS has "@P0 BRA `(.L_x_2) ;", or the predicate as an operand.
BRANCH = re.compile(r"(@\S+\s+)?\b(?:bra|BRA)\S*\s+(\S+,\s*)?(?:`\()?([$.\w]+)")
END = re.compile(r"(@\S+\s+)?\b(?:ret|exit|EXIT)\s*;")


def basic_blocks(lines: list[str]) -> list[range]:
    starts = {0, len(lines)}
    for number, line in enumerate(lines):
        if LABEL.match(line):
            starts.add(number)
        if BRANCH.search(line) or END.search(line):
            starts.add(number + 1)
    edges = sorted(starts)
    return [range(start, end) for start, end in zip(edges, edges[1:], strict=False)]


def outermost_loops(text: str) -> list[set[int]]:
    """The lines of each, counted from 1. A loop's blocks need not be adjacent."""
    lines = [line.split("//")[0] for line in text.split("\n")]
    blocks = basic_blocks(lines)
    labels = {label[1]: index for index, block in enumerate(blocks) if (label := LABEL.match(lines[block[0]]))}
    successors: list[set[int]] = []
    for index, block in enumerate(blocks):
        following = {index + 1} if index + 1 < len(blocks) else set()
        if branch := BRANCH.search(lines[block[-1]]):
            following = {labels[branch[3]]} | (following if branch[1] or branch[2] else set())
        elif (end := END.search(lines[block[-1]])) and not end[1]:
            following = set()
        successors.append(following)

    def reachable(start: int) -> set[int]:
        seen: set[int] = set()
        frontier = successors[start]
        while frontier:
            seen |= frontier
            frontier = {successor for index in frontier for successor in successors[index]} - seen
        return seen

    reach = [reachable(index) for index in range(len(blocks))]
    cycles = {frozenset(other for other in reach[index] if index in reach[other]) for index in range(len(blocks))}
    return [{number + 1 for index in cycle for number in blocks[index]} for cycle in cycles if cycle]


def main_loop(text: str, multiplies: Mapping[int, int]) -> set[int]:
    """The loop with the most multiplies, which are given for each line. Empty unless it has over a third of them."""

    def weight(loop: set[int]) -> int:
        return sum(count for line, count in multiplies.items() if line in loop)

    loop = max(outermost_loops(text), key=weight, default=set())
    return loop if 3 * weight(loop) > sum(multiplies.values()) else set()
