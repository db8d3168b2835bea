"""Runs the networks of real_models.py through `smelt run`, and holds each result against ONNX Runtime's."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from real_models import EXPORTERS, MODELS, Feeds, export

TOLERANCE = 1e-3


def run_smelt(command: list[str], model: Path, feeds: Feeds) -> tuple[NDArray[Any], int] | None:
    """The first output and the number of kernels, unless the command fails."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in feeds.items():
            np.save(f"{folder}/{name}.npy", array)
        inputs = [f"--input={name}={folder}/{name}.npy" for name in feeds]
        flags = [*inputs, "--output", folder, "--repeat", "1", "--json"]
        run = subprocess.run([*command, str(model), *flags], stdout=subprocess.PIPE)
        return (np.load(f"{folder}/0.npy"), json.loads(run.stdout)["kernels"]) if run.returncode == 0 else None


def check(command: list[str], model: Path, feeds: Feeds) -> tuple[bool, str]:
    """Whether the two agree, and the rest of the model's row."""
    [expected] = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feeds)
    if not (outcome := run_smelt(command, model, feeds)):
        return False, "failed | | |"
    found, kernels = outcome
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return False, f"{found.dtype} {found.shape}, not {expected.dtype} {expected.shape} | | |"
    difference = float(np.abs(found - expected).max())
    return difference <= TOLERANCE, f"{difference:.1e} | {np.abs(expected).max():.3g} | {kernels} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev check-models", description=__doc__)
    parser.add_argument("smelt", help=argparse.SUPPRESS)
    parser.add_argument("--model", action="append", choices=MODELS, help="all by default")
    parser.add_argument("--exporter", action="append", choices=EXPORTERS, help="both by default")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--folder", type=Path, default=Path("build/models"), help="where the exports are kept")
    options = parser.parse_args()

    command = [options.smelt, "run", "--device", options.device]
    rows, failures = [], []
    for name in options.model or MODELS:
        for exporter in options.exporter or EXPORTERS:
            print(f"Checking {name} from {exporter}", file=sys.stderr)
            agrees, cells = check(command, export(name, options.folder, exporter), MODELS[name].inputs(options.batch))
            rows.append(f"| {name} | {exporter} | {cells}")
            if not agrees:
                failures.append(f"{name} from {exporter}")
    print(
        "| Model | Exporter | Greatest difference | Greatest value | Kernels |\n|---|---|---|---|---|", *rows, sep="\n"
    )
    sys.exit(f"Not within {TOLERANCE} of ONNX Runtime: {', '.join(failures)}" if failures else None)


if __name__ == "__main__":
    main()
