"""The little of the CUDA Driver API that the suite needs, on a real driver or on the simulator."""

import ctypes
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

L2_CACHE_SIZE = 38
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
STREAM_NON_BLOCKING = 1
CAPTURE_MODE_THREAD_LOCAL = 1


class DriverError(Exception):
    pass


class Driver:
    """The first device's primary context, which Smelt and PyTorch use too, and a stream in it."""

    def __init__(self, path: str) -> None:
        try:
            self.library = ctypes.CDLL(path)
        except OSError as error:
            raise DriverError(f"cannot open the CUDA driver: {error}") from error
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.create("cuDevicePrimaryCtxRetain", 0))
        self.stream = self.create("cuStreamCreate", STREAM_NON_BLOCKING)
        self.allocations: list[int] = []

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, name)(*arguments):
            message = ctypes.c_char_p()
            self.library.cuGetErrorString(status, byref(message))
            raise DriverError(f"{name} failed with error {status}: {(message.value or b'').decode()}")

    def create(self, name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def integer(self, name: str, *arguments: object) -> int:
        value = c_int()
        self.call(name, byref(value), *arguments)
        return value.value

    def device_name(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), 0)
        return name.value.decode()

    def synchronize(self) -> None:
        self.call("cuCtxSynchronize")

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Frees what is allocated within it."""
        outer = len(self.allocations)
        try:
            yield
        finally:
            while len(self.allocations) > outer:
                self.library.cuMemFree_v2(c_uint64(self.allocations.pop()))

    def allocate(self, size: int) -> int:
        self.allocations.append(self.create("cuMemAlloc_v2", c_size_t(size)).value or 0)
        return self.allocations[-1]

    def allocate_poisoned(self, size: int) -> int:
        """Memory full of NaNs, so that an element that no kernel writes is a wrong one."""
        address = self.allocate(size)
        self.call("cuMemsetD8_v2", c_uint64(address), 0xFF, c_size_t(size))
        self.synchronize()
        return address

    def upload(self, contents: bytes) -> int:
        address = self.allocate(len(contents))
        self.call("cuMemcpyHtoD_v2", c_uint64(address), contents, c_size_t(len(contents)))
        self.synchronize()
        return address

    def download(self, address: int, size: int) -> bytes:
        contents = ctypes.create_string_buffer(size)
        self.synchronize()
        self.call("cuMemcpyDtoH_v2", contents, c_uint64(address), c_size_t(size))
        return contents.raw

    def copy(self, destination: int, source: int, size: int) -> None:
        self.call("cuMemcpyDtoDAsync_v2", c_uint64(destination), c_uint64(source), c_size_t(size), self.stream)

    def load(self, ptx: str, name: str) -> c_void_p:
        return self.create("cuModuleGetFunction", self.create("cuModuleLoadData", ptx.encode()), name.encode())

    def launch(self, kernel: c_void_p, grid: Sequence[int], threads: int, words: list[int], shared: int = 0) -> None:
        """Queues a kernel whose parameters all have 64 bits."""
        if shared:
            self.call("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        values = [c_uint64(word) for word in words]
        arguments = (c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call("cuLaunchKernel", kernel, *[*grid, 1, 1][:3], threads, 1, 1, shared, self.stream, arguments, None)

    @contextmanager
    def captured(self, work: Callable[[], object]) -> Iterator[Callable[[], None]]:
        """Gives a function that replays what `work` queues on the stream."""
        graph = c_void_p()
        self.call("cuStreamBeginCapture_v2", self.stream, CAPTURE_MODE_THREAD_LOCAL)
        try:
            work()
        finally:
            self.call("cuStreamEndCapture", self.stream, byref(graph))
        executable = self.create("cuGraphInstantiateWithFlags", graph, c_uint64(0))
        yield lambda: self.call("cuGraphLaunch", executable, self.stream)
        self.call("cuGraphExecDestroy", executable)
        self.call("cuGraphDestroy", graph)

    def time_each(self, work: Callable[[], object], times: int) -> list[float]:
        """The seconds of each call of `work`, all queued before any is awaited, so that the stream is never idle."""
        events = [self.create("cuEventCreate", 0) for _ in range(times + 1)]
        for event in events:
            work()
            self.call("cuEventRecord", event, self.stream)
        self.synchronize()
        seconds = []
        for start, end in zip(events, events[1:], strict=False):
            milliseconds = ctypes.c_float()
            self.call("cuEventElapsedTime", byref(milliseconds), start, end)
            seconds.append(milliseconds.value / 1e3)
        for event in events:
            self.call("cuEventDestroy_v2", event)
        return seconds

    def take_launches(self) -> list[dict[str, Any]]:
        """What the simulator has counted since the last call."""
        self.synchronize()
        self.library.ptxsimTakeReport.restype = ctypes.c_char_p
        return list(json.loads(self.library.ptxsimTakeReport())["launches"])
