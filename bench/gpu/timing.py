"""One of check.py's workers. It times cases, and appends what it learns to a file as lines of JSON."""

import argparse
import json
import math
import os
import statistics
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import suite
import transfers
from driver import L2_CACHE_SIZE, Driver
from library import Smelt

# Each level adds to the one before it.
PEERS = ["none", "reference", "eager", "compiled"]
REPLAYS = 21
COPY_THREADS = 256
COPY_PTX = """
.version 6.0
.target sm_70
.address_size 64
.visible .entry copy(.param .u64 destination, .param .u64 source, .param .u64 size) {
  .reg .pred %done;
  .reg .b32 %block, %threads, %thread, %word<4>;
  .reg .b64 %to, %from, %size, %offset;
  ld.param.u64 %to, [destination];
  ld.param.u64 %from, [source];
  ld.param.u64 %size, [size];
  mov.u32 %block, %ctaid.x;
  mov.u32 %threads, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  mul.wide.u32 %offset, %thread, 16;
  setp.ge.u64 %done, %offset, %size;
  @%done ret;
  add.u64 %from, %from, %offset;
  add.u64 %to, %to, %offset;
  ld.global.v4.b32 {%word0, %word1, %word2, %word3}, [%from];
  st.global.v4.b32 [%to], {%word0, %word1, %word2, %word3};
  ret;
}
"""


