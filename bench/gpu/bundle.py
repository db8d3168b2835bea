"""Packs what check.py runs into a folder that git ignores. Run it with `tools/dev gpu-check --pack`."""

import ctypes
import hashlib
import json
import lzma
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = ROOT / "build-gpu-check"
MANIFEST = BUNDLE / "manifest.json"
MEBIBYTE = 2**20
SIZE_LIMIT = 64 * MEBIBYTE
LLVM = "libLLVM.so.19.1"
LIBRARIES = ["smelt_gpu_suite", "smelt_ptxsim"]
# The parts of the C library belong together, and to the machine.
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so")
# These test the simulator, the source tree, the build or the CPU alone, and never open a driver.
WITHOUT_DRIVER = re.compile(
    r"ptxsim_|graph_(graph|index|window)_test"
    r"|(autodiff_transposition|codegen_ptxas|core_vector|declarations|documentation|fuse_chains|layers|ops_bad_input)_test"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def source_digest() -> str:
    """Of all that is compiled into the bundle."""
    files = [
        file for folder in ("include", "tests", "tools/ptxsim", "bench/gpu") for file in (ROOT / folder).rglob("*.?pp")
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def build_programs(build: Path) -> list[Path]:
    """Builds the libraries and the test programs, and gives the latter."""
    tests = json.loads(output_of("ctest", "--test-dir", build, "--show-only=json-v1"))["tests"]
    names = [
        test["name"] for test in tests if test["name"].endswith("_test") and not WITHOUT_DRIVER.match(test["name"])
    ]
    if subprocess.run(["cmake", "--build", build, "--target", *LIBRARIES, *names]).returncode != 0:
        raise SystemExit("nothing was packed, since the build failed")
    return [build / "tests" / name for name in names]


def find_llvm() -> Path:
    ctypes.CDLL(LLVM)
    return Path(re.findall(r"/\S*/" + re.escape(LLVM), Path("/proc/self/maps").read_text())[0])


def dependencies(files: list[Path]) -> dict[str, Path]:
    needed = re.findall(r"(\S+) => (/\S+)", output_of("ldd", *files))
    return {name: Path(path).resolve() for name, path in sorted(needed) if not C_LIBRARY.match(name)}


def compress(archive: Path, members: dict[str, Path]) -> None:
    # One stream with a long memory stores the library once, however many programs link it.
    filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 32 * MEBIBYTE}]
    with lzma.open(archive, "wb", filters=filters) as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
        for name, path in members.items():
            tar.add(path, name)


def pack(build: Path) -> None:
    programs = build_programs(build)
    own = {f"tests/{program.name}": program for program in programs}
    own |= {f"lib/lib{name}.so": build / "lib" / f"lib{name}.so" for name in LIBRARIES}
    llvm = find_llvm()
    needed = dependencies([llvm, *own.values()])
    system = {f"lib/{LLVM}": llvm} | {
        f"spare/{name}": path for name, path in needed.items() if f"lib/{name}" not in own
    }

    # LLVM takes minutes to compress, and seldom changes.
    identity = repr([(name, path.stat().st_size, path.stat().st_mtime) for name, path in system.items()])
    cached = build / f"system-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.tar.xz"
    if not cached.exists():
        print("Compressing LLVM and its libraries, once", flush=True)
        compress(cached.with_suffix(".part"), system)
        cached.with_suffix(".part").rename(cached)

    shutil.rmtree(BUNDLE, ignore_errors=True)
    BUNDLE.mkdir()
    shutil.copy(cached, BUNDLE / "system.tar.xz")
    with tempfile.TemporaryDirectory() as folder:
        stripped = {name: Path(folder, path.name) for name, path in own.items()}
        for name, path in own.items():
            output_of("strip", "-o", stripped[name], path)
        compress(BUNDLE / "programs.tar.xz", stripped)

    tracked = [ROOT / name for name in output_of("git", "ls-files", "-z", "-co", "--exclude-standard").split("\0")]
    tree, bundle = (
        sum(file.stat().st_size for file in files if file.is_file()) for files in (tracked, BUNDLE.iterdir())
    )
    sizes = f"{BUNDLE.name}/ has {bundle / MEBIBYTE:.1f} MiB and the tree {tree / MEBIBYTE:.1f} MiB"
    if tree + bundle >= SIZE_LIMIT:
        raise SystemExit(f"{sizes}, but together they must stay under {SIZE_LIMIT // MEBIBYTE} MiB")
    commit = output_of("git", "describe", "--always", "--dirty").strip()
    MANIFEST.write_text(json.dumps({"commit": commit, "sources": source_digest(), "glibc": platform.libc_ver()[1]}))
    print(f"Packed {len(programs)} test programs and the suite: {sizes}.")


def unpack(folder: Path) -> dict[str, Any]:
    """Leaves tests/ and lib/ in a folder, and gives the manifest."""

    def extract(name: str) -> None:
        with tarfile.open(BUNDLE / name, "r|xz") as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(folder)

    (folder / "lib").mkdir()
    with ThreadPoolExecutor() as pool:
        list(pool.map(extract, ["system.tar.xz", "programs.tar.xz"]))
    # PyTorch and the driver see lib/ too, so it must not hide a library that the machine has.
    for spare in list((folder / "spare").iterdir()):
        probe = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", spare.name]
        if subprocess.run(probe, capture_output=True).returncode != 0:
            spare.rename(folder / "lib" / spare.name)
    manifest: dict[str, Any] = json.loads(MANIFEST.read_text())
    return manifest | {"matches_the_tree": manifest["sources"] == source_digest()}


if __name__ == "__main__":
    pack(Path(sys.argv[1]).resolve())
