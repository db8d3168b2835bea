"""Compiles triton_kernels.py with no GPU, and launches it. Like Smelt, it folds and repacks constants."""

import math
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import reference
import triton
import triton_kernels as kernels
from driver import Driver
from suite import STEM_POOLING, Case, DType, pool, slid
from triton import cdiv, next_power_of_2
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

POINTER_TYPES = {"f32": "*fp32", "f16": "*fp16", "bf16": "*bf16", "i8": "*i8"}
PTX_VERSION = 87  # the simulator and ptxas are older than the one in Triton's package
COMPUTE_CAPABILITY = (75, 76)  # the driver's attributes for its major and minor number


class Pointer(NamedTuple):
    address: int
    dtype: DType


class TritonRun:
    def __init__(self, driver: Driver, case: Case, inputs: list[int], result: int) -> None:
        self.driver = driver
        major, minor = (driver.integer("cuDeviceGetAttribute", attribute, 0) for attribute in COMPUTE_CAPABILITY)
        self.target = GPUTarget("cuda", 10 * major + minor, 32)
        self.case = case
        self.values = reference.values_of(case.constants)
        self.inputs = [Pointer(address, case.output.dtype) for address in inputs]
        self.x = self.inputs[0]
        self.result = Pointer(result, case.output.dtype)
        self.shape = case.inputs[0].shape
        self.channels_last = case.inputs[0].channels_last

    def run(self) -> None:
        getattr(self, self.case.operator)()

    def launch(self, kernel: Any, grid: list[int], *arguments: object, warps: int = 4, stages: int = 3) -> None:
        named = dict(zip(kernel.arg_names, arguments, strict=True))
        pointers = {name: value for name, value in named.items() if isinstance(value, Pointer)}
        constants = {name: value for name, value in named.items() if name not in pointers}
        signature = {name: POINTER_TYPES[pointers[name].dtype] if name in pointers else "constexpr" for name in named}
        alignments = {(position,): [["tt.divisibility", 16]] for position in range(len(pointers))}
        compiled = triton.compile(
            ASTSource(kernel, signature, constants, alignments),
            target=self.target,
            options={"num_warps": warps, "num_stages": stages, "enable_fp_fusion": True, "ptx_version": PTX_VERSION},
        )
        ptx = compiled.asm["ptx"]
        # Triton appends pointers to scratch memory, which these kernels do not use.
        addresses = [pointer.address for pointer in pointers.values()]
        addresses += [0] * (len(re.findall(r"^\s*\.param ", ptx, re.MULTILINE)) - len(addresses))
        self.driver.launch(self.driver.load(ptx, compiled.name), grid, 32 * warps, addresses, compiled.metadata.shared)

    def upload(self, values: reference.Array, dtype: DType) -> Pointer:
        return Pointer(self.driver.upload(values.astype(reference.STORED_AS[dtype]).tobytes()), dtype)

    def scratch(self, count: int) -> Pointer:
        return Pointer(self.driver.allocate(4 * count), "f32")

    def affine(self) -> list[Pointer]:
        return [self.upload(self.values[name], self.x.dtype) for name in ("scale", "bias")]

    def folded_norm(self) -> list[Pointer]:
        scale = self.values["scale"] / np.sqrt(self.values["variance"] + reference.EPSILON)
        return [self.upload(scale, "f32"), self.upload(self.values["bias"] - self.values["mean"] * scale, "f32")]

    def geometry(self) -> list[int]:
        options = [self.case.options[name] for name in ("kernel", "stride", "padding")]
        return [self.shape[2], self.case.output.shape[2], *options, self.channels_last]

    def batch_norm(self, relu: bool = False) -> None:
        count, channels = math.prod(self.shape), self.shape[1]
        operands = [self.x, *self.folded_norm(), self.result]
        if self.channels_last or len(self.shape) == 2:
            self.launch(
                kernels.column_affine, [channels // 64, count // channels // 64], *operands, channels, relu, 64, 64
            )
            return
        inner, tile = math.prod(self.shape[2:]), 1024 if self.x.dtype == "f32" else 2048
        self.launch(kernels.channel_affine, [cdiv(count, tile)], *operands, count, channels, inner, relu, tile)

    def batch_norm_relu(self) -> None:
        self.batch_norm(relu=True)

    def transpose(self) -> None:
        rows, columns = self.shape
        self.launch(kernels.transpose, [columns // 64, rows // 64], self.x, self.result, rows, columns, 64, warps=8)

    def layer_norm_gelu(self) -> None:
        rows, length = self.shape
        operands = [self.x, *self.affine(), self.result]
        self.launch(kernels.layer_norm_gelu, [rows // 8], *operands, length, 8, next_power_of_2(length), warps=8)

    def group_norm_silu(self) -> None:
        batch, channels, height, width = self.shape
        groups = self.case.options["groups"]
        operands = [self.x, *self.affine(), self.result]
        sizes = [groups, channels // groups, height * width]
        self.launch(kernels.group_norm_silu, [batch * groups], *operands, *sizes, warps=16)

    def softmax(self) -> None:
        rows, length = self.shape
        tile = next_power_of_2(length)
        tile_rows, warps = cdiv(2048, tile), 16 if tile > 4096 else 4
        self.launch(kernels.softmax, [rows // tile_rows], self.x, self.result, length, tile_rows, tile, warps=warps)

    def sum(self) -> None:
        tile = 8192
        parts = self.shape[0] // tile
        partial = self.scratch(parts)
        self.launch(kernels.sum_rows, [parts], self.x, partial, tile, 1.0, 1, tile, warps=8)
        self.launch(kernels.sum_rows, [1], partial, self.result, parts, 1.0, 1, parts, warps=8 if parts > 1024 else 2)

    def global_pool(self) -> None:
        batch, channels, height, width = self.shape
        pixels = height * width
        if self.channels_last:
            sizes = [pixels, channels, 1 / pixels, 8, 128]
            self.launch(kernels.sum_columns, [channels // 128, batch], self.x, self.result, *sizes)
        else:
            sizes = [pixels, 1 / pixels, 32, next_power_of_2(pixels)]
            self.launch(kernels.sum_rows, [batch * channels // 32], self.x, self.result, *sizes)

    def window(self, constants: list[Pointer]) -> None:
        batch, channels, side, _ = self.case.output.shape
        height, width, depth = (8, 8, 32) if self.channels_last else (8, next_power_of_2(side), 1)
        grid = [cdiv(side, height) * cdiv(side, width), channels // depth, batch]
        sizes = [channels, *self.geometry(), height, width, depth]
        self.launch(kernels.window, grid, self.x, *constants, self.result, self.case.operator, *sizes)

    def max_pool(self) -> None:
        self.window([self.x] * 3)

    avg_pool = max_pool

    def matmul(self) -> None:
        (rows, depth), columns = self.shape, self.case.output.shape[1]
        precision = "tf32" if self.case.options.get("tf32") else "ieee"
        tile = [128, 256, 64] if self.x.dtype != "f32" else [128, 128, 32 if precision == "tf32" else 16]
        warps, splits = 8, 1
        if rows * columns <= 128 * 128:
            tile, warps, splits = [128, 128, 64], 4, 128
        target = self.scratch(splits * rows * columns) if splits > 1 else self.result
        grid = [rows // tile[0], columns // tile[1], splits]
        sizes = [rows, columns, depth, splits, precision, *tile]
        self.launch(kernels.matmul, grid, *self.inputs, target, *sizes, warps=warps)
        if splits > 1:
            count = rows * columns
            self.launch(kernels.sum_columns, [count // 128], target, self.result, splits, count, 1.0, 4, 128)

    def attention(self) -> None:
        batch, heads, length, features = self.shape
        scale = math.log2(math.e) / math.sqrt(features)
        sizes = [length, features, scale, self.case.options["causal"], 128, 64]
        grid, warps = [length // 128, batch * heads], 8 if features > 64 else 4
        self.launch(kernels.attention, grid, *self.inputs, self.result, *sizes, warps=warps)

    def conv_block(self) -> None:
        batch, filters, side, _ = self.case.output.shape
        taps = self.values["weight"].transpose(2, 3, 1, 0).reshape(-1, filters)
        if self.case.kind == "window":
            self.window([self.upload(taps, self.x.dtype), *self.folded_norm()])
            return
        positions = batch * side * side
        tile_rows = 128 if positions >= 1024 else 64
        tile_columns = min(filters, tile_rows)
        tile_depth = 16 if self.x.dtype == "f32" else 64 if self.shape[1] % 64 == 0 and self.channels_last else 32
        weight = self.upload(np.pad(taps, [(0, -len(taps) % tile_depth), (0, 0)]), self.x.dtype)
        grid = [cdiv(positions, tile_rows), filters // tile_columns]
        sizes = [batch, self.shape[1], filters, *self.geometry(), tile_rows, tile_columns, tile_depth]
        self.launch(kernels.convolution, grid, self.x, weight, *self.folded_norm(), self.result, *sizes)

    def quantized_layer(self) -> None:
        """A linear layer is a convolution of single pixels. The zero point's share is folded into the bias."""
        batch, filters, side = (*self.case.output.shape, 1)[:3]
        options, scale = self.case.options, self.values["scale"]
        taps = np.moveaxis(self.values["weight"], 1, -1).reshape(filters, -1)
        shift = self.values["bias"] * options["steps"] - options["zero_point"] * taps.sum(1) * scale
        constants = [self.upload(taps, "i8"), self.upload(scale, "f32"), self.upload(shift, "f32")]
        tile = [128, min(filters, 256), 128]
        sizes = [batch, self.shape[1], filters, side, options["kernel"], options["zero_point"], *tile]
        grid, warps = [cdiv(batch * side * side, tile[0]), filters // tile[1]], 8 if tile[1] > 128 else 4
        self.launch(kernels.quantized_layer, grid, self.x, *constants, self.result, *sizes, warps=warps)

    def stem(self) -> None:
        between = slid(self.case.inputs[0], self.case.output.shape[1], self.case.options)
        address = self.driver.allocate(between.size)
        TritonRun(self.driver, replace(self.case, output=between), [self.x.address], address).conv_block()
        TritonRun(self.driver, pool("", "max_pool", between, **STEM_POOLING), [address], self.result.address).run()
