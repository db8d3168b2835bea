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
            return {**vars(operand), "strides": operand.strides, "address": address}

        description = {
            "operator": case.operator,
            "options": case.options,
            "channels_last": case.output.channels_last,
            "result_count": case.output.count,
            "inputs": list(map(describe, case.inputs, inputs)),
            "constants": [describe(each, self.driver.upload(each.contents())) for each in case.constants],
        }
        return list(self.call("prepare", json.dumps(description).encode())["schedules"])

    def run(self, inputs: list[int], result: int) -> None:
        self.call("run", *map(ctypes.c_void_p, (inputs[0], inputs[-1], result)), self.driver.stream)
