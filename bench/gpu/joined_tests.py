"""Links many test programs into one, which holds the templates that they share once.

Each test's static initialisers, which register its cases, move to a section of their own. The program runs only those
of the test whose name it has, so a hard link to it stands for that test.
"""

import shlex
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

DISPATCHER = """
#include <filesystem>
using Initializer = void (*)();
#define DECLARE(test) extern "C" Initializer __start_##test[], __stop_##test[];
#define START(test) if (name == #test) for (auto* each = __start_##test; each != __stop_##test; ++each) (*each)();
TESTS(DECLARE)
[[gnu::constructor]] static void start() {
  const std::filesystem::path name = std::filesystem::read_symlink("/proc/self/exe").filename();
  TESTS(START)
}
"""


def output_of(build: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=build, check=True, stdout=subprocess.PIPE, text=True).stdout


def link_command(build: Path, test: str) -> tuple[Path, tuple[str, ...]]:
    """A test's object file, and the command that links it, without that file and the output."""
    # A shell would drop the backslash before $ORIGIN, and shlex does not.
    words = shlex.split(output_of(build, "ninja", "-t", "commands", "-s", f"tests/{test}").replace("\\$", "$"))
    (own,) = (word for word in words if word.endswith(".o"))
    dropped = (own, ":", "&&", "-o", f"tests/{test}")
    return build / own, tuple(word for word in words if word not in dropped and "--dependency-file" not in word)


def has_strong_symbols(file: Path) -> bool:
    """A test keeps its own names in an unnamed namespace, unless it replaces a function such as `operator new`."""
    lines = output_of(file.parent, "nm", "--portability", "--defined-only", "--extern-only", file).splitlines()
    return any(line.split()[1] not in "WVu" for line in lines)


def link(build: Path, command: tuple[str, ...], objects: dict[str, Path], program: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dispatcher = Path(folder, "dispatcher.cpp")
        dispatcher.write_text("#define TESTS(X) " + " ".join(f"X({test})" for test in objects) + DISPATCHER)
        for test, file in objects.items():
            output_of(build, "objcopy", f"--rename-section=.init_array={test}", file, Path(folder, f"{test}.o"))
        renamed = sorted(Path(folder).glob("*.o"))
        output_of(build, command[0], "-std=c++17", dispatcher, *renamed, *command[1:], "-o", program)


def join(build: Path, tests: list[str], folder: Path) -> dict[str, Path]:
    """The program for each test. Tests share one, in `folder`, if they are linked alike."""
    groups: dict[tuple[str, ...], dict[str, Path]] = defaultdict(dict)
    programs = {test: build / "tests" / test for test in tests}
    for test in tests:
        file, command = link_command(build, test)
        if not has_strong_symbols(file):
            groups[command][test] = file
    folder.mkdir(exist_ok=True)
    for command, objects in groups.items():
        if len(objects) < 2:
            continue
        joined = folder / f"{min(objects)}_and_{len(objects) - 1}_more"
        changed = max(source.stat().st_mtime for source in (Path(__file__), *(programs[test] for test in objects)))
        if not joined.exists() or joined.stat().st_mtime <= changed:
            link(build, command, objects, joined)
        programs |= dict.fromkeys(objects, joined)
    return programs
