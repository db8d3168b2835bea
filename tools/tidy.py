"""Runs clang-tidy over a build's sources: `tools/tidy.py BUILD [GROUP...]`. The groups are the files in BUILD/tidy.

Most of its time goes to the headers that all files share, so related files are joined and analysed as one. They are
joined as text and not by #include, since some checks look only at the main file. To show that these reach every part, a
fault is planted after each, and must be found. Two files of one library, or of the examples, must not define the
same name, other than main.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
MAIN = re.compile(r"^int main\((.*)\}\n\Z", re.MULTILINE | re.DOTALL)
# What cannot be moved into a namespace.
GLOBAL = re.compile(r"^(#if|#define|template <>|\S+ operator new|namespace (smelt|std|Catch)\b)", re.MULTILINE)
# It takes longer than all the others together where templates are many, so only code that users run pays for it.
SLOW_CHECK = "performance-unnecessary-value-param"
LIBRARIES = {"smelt_compiled", "smelt_onnx"}
FINDING_START = re.compile(r"^(?=(?:\S+:\d+:\d+: )?(?:error|warning): )", re.MULTILINE)


@dataclass
class Source:
    path: Path
    text: str
    flags: list[str]
    target: str

    @property
    def is_test(self) -> bool:
        return self.path.name.endswith("_test.cpp") and not GLOBAL.search(self.text)

    @property
    def stands_alone(self) -> bool:
        """Whether it is a whole program, whose names no other file needs."""
        return self.is_test or self.target == f"{self.path.stem}_bench"

    @property
    def group(self) -> str:
        if self.is_test:
            return "simulator_tests" if self.target.startswith("ptxsim_") else "tests"
        if self.target.startswith("smelt_command"):
            return "smelt_command"
        return "programs" if "examples" in self.path.parts[-3:] or self.target.endswith("_bench") else self.target


def read_sources(build: Path) -> list[Source]:
    sources = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        if path.name.startswith("cmake_pch"):
            continue
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std", "-W", "-O", "-fopenmp"))]
        target = re.findall(r"CMakeFiles/([^/]+)\.dir/", entry["command"])[-1]
        for part in map(Path, re.findall(r'^#include "(.*\.cpp)"', path.read_text(), re.MULTILINE) or [path]):
            sources.append(Source(part, part.read_text(), [*flags, f"-iquote{part.parent}"], target))
    return sources


def part_of(source: Source, number: int) -> str:
    """A source with each line in its place, and the planted fault. A whole program gets a namespace of its own."""
    text = source.text
    text = MAIN.sub(rf"int main{number}(\1return 0; }}\n", text)
    if source.stands_alone:
        text = INCLUDE.sub("", text)
        text, nested = re.subn(r"^namespace (ptxsim::test) \{", rf"namespace \1::part{number} {{", text, flags=re.M)
        text = text if nested else f"namespace part{number} {{ {text}}}\n"
    return f"{text}namespace plant {{ struct Planted{number}; }} using plant::Planted{number};\n"


def analyse(sources: list[Source], joined: Path) -> str:
    """What clang-tidy finds, with the sources' own names and line numbers."""
    includes = [line for source in sources if source.stands_alone for line in INCLUDE.findall(source.text)]
    text = "".join(f"{line}\n" for line in dict.fromkeys(includes))
    starts = []
    for number, source in enumerate(sources):
        starts.append(text.count("\n"))
        text += part_of(source, number)
    joined.write_text(text)

    flags = dict.fromkeys(flag for source in sources for flag in source.flags)
    config = Path(__file__).resolve().parents[1] / ".clang-tidy"
    command = ["clang-tidy-19", "--quiet", f"--config-file={config}", str(joined), "--", *flags, "-Wno-error"]
    if joined.stem not in LIBRARIES:
        command.insert(1, f"--checks=-{SLOW_CHECK}")
    run = subprocess.run(command, capture_output=True, text=True)

    def original(place: re.Match[str]) -> str:
        part = bisect_right(starts, int(place[1]) - 1) - 1
        return place[0] if part < 0 else f"{sources[part].path}:{int(place[1]) - starts[part]}"

    findings = FINDING_START.split(re.sub(rf"{re.escape(str(joined))}:(\d+)", original, run.stdout))
    report = "".join(finding for finding in findings if "using decl 'Planted" not in finding)
    missed = [str(source.path) for number, source in enumerate(sources) if f"decl 'Planted{number}'" not in run.stdout]
    return report or (f"The planted fault was not found in {', '.join(missed)}.\n{run.stderr}" if missed else "")


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    groups = defaultdict(list)
    for source in read_sources(build):
        groups[source.group].append(source)
    (build / "tidy").mkdir(exist_ok=True)
    names = sys.argv[2:] or sorted(groups, key=lambda name: -sum(len(source.text) for source in groups[name]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(lambda name: analyse(groups[name], build / f"tidy/{name}.cpp"), names))
    sys.exit(report or None)


if __name__ == "__main__":
    main()
