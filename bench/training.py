"""Times a training step beside PyTorch's, and measures the peak memory of each. Run it with `tools/dev bench-training`.

Times are taken by turns in one process. Each figure for memory is from a process of its own, and Smelt's never imports
PyTorch. With SMELT_BENCH_EXPLAIN set, Smelt's step also prints its kernels and the size of its workspace.
"""

import argparse
import ctypes
import importlib
import itertools
import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import Library, in_new_process, mebibytes, take_turn, take_turns

Step = Callable[[], float]


@dataclass
class Model:
    name: str
    input: list[int]
    classes: int
    has_dropout: bool


MODELS = {
    "cnn": Model("cnn", [128, 1, 28, 28], 10, has_dropout=True),
    "resnet18": Model("resnet18", [16, 3, 224, 224], 1000, has_dropout=False),
}
TORCH_FORMS = {"PyTorch, contiguous": "contiguous_format", "PyTorch, channels last": "channels_last"}
SMELT = "Smelt, "  # and a precision
RATE = 0.01


def smelt_step(library: Library, model: Model, precision: str, save_to: str = "") -> Step:
    """SGD with momentum, at a rate that is never the same twice."""
    shape, number = (ctypes.c_int64 * 4)(*model.input), ctypes.c_int()
    settings = (model.classes, precision.encode(), save_to.encode())
    library.call("prepare_training", model.name.encode(), shape, *settings, ctypes.byref(number))
    rates = (RATE / (1 + step / 1000) for step in itertools.count())

    def step() -> float:
        loss = ctypes.c_float()
        library.call("train", number, ctypes.c_float(next(rates)), ctypes.byref(loss))
        return loss.value

    return step


def torch_step(form: str, model: Model, load_from: str = "") -> Step:
    import torch
    import torch_models

    network = getattr(torch_models, model.name)()
    x, labels = torch.randn(model.input), torch.randint(model.classes, model.input[:1])
    if load_from:
        tensors = importlib.import_module("safetensors.torch").load_file(load_from)
        x, labels = tensors.pop("x"), tensors.pop("labels")
        network.load_state_dict(tensors)
    layout = getattr(torch, TORCH_FORMS[form])
    network, x = network.to(memory_format=layout), x.to(memory_format=layout)
    optimizer = torch.optim.SGD(network.parameters(), lr=RATE, momentum=0.9)

    def step() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(x), labels)
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def time_steps(library: Library, model: Model, precisions: list[str], turns: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/tensors.safetensors"
        steps = {SMELT + precision: smelt_step(library, model, precision, path) for precision in precisions}
        steps |= {form: torch_step(form, model, path) for form in TORCH_FORMS}
    # The second loss depends on every gradient. The two sides' dropout masks differ.
    losses = {side: [step(), step()][1] for side, step in steps.items()}
    for side, loss in losses.items():
        tolerance = 0.1 if model.has_dropout else 2e-2 if side == SMELT + "bf16" else 1e-3
        if not math.isclose(loss, losses[next(iter(TORCH_FORMS))], rel_tol=tolerance):
            raise SystemExit(f"The second losses of {model.name} differ: {losses}")
    return take_turns({side: partial(take_turn, step) for side, step in steps.items()}, turns)


def peak_memory(side: str, library: Path, model: Model, steps: int) -> tuple[float, float]:
    """The most that is resident: in all, and above what was before the model was made."""
    if side.startswith(SMELT):
        make_step = partial(smelt_step, Library(library), precision=side.removeprefix(SMELT))
    else:
        import torch

        # Its first optimiser imports much more of it.
        torch.optim.SGD([torch.zeros(1)])
        make_step = partial(torch_step, side)
    before = mebibytes("VmRSS")
    step = make_step(model)
    for _ in range(steps):
        step()
    return mebibytes("VmHWM"), mebibytes("VmHWM") - before


def long_run(path: Path, precision: str, steps: int) -> str:
    library = Library(path)
    step = smelt_step(library, MODELS["cnn"], precision)

    def status_after(count: int) -> str:
        for _ in range(count):
            step()
        plans, kernels = ctypes.c_int64(), ctypes.c_int64()
        library.call("count_compilations", ctypes.byref(plans), ctypes.byref(kernels))
        return f"{mebibytes('VmRSS'):.1f} MiB resident; plans built: {plans.value}; kernels: {kernels.value}"

    return f"Smelt's cnn after 1 step: {status_after(1)}\nAfter {steps}: {status_after(steps - 1)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench-training", description=__doc__)
    parser.add_argument("library", type=Path, help="libsmelt_bench.so")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    default = [os.environ.get("SMELT_PRECISION") or "exact"]
    parser.add_argument(
        "--precisions", nargs="+", default=default, help="Smelt's, such as exact bf16; PyTorch runs f32"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--memory-steps", type=int, default=5, help="steps over which the peak is taken; 0 skips it")
    parser.add_argument("--long-run", type=int, default=1000, help="steps of the cnn to watch for growth; 0 skips it")
    arguments = parser.parse_args()
    os.environ["SMELT_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(arguments.threads)
    os.environ["SMELT_DEVICE"] = "cpu"
    version = importlib.import_module("torch").__version__

    print(f"SGD with momentum, {arguments.threads} threads, medians, a warm kernel cache, PyTorch {version}\n")
    print("| Model | Input | Side | Step | Time over the first | Peak memory | Above the start |\n" + "|---" * 7 + "|")
    for model in (MODELS[name] for name in arguments.models):
        seconds = time_steps(Library(arguments.library), model, arguments.precisions, arguments.turns)
        first = next(iter(seconds.values()))
        for side, own in seconds.items():
            memory = "|"
            if arguments.memory_steps > 0:
                peak, growth = in_new_process(peak_memory, side, arguments.library, model, arguments.memory_steps)
                memory = f"{peak:.0f} MiB | {growth:.0f} MiB"
            time = f"{1e3 * own:.1f} ms | {own / first:.2f}x"
            print(f"| {model.name} | {model.input} | {side} | {time} | {memory} |", flush=True)
    if arguments.long_run > 0:
        print(f"\n{in_new_process(long_run, arguments.library, arguments.precisions[-1], arguments.long_run)}")


if __name__ == "__main__":
    main()