class Worker:
    def __init__(self, libraries: Path, output: Path, rehearse: bool, peers: str, details: bool) -> None:
        self.output = output
        self.details = details
        self.contenders = PEERS[2 : PEERS.index(peers) + 1]
        self.rehearse = rehearse
        self.driver = Driver(os.environ["SMELT_CUDA_DRIVER"])
        self.smelt = Smelt(libraries, self.driver)
        self.copy_kernel = self.driver.load(COPY_PTX, "copy")
        self.torch_device: str | None = None
        if peers == "none":
            self.emit({"pytorch": "left out"})
            return
        try:
            import torch_peer

            self.torch_device = torch_peer.start(None if rehearse else self.driver.stream.value)
            self.emit({"pytorch": torch_peer.versions()})
        except ImportError as error:
            self.emit({"pytorch": f"left out: {error}"})

    def emit(self, facts: dict[str, Any]) -> None:
        with self.output.open("a") as file:
            print(json.dumps(facts), file=file)

    @contextmanager
    def measuring(self, case: suite.Case, contender: str) -> Iterator[dict[str, Any]]:
        """Emits what is put in the dictionary, with any failure, so that one contender's does not cost the others."""
        facts: dict[str, Any] = {}
        try:
            with self.driver.scope():
                yield facts
        except Exception:
            facts["failure"] = traceback.format_exc()[-2000:]
        self.emit({"case": case.name, contender: facts})
        # After a kernel's fault this throws, and check.py starts a new process for the remaining cases.
        self.driver.synchronize()

    def sets_for(self, case: suite.Case) -> int:
        """How many copies of the inputs and the result take turns, so that none is still in L2 when its turn comes."""
        if self.rehearse or case.kind == "network":
            return 2
        cache = self.driver.integer("cuDeviceGetAttribute", L2_CACHE_SIZE, 0)
        return max(2, math.ceil(4 * cache / sum(operand.size for operand in (*case.inputs, case.output))))

    def rotation(self, address: int, size: int, sets: int) -> list[int]:
        copies = [self.driver.allocate(size) for _ in range(sets - 1)]
        for copy in copies:
            self.driver.copy(copy, address, size)
        return [address, *copies]

    def time(self, replay: Callable[[], object], sets: int) -> dict[str, float]:
        samples = sorted(self.driver.time_each(replay, 1 if self.rehearse else REPLAYS))
        microseconds = [
            round(1e6 * seconds / sets, 3) for seconds in (statistics.median(samples), samples[0], samples[-1])
        ]
        return dict(zip(("microseconds", "fastest", "slowest"), microseconds, strict=True))

    def time_in_graph(self, run: Callable[[int], object], sets: int) -> dict[str, float]:
        with self.driver.captured(lambda: [run(turn) for turn in range(sets)]) as replay:
            return self.time(replay, sets)

    def time_smelt(self, case: suite.Case, sets: int, facts: dict[str, Any]) -> bytes:
        rotations = [self.rotation(self.driver.upload(each.contents()), each.size, sets) for each in case.inputs]
        inputs = [list(addresses) for addresses in zip(*rotations, strict=True)]
        results = [self.driver.allocate_poisoned(case.output.size) for _ in range(sets)]
        facts["schedules"] = self.smelt.prepare(case, inputs[0])
        self.smelt.run(inputs[0], results[0])
        facts.update(self.time_in_graph(lambda turn: self.smelt.run(inputs[turn], results[turn]), sets))
        # Only the graph has written this one.
        ours = self.driver.download(results[-1], case.output.size) if self.torch_device else b""
        if not self.rehearse and (case.group == "resnet50" or case.name.startswith("batch_norm_1x")):
            facts["host_microseconds"] = round(self.smelt.host_microseconds(inputs[0], results[0]), 2)
            facts.update(self.smelt.wall_times(inputs[0], results[0]))
        if self.details:
            facts["candidates"] = self.smelt.candidates
        if self.details and self.torch_device == "cuda":
            from torch_peer import launch_microseconds

            facts["launch_microseconds"] = launch_microseconds(lambda: self.smelt.run(inputs[0], results[0]))
        return ours

    def time_copy(self, case: suite.Case, sets: int) -> dict[str, Any]:
        """The faster of two copies that move as many bytes as the case must."""
        size = case.least_bytes // 32 * 16
        sources = self.rotation(self.driver.upload(suite.Operand("x", (size // 4,), "f32").contents()), size, sets)
        targets = [self.driver.allocate(size) for _ in range(sets)]
        grid = [math.ceil(size / 16 / COPY_THREADS)]

        def by_kernel(turn: int) -> None:
            self.driver.launch(self.copy_kernel, grid, COPY_THREADS, [targets[turn], sources[turn], size])

        by_kernel(0)
        ways = {
            "the driver": self.time_in_graph(lambda turn: self.driver.copy(targets[turn], sources[turn], size), sets),
            "a kernel": self.time_in_graph(by_kernel, sets),
        }
        faster = min(ways, key=lambda way: ways[way]["microseconds"])
        return {**ways[faster], "by": faster}

    def time_torch(self, case: suite.Case, sets: int, ours: bytes | None, device: str) -> None:
        from torch_peer import TorchCase, error_of

        expected = None
        with self.measuring(case, "check") as facts:
            peer = TorchCase(case, device)
            expected = peer.reference()
            if ours is not None:
                facts.update(judge(case, error_of(peer.decode(case.output, ours), expected)))
        if expected is None:
            return
        for contender in self.contenders:
            with self.measuring(case, contender) as facts:
                function = peer.function(compiled=contender == "compiled")
                facts.update(judge(case, error_of(function(*peer.inputs), expected)))
                facts.update(self.time(peer.replayer(function, sets), sets))

    def measure(self, case: suite.Case) -> None:
        self.emit({"case": case.name, "status": "started"})
        start, sets, ours = time.monotonic(), self.sets_for(case), None
        with self.measuring(case, "smelt") as facts:
            ours = self.time_smelt(case, sets, facts)
        if case.is_memory_bound:
            with self.measuring(case, "copy") as facts:
                facts.update(self.time_copy(case, sets))
        if self.torch_device:
            self.time_torch(case, sets, ours, self.torch_device)
        self.emit({"case": case.name, "status": "done", "seconds": round(time.monotonic() - start, 1)})

    def measure_transfers(self) -> None:
        self.emit({"transfer_gb_per_s": transfers.measure(self.smelt, with_torch=self.torch_device == "cuda")})

    def warm(self, case: suite.Case) -> None:
        """Fills the caches of Smelt and the driver."""
        with self.measuring(case, "smelt"):
            self.smelt.prepare(case, [self.driver.upload(operand.contents()) for operand in case.inputs])

    def warm_peer(self, case: suite.Case) -> None:
        """Fills the caches of torch.compile."""
        if self.torch_device:
            from torch_peer import TorchCase

            with self.measuring(case, "compiled"):
                peer = TorchCase(case, self.torch_device)
                peer.function(compiled=True)(*peer.inputs)

    def run_once(self, case: suite.Case) -> None:
        """For a profiler or a sanitizer to watch."""
        with self.driver.scope():
            inputs = [self.driver.upload(operand.contents()) for operand in case.inputs]
            self.smelt.prepare(case, inputs)
            self.driver.call("cuProfilerStart")
            self.smelt.run(inputs, self.driver.allocate(case.output.size))
            self.driver.synchronize()
            self.driver.call("cuProfilerStop")


def judge(case: suite.Case, error: float) -> dict[str, Any]:
    # JSON has no NaN.
    return {"error": error if math.isfinite(error) else str(error), "right": error <= case.tolerance}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--step", choices=["warm", "warm_peer", "measure", "run_once"], default="measure")
    parser.add_argument("--peers", choices=PEERS, default=PEERS[-1])
    parser.add_argument("--details", action="store_true")
    arguments = parser.parse_args()
    cases = {case.name: case for case in suite.timed_cases(large=not arguments.rehearse)}
    worker = Worker(arguments.libraries, arguments.output, arguments.rehearse, arguments.peers, arguments.details)
    for name in arguments.names:
        getattr(worker, arguments.step)(cases[name])
    if arguments.step == "measure" and not arguments.rehearse:
        worker.measure_transfers()


if __name__ == "__main__":
    main()
