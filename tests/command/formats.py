"""Writes small ONNX models, and reads and writes .npy, with the standard library alone."""

import ast
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

FLOAT, INT64, BFLOAT16 = 1, 7, 16
STRUCT_CODES = {"f4": "f", "f8": "d", "i8": "q"}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(8 * number) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(8 * number + 2) + varint(len(data)) + data


def repeated(number: int, values: Sequence[int | str | bytes]) -> bytes:
    return b"".join(field(number, value) for value in values)


def value(name: str, shape: Sequence[int | str], dtype: int = FLOAT) -> bytes:
    extents = [field(1 if isinstance(extent, int) else 2, extent) for extent in shape]
    return field(1, name) + field(2, field(1, field(1, dtype) + field(2, repeated(1, extents))))


def weight(name: str, shape: Sequence[int], elements: Sequence[float]) -> bytes:
    return (
        repeated(1, shape) + field(2, FLOAT) + field(8, name) + field(9, struct.pack(f"<{len(elements)}f", *elements))
    )


def node(operator: str, inputs: Sequence[str], output: str, name: str = "") -> bytes:
    return repeated(1, inputs) + field(2, output) + field(3, name) + field(4, operator)


def model(nodes: list[bytes], inputs: list[bytes], outputs: list[bytes], weights: Sequence[bytes] = ()) -> bytes:
    graph = repeated(1, nodes) + field(2, "test") + repeated(5, weights) + repeated(11, inputs) + repeated(12, outputs)
    return field(1, 8) + field(7, graph) + field(8, field(2, 17))


@dataclass
class Npy:
    shape: tuple[int, ...]
    elements: list[float]
    descr: str = "<f4"
    fortran_order: bool = False

    def to_bytes(self) -> bytes:
        header = repr({"descr": self.descr, "fortran_order": self.fortran_order, "shape": self.shape}).encode() + b"\n"
        elements = struct.pack(f"{self.descr[0]}{len(self.elements)}{STRUCT_CODES[self.descr[1:]]}", *self.elements)
        return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + elements

    @staticmethod
    def read(path: Path) -> "Npy":
        data = path.read_bytes()
        end = 10 + struct.unpack_from("<H", data, 8)[0]
        header = ast.literal_eval(data[10:end].decode())
        elements = [element for (element,) in struct.iter_unpack(STRUCT_CODES[header["descr"][1:]], data[end:])]
        return Npy(elements=elements, **header)
