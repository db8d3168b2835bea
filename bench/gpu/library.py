"""The functions of library.cpp."""

import ctypes
import json
from pathlib import Path
from typing import Any

from driver import Driver
from suite import Case, Operand


class SmeltError(Exception):
    pass


class Smelt:
    def __init__(self, folder: Path, driver: Driver) -> None:
        self.library = ctypes.CDLL(str(folder.resolve() / "libsmelt_gpu_suite.so"))
        self.driver = driver
        # For each kernel of the prepared case, the schedules that it could have had: each with its "schedule", the
        # "outcome" of its trial, its "seconds", which are 0 unless it was timed, and whether it "is_winner".
        self.candidates: list[list[dict[str, Any]]] = []

    def call(self, name: str, *arguments: object) -> dict[str, Any]:
        function = getattr(self.library, name)
        function.restype = ctypes.c_char_p
        answer: dict[str, Any] = json.loads(function(*arguments))
        if "error" in answer:
            raise SmeltError(answer["error"])
        return answer

    def prepare(self, case: Case, inputs: list[int]) -> list[str]:
        """Compiles a case for inputs like those at these addresses, and gives the schedules of its kernels."""

        def describe(operand: Operand, address: int) -> dict[str, object]:
            facts = {name: getattr(operand, name) for name in ("name", "shape", "strides", "dtype")}
            return {**facts, "address": address}

        description = {
            "operator": case.operator,
            "options": case.options,
            "channels_last": case.output.channels_last,
            "result_count": case.output.count,
            "inputs": list(map(describe, case.inputs, inputs)),
            "constants": [describe(each, self.driver.upload(each.contents())) for each in case.constants],
        }
        self.candidates = []
        answer = self.call("prepare", json.dumps(description).encode())
        self.candidates = answer["candidates"]
        return list(answer["schedules"])

    def call_on(self, name: str, inputs: list[int], result: int) -> dict[str, Any]:
        addresses = (ctypes.c_void_p * len(inputs))(*inputs)
        return self.call(name, addresses, ctypes.c_size_t(len(inputs)), ctypes.c_void_p(result), self.driver.stream)

    def run(self, inputs: list[int], result: int) -> None:
        self.call_on("run", inputs, result)

    def host_microseconds(self, inputs: list[int], result: int) -> float:
        """The host's time for one warm run of the plan, while the stream's queue has room."""
        return float(self.call_on("time_host", inputs, result)["microseconds"])

    def wall_times(self, inputs: list[int], result: int) -> dict[str, float]:
        """With no capture by the caller: for each of many runs in a row, and for one run that is waited for."""
        return {name: round(value, 2) for name, value in self.call_on("time_plain", inputs, result).items()}
