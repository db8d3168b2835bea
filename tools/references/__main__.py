import argparse
import importlib
import pkgutil
import sys
from pathlib import Path

from references import families
from references.cases import Cases

FOLDER = Path(__file__).resolve().parents[2] / "tests/ops/references"
MOST_BYTES = 3_000_000


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(families.__path__)]
    parser = argparse.ArgumentParser(prog="tools/dev references", description="Write the tests' reference values.")
    parser.add_argument("family", nargs="*", help=f"all, unless some of these are named: {', '.join(known)}")
    chosen = parser.parse_args().family or known
    if unknown := set(chosen) - set(known):
        parser.error(f"there is no family {', '.join(sorted(unknown))}; there are {', '.join(known)}")

    for family in chosen:
        cases = Cases(family)
        importlib.import_module(f"{families.__name__}.{family}").declare(cases)
        size = (FOLDER / f"{family}.safetensors").write_bytes(cases.serialize())
        print(f"{family}: {len(cases)} cases, {size:,} bytes")
    if (total := sum(file.stat().st_size for file in FOLDER.iterdir())) > MOST_BYTES:
        sys.exit(f"The files take {total:,} bytes, which is more than {MOST_BYTES:,}.")


if __name__ == "__main__":
    main()
