"""Times Smelt beside ONNX Runtime and a copy, taking turns in one process. Run it with `tools/dev bench`."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import onnx_models
import onnxruntime
from harness import Library, Runner, take_turns
from safetensors.numpy import load_file, save_file

WORKLOADS = [
    ("batch norm", onnx_models.batch_norm, [4, 64, 112, 112]),
    ("conv 3x3 + batch norm + ReLU", onnx_models.conv_block, [8, 64, 56, 56]),
    ("ResNet-18", onnx_models.resnet18, [1, 3, 224, 224]),
]


class Smelt(Library):
    def prepare(self, name: str, workload: onnx_models.Workload) -> onnx_models.Array:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/tensors.safetensors"
            save_file({"x": workload.input, **workload.weights}, path)
            self.call("prepare", name.encode(), path.encode())
            return np.array(load_file(path)["y"], dtype=np.float32)


def bind_onnx_runtime(workload: onnx_models.Workload, output: onnx_models.Array, threads: int) -> Runner:
    """Like Smelt's plan, it reads and writes memory that exists already."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(workload.model, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", workload.input)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, np.float32, output.shape, output.ctypes.data)
    return lambda: session.run_with_iobinding(binding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libsmelt_bench.so")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=20)
    arguments = parser.parse_args()
    os.environ["SMELT_THREADS"] = str(arguments.threads)
    smelt = Smelt(arguments.library)

    print(f"f32, NCHW in and out, {arguments.threads} threads, medians, ONNX Runtime {onnxruntime.__version__}\n")
    print("| Work | Input | Smelt | Peer | Peer's time | Smelt's speed over the peer's |\n|---|---|---|---|---|---|")
    for title, define, shape in WORKLOADS:
        workload = onnx_models.make_workload(define, shape)
        ours = smelt.prepare(define.__name__, workload)
        theirs = np.zeros_like(ours)
        runners: dict[str, Runner] = {
            "Smelt": lambda: smelt.call("run"),
            "ONNX Runtime": bind_onnx_runtime(workload, theirs, arguments.threads),
        }
        if define is onnx_models.batch_norm:
            runners["memcpy"] = lambda: smelt.call("copy", arguments.threads)
        seconds = take_turns(runners, arguments.turns)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())
        own = seconds.pop("Smelt")
        for peer, other in seconds.items():
            print(f"| {title} | {shape} | {1e3 * own:.2f} ms | {peer} | {1e3 * other:.2f} ms | {other / own:.2f}x |")

    times = 10000
    small = take_turns({"Smelt": lambda: smelt.call("evaluate_small", times)}, arguments.turns)["Smelt"]
    print(f"\nA warm evaluation of relu(a * 2 + b) on 16 elements: {1e6 * small / times:.2f} microseconds")


if __name__ == "__main__":
    main()
