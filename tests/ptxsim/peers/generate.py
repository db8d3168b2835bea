"""Rewrites the .ptx files of this folder. It needs nvcc on the PATH and third_party/python/triton.txt, but no GPU."""

import re
import subprocess
import tempfile
from pathlib import Path

import triton
import triton_kernels
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

FOLDER = Path(__file__).parent


def write(name: str, origin: str, ptx: str) -> None:
    """Keeps the code alone: comments and debug information are bulky, and name the paths of this machine."""
    ptx = re.sub(r"//.*|^\s*\.(loc|file)\s.*", "", ptx.partition(".section")[0], flags=re.MULTILINE)
    ptx = re.sub(r"^\$L__(tmp|func_begin|func_end)\d+:", "", ptx, flags=re.MULTILINE)
    lines = [" ".join(line.split()) for line in ptx.splitlines() if line.strip()]
    (FOLDER / f"{name}.ptx").write_text("\n".join([f"// Made by generate.py with {origin}.", *lines, ""]))


def compile_cuda(name: str, source: str, target: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "kernels.ptx")
        subprocess.run(["nvcc", f"-arch={target}", "-ptx", FOLDER / source, "-o", output], check=True)
        ptx = output.read_text()
    write(name, "nvcc " + re.findall(r"release [\d.]+, V([\d.]+)", ptx)[0], ptx)


def compile_triton(
    name: str, kernel: triton.JITFunction, types: list[str], constants: dict[str, int], warps: int, target: int = 80
) -> None:
    """A type such as `i32:8` promises a multiple of 8, which decides how wide the accesses are."""
    signature = dict.fromkeys(kernel.arg_names, "constexpr")
    attributes = {}
    for index, text in enumerate(types):
        signature[kernel.arg_names[index]], _, multiple = text.partition(":")
        if multiple:
            attributes[(index,)] = [["tt.divisibility", int(multiple)]]
    version = 86 if target == 90 else 80
    compiled = triton.compile(
        ASTSource(kernel, signature, constants, attributes),
        target=GPUTarget("cuda", target, 32),
        options={"num_warps": warps, "num_stages": 3, "ptx_version": version, "enable_fp_fusion": True},
    )
    launch = f"{32 * warps} threads and {compiled.metadata.shared} bytes of shared memory"
    write(name, f"Triton {triton.__version__}, for {launch}", compiled.asm["ptx"])


def main() -> None:
    compile_cuda("nvcc", "cuda_kernels.cu", "sm_80")
    compile_cuda("nvcc_hopper", "hopper_kernels.cu", "sm_90a")
    compile_cuda("nvcc_cluster", "cluster_kernels.cu", "sm_90")
    compile_triton("softmax", triton_kernels.softmax, ["*fp32", "*fp32", "i32"], {"block": 256}, warps=4)
    types = ["*fp16:16", "*fp32:16", "*fp32:16", "*bf16:16", "i32:8"]
    compile_triton("layer_norm", triton_kernels.layer_norm, types, {"block": 512}, warps=2)
    # Rows that are multiples of 16 bytes are copied by cp.async.cg, and the others by cp.async.ca. A warp with only
    # eight columns loads them by ldmatrix.x2.
    for name, element, multiple, tile, tile_depth, warps in [
        ("f16", "fp16", 8, 64, 32, 4),
        ("f16_small", "fp16", 8, 16, 16, 2),
        ("bf16", "bf16", 4, 64, 16, 4),
        ("tf32", "fp32", 4, 64, 16, 4),
    ]:
        types = [f"*{element}:16", f"*{element}:16", "*fp32:16", "i32", f"i32:{multiple}", f"i32:{multiple}"]
        compile_triton(f"matmul_{name}", triton_kernels.matmul, types, {"tile": tile, "tile_depth": tile_depth}, warps)
    types = ["*i8:16", "*i8:16", "*i32:16", "i32", "i32:8", "i32:8"]
    compile_triton("matmul_s8", triton_kernels.matmul, types, {"tile": 32, "tile_depth": 32}, warps=4)
    # The swizzle is as wide as a tile's rows, up to 128 bytes.
    for name, element, k_major, tile, tile_depth in [
        ("f16_k", "fp16", True, 32, 64),
        ("f16_mn", "fp16", False, 128, 16),
        ("bf16_mn", "bf16", False, 32, 32),
        ("tf32_k", "fp32", True, 16, 8),
    ]:
        boxes = [[size, tile_depth] if k_major else [tile_depth, size] for size in (64, tile)]
        types = [*(f"tensordesc<{element}{box}>" for box in boxes), f"tensordesc<fp32{[64, tile]}>", "i32"]
        constants = {"tile": tile, "tile_depth": tile_depth, "k_major": k_major}
        compile_triton(f"tma_matmul_{name}", triton_kernels.tma_matmul, types, constants, warps=4, target=90)


if __name__ == "__main__":
    main()
