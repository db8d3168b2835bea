"""Finds the main loop of a kernel, in PTX or in SASS."""

import re
from collections.abc import Mapping

# Only a compiler's own labels count. Those in inline PTX, of a wait on an mbarrier, are local and repeat.
LABEL = re.compile(r"\s*([$.]L\w+):")
# PTX has `@%p1 bra $L__BB0_2;`. SASS has "@P0 BRA `(.L_x_2) ;", or the predicate as an operand.
BRANCH = re.compile(r"(@\S+\s+)?\b(?:bra|BRA)\S*\s+(\S+,\s*)?(?:`\()?([$.]L\w+)")
END = re.compile(r"(@\S+\s+)?\b(?:ret|exit|EXIT)\s*;")
GLOBAL_STORE = re.compile(r"\b(?:st\.global|cp\.async\.bulk\.tensor\.\dd\.global|STG|UTMASTG)\b")
# PTX has `wgmma.mma_async.sync.aligned.m64n256k16`, and SASS has `HGMMA.64x256x16`, or `IGMMA` for bytes.
WARPGROUP_COLUMNS = re.compile(r"\b(?:wgmma\.mma_async\S*\.m64n|[HI]GMMA\.64x)(\d+)")
MMA = re.compile(r"\b(?:mma\.sync|[HI]MMA)\b")


def mma_count(instruction: str) -> int:
    """How many `mma` of 16x8 results do the work that a warp does in this instruction of PTX or SASS."""
    if columns := WARPGROUP_COLUMNS.search(instruction):
        return int(columns[1]) // 8
    return 1 if MMA.search(instruction) else 0


def basic_blocks(lines: list[str]) -> list[range]:
    starts = {0, len(lines)}
    for number, line in enumerate(lines):
        if LABEL.match(line):
            starts.add(number)
        if BRANCH.search(line) or END.search(line):
            starts.add(number + 1)
    edges = sorted(starts)
    return [range(start, end) for start, end in zip(edges, edges[1:], strict=False)]


def cycles_among(blocks: set[int], successors: list[set[int]]) -> set[frozenset[int]]:
    """The strongly connected sets of these blocks, which are their outermost loops."""

    def reachable(start: int) -> set[int]:
        seen: set[int] = set()
        frontier = successors[start] & blocks
        while frontier:
            seen |= frontier
            frontier = {successor for index in frontier for successor in successors[index] & blocks} - seen
        return seen

    reach = {index: reachable(index) for index in blocks}
    return {frozenset(other for other in reach[index] if index in reach[other]) for index in blocks} - {frozenset()}


def loops_without_stores(text: str) -> list[set[int]]:
    """The outermost loops that write no global memory, as lines counted from 1. Their blocks need not be adjacent."""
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

    loops = []
    pending = cycles_among(set(range(len(blocks))), successors)
    while pending:
        cycle = pending.pop()
        numbers = {number for index in cycle for number in blocks[index]}
        if any(GLOBAL_STORE.search(lines[number]) for number in numbers):
            # Without the blocks at which it is entered, a loop falls apart into those within it.
            entries = {0}.union(*(following for index, following in enumerate(successors) if index not in cycle))
            pending |= cycles_among(set(cycle - (cycle & entries or {min(cycle)})), successors)
        else:
            loops.append({number + 1 for number in numbers})
    return loops


def main_loop(text: str, multiplies: Mapping[int, int]) -> set[int]:
    """The loop with the most multiplies, which are given for each line. Empty unless it has over a third of them.

    A persistent kernel's loop over tiles holds the epilogue's stores, so the loop over K within it is the main one.
    """

    def weight(loop: set[int]) -> int:
        return sum(count for line, count in multiplies.items() if line in loop)

    loop = max(loops_without_stores(text), key=weight, default=set())
    return loop if 3 * weight(loop) > sum(multiplies.values()) else set()
