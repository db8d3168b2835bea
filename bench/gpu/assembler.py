"""What NVIDIA's assembler makes of PTX."""

import hashlib
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from loops import main_loop, mma_count

INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]{4,}\*/")
SLOWED = re.compile(r"\(C75(?:0[478]|1[0-8])\)|Potential Performance Loss")


@dataclass(frozen=True)
class Assembly:
    registers: int
    spilled_bytes: int  # stored and loaded, with any other use of the stack
    sass: str
    is_slowed: bool = False  # ptxas has serialised its wgmma, or ignored its setmaxnreg

    def instructions_per_hmma(self) -> float | None:
        """In the main loop as it is written, not as it is executed. An HGMMA counts as the HMMA that it replaces."""
        lines = {number: line for number, line in enumerate(self.sass.split("\n"), 1) if INSTRUCTION.match(line)}
        multiplies = {number: mma_count(line) for number, line in lines.items()}
        loop = main_loop(self.sass, multiplies)
        return len(loop & lines.keys()) / sum(multiplies.get(number, 0) for number in loop) if loop else None


def run(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except FileNotFoundError:
        raise SystemExit(f"{command[0]} is not on the PATH; tools/dev gpu-counts installs it") from None
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}")
    return done.stdout


class Assembler:
    """It keeps its work in a folder, as few kernels change from one run to the next."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.version = run("ptxas", "--version")

    def assemble(self, ptx: str) -> Assembly:
        """For the architecture that the PTX names."""
        architecture = re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)[0]
        stem = self.folder / hashlib.sha256((self.version + ptx).encode()).hexdigest()
        source, binary, listing = (stem.with_suffix(suffix) for suffix in (".ptx", ".cubin", ".txt"))
        if not listing.exists():
            source.write_text(ptx)
            log = run("ptxas", "--verbose", f"--gpu-name={architecture}", source, "-o", binary)
            listing.write_text(log + "\f" + run("nvdisasm", "--print-code", binary))
        log, sass = listing.read_text().split("\f", 1)
        spills = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
        registers = int(re.findall(r"Used (\d+) registers", log)[0])
        return Assembly(registers, sum(map(int, spills)), sass, bool(SLOWED.search(log)))
