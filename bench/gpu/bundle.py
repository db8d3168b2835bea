"""Packs what check.py runs into a folder that git ignores. Run it with `tools/dev gpu-check --pack`."""

import hashlib
import json
import lzma
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joined_tests
import llvm_library

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = ROOT / "build-gpu-check"
MANIFEST = BUNDLE / "manifest.json"
MEBIBYTE = 2**20
SIZE_LIMIT = 30 * MEBIBYTE
LLVM = "libLLVM.so.19.1"
# What changes with each edit to the compiler is compressed apart from the rest.
COMPILER = ["smelt_shared", "smelt_gpu_suite"]
LIBRARIES = ["smelt_ptxsim", "smelt_stand_in", "linked_exported", "linked_hidden", "opened_exported", "opened_hidden"]
PROGRAMS = ["fashion_mnist", "classify"]
# The parts of the C library belong together, and to the machine.
C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so")
# These test the simulator, the source tree, the build or the CPU alone, or need an MPI to start them.
LEFT_OUT = re.compile(
    r"ptxsim_|graph_(graph|index|window)_test|interop_mpi_test"
    r"|(backend_backend|backend_quota|fuzz_seeds|io_saving|ir_verifier|schedule_cpu_gemm)_test"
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


def test_names(build: Path) -> list[str]:
    tests = json.loads(output_of("ctest", "--test-dir", build, "--show-only=json-v1"))["tests"]
    return [test["name"] for test in tests if test["name"].endswith("_test") and not LEFT_OUT.match(test["name"])]


def dependencies(files: list[Path]) -> dict[str, Path]:
    needed = re.findall(r"(\S+) => (/\S+)", output_of("ldd", *files))
    return {name: Path(path).resolve() for name, path in sorted(needed) if not C_LIBRARY.match(name)}


def compress(build: Path, name: str, members: dict[str, Path], preset: int) -> Path:
    """Gives an archive of stripped copies, which is made again only if one of the files has changed."""
    identity = repr([(member, path.stat().st_size, path.stat().st_mtime) for member, path in members.items()])
    archive = BUNDLE / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.tar.xz"
    if archive.exists():
        return archive
    # One stream with a long memory stores once what many programs have.
    filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": preset, "dict_size": 32 * MEBIBYTE}]
    draft = archive.with_suffix(".part")
    with (
        tempfile.TemporaryDirectory() as folder,
        lzma.open(draft, "wb", filters=filters) as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        first_members: dict[Path, str] = {}
        for member, path in members.items():
            if first_members.setdefault(path, member) != member:
                link = tar.gettarinfo(path, member)
                link.type, link.linkname, link.size = tarfile.LNKTYPE, first_members[path], 0
                tar.addfile(link)
                continue
            output_of("strip", "-o", Path(folder, "stripped"), path)
            if bytes(build) in Path(folder, "stripped").read_bytes():
                raise SystemExit(f"{member} names {build}, which another machine will not have")
            tar.add(Path(folder, "stripped"), member)
    return draft.rename(archive)


def pack(build: Path, with_tests: bool) -> None:
    tests = test_names(build) if with_tests else []
    libraries, programs = (LIBRARIES, PROGRAMS) if with_tests else (["smelt_stand_in"], ["classify"])
    if subprocess.run(["cmake", "--build", build, "--target", *COMPILER, *libraries, *programs, *tests]).returncode:
        raise SystemExit("nothing was packed, since the build failed")
    llvm = build / LLVM
    llvm_library.link(ROOT / "include/smelt/codegen/llvm_api.hpp", llvm)

    def built(*names: str) -> dict[str, Path]:
        return {name: build / name for name in names}

    compiler = built(*(f"lib/lib{name}.so" for name in COMPILER))
    others = built(*(f"lib/lib{name}.so" for name in libraries), *(f"bin/{name}" for name in programs))
    others |= {f"tests/{name}": path for name, path in joined_tests.join(build, tests, build / "joined").items()}
    system = {}
    for name, path in dependencies([llvm, *compiler.values(), *others.values()]).items():
        if not path.is_relative_to(build):
            system[f"spare/{name}"] = path
        elif f"lib/{name}" not in compiler:
            others[f"lib/{name}"] = path

    BUNDLE.mkdir(exist_ok=True)
    groups = [("llvm", {f"lib/{LLVM}": llvm}, 6), ("tests", others, 6), ("system", system, 6), ("smelt", compiler, 3)]
    with ThreadPoolExecutor() as pool:
        archives = set(pool.map(lambda group: compress(build, *group), groups))
    for stale in set(BUNDLE.iterdir()) - archives:
        stale.unlink()

    tracked = [ROOT / name for name in output_of("git", "ls-files", "-z", "-co", "--exclude-standard").split("\0")]
    tree, bundle = (
        sum(file.stat().st_size for file in files if file.is_file()) for files in (tracked, BUNDLE.iterdir())
    )
    sizes = f"{BUNDLE.name}/ has {bundle / MEBIBYTE:.1f} MiB and the tree {tree / MEBIBYTE:.1f} MiB"
    if tree + bundle >= SIZE_LIMIT:
        raise SystemExit(f"{sizes}, but together they must stay under {SIZE_LIMIT // MEBIBYTE} MiB")
    commit = output_of("git", "describe", "--always", "--dirty").strip()
    MANIFEST.write_text(json.dumps({"commit": commit, "sources": source_digest(), "glibc": platform.libc_ver()[1]}))
    print(f"Packed {len(tests)} test programs and the suite: {sizes}.")


def unpack(folder: Path) -> dict[str, Any]:
    """Leaves tests/, bin/ and lib/ in a folder, and gives the manifest."""

    def extract(archive: Path) -> None:
        with tarfile.open(archive, "r|xz") as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(folder)

    for name in ("lib", "tests"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(extract, BUNDLE.glob("*.tar.xz")))
    # PyTorch and the driver see lib/ too, so it must not hide a library that the machine has.
    for spare in list(folder.glob("spare/*")):
        probe = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", spare.name]
        if subprocess.run(probe, capture_output=True).returncode != 0:
            spare.rename(folder / "lib" / spare.name)
    manifest: dict[str, Any] = json.loads(MANIFEST.read_text())
    return manifest | {"matches_the_tree": manifest["sources"] == source_digest()}


if __name__ == "__main__":
    pack(Path(sys.argv[1]).resolve(), with_tests="--no-tests" not in sys.argv)
