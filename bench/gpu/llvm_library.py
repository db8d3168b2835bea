"""Links the part of LLVM that Smelt calls into a library of its own, a fraction of the whole one's size."""

import re
import subprocess
from pathlib import Path

CONFIG = "llvm-config-19"
BACKENDS = ["X86", "NVPTX"]
PARTS = ["TargetInfo", "Target", "TargetMC", "AsmPrinter"]


def configuration(*flags: str) -> list[str]:
    return subprocess.run(
        [CONFIG, "--link-static", *flags], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.split()


def link(api_header: Path, library: Path) -> None:
    """Does nothing if the library is newer than this file and the header that lists Smelt's calls."""
    changed = max(source.stat().st_mtime for source in (api_header, Path(__file__)))
    if library.exists() and library.stat().st_mtime > changed:
        return
    print("Linking a small LLVM, once", flush=True)
    names = re.findall(r"X\((LLVM\w+),", api_header.read_text())
    names += [f"LLVMInitialize{backend}{part}" for backend in BACKENDS for part in PARTS]
    exports = library.with_suffix(".map")
    exports.write_text(f"{{ global: {'; '.join(names)}; local: *; }};\n")
    archives = configuration("--libfiles", "passes", "irreader", *(backend.lower() for backend in BACKENDS))
    flags = ["-shared", "-s", "-Wl,--gc-sections,--no-undefined", f"-Wl,--version-script={exports}"]
    roots = [f"-Wl,--undefined={name}" for name in names]
    subprocess.run(["c++", *flags, *roots, *archives, "-l:libz.so.1", "-l:libzstd.so.1", "-o", library], check=True)
