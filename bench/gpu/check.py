"""Runs the tests on a GPU, then times the suite and ResNet-50 beside PyTorch and a copy, into one JSON report."""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import bundle
import suite
from driver import Driver, DriverError
from report import NOT_REACHED, Report
from timing import PEERS

PASSED_WITH_SKIPS = 77  # a test program's status

# Shares of the whole time: by when the tests and the compiling end, by when the timing ends, and the most for one step.
TESTS_END, TIMING_END, STALL = 0.4, 0.98, 0.25
POLL_SECONDS = 0.2


class Job:
    """A child process, with a process group of its own so that its children end with it."""

    def __init__(self, command: list[str | Path], environment: dict[str, str], log: Path) -> None:
        self.log = log
        self.start = time.monotonic()
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command, cwd=log.parent, env=environment, stdout=file, stderr=file, start_new_session=True
            )

    def is_running(self) -> bool:
        return self.process.poll() is None

    def stop(self) -> None:
        if self.is_running():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def output(self) -> str:
        return self.log.read_text(errors="replace")[-4000:]


class Check:
    def __init__(self, folder: Path, report: Report, options: argparse.Namespace) -> None:
        self.folder = folder
        self.report = report
        self.options = options
        self.seconds: float = 60 * options.minutes
        rehearse = options.rehearse
        self.jobs: list[Job] = []
        self.libraries = folder / "lib"
        driver = (
            str(self.libraries / "libsmelt_stand_in.so") if rehearse else os.getenv("SMELT_CUDA_DRIVER", "libcuda.so.1")
        )
        # Only the suite is tuned as the user asks.
        self.tuning = "off" if rehearse else os.getenv("SMELT_TUNE", "quick")
        self.environment = {name: value for name, value in os.environ.items() if name != "SMELT_TUNE"} | {
            "LD_LIBRARY_PATH": ":".join(filter(None, [os.getenv("LD_LIBRARY_PATH"), str(self.libraries)])),
            "SMELT_CUDA_DRIVER": driver,
            "SMELT_LLVM": str(self.libraries / bundle.LLVM),
            "SMELT_DEVICE": "cpu",
            "SMELT_THREADS": "2",
            "CUDA_CACHE_PATH": str(folder / "driver-cache"),
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "torch-cache"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }

    def has_time(self, share: float) -> bool:
        return self.report.seconds() < share * self.seconds

    def start(self, command: list[str | Path], **variables: str) -> Job:
        self.jobs.append(Job(command, self.environment | variables, self.folder / f"{len(self.jobs)}.log"))
        return self.jobs[-1]

    def stop_all(self) -> None:
        for job in self.jobs:
            job.stop()

    def start_worker(self, step: str, output: Path, names: list[str], peers: str, under: str = "") -> Job:
        script = Path(__file__).resolve().with_name("timing.py")
        command: list[str | Path] = [*shlex.split(under), sys.executable, script, self.libraries, output, *names]
        command += ["--step", step, "--peers", peers, *(["--details"] if self.options.details else [])]
        command += ["--rehearse"] if self.options.rehearse else []
        return self.start(
            command, SMELT_CACHE_DIR=str(self.folder / "suite-cache"), SMELT_TUNE=self.tuning, SMELT_THREADS="8"
        )

    def watch(self, cases: list[suite.Case]) -> int:
        """Runs each case once under a profiler or a sanitizer, and gives its output and its status."""
        names = [case.name for case in cases]
        job = self.start_worker("run_once", self.folder / "watching.jsonl", names, "none", self.options.under)
        with suppress(subprocess.TimeoutExpired):
            job.process.wait(self.seconds - self.report.seconds())
        job.stop()
        print(job.log.read_text(errors="replace"))
        return job.process.returncode

    def identify(self) -> None:
        """In a child, since the simulator may need the bundle's libraries."""
        job = self.start([sys.executable, Path(__file__).resolve(), "--identify"])
        if job.process.wait() != 0:
            raise SystemExit(f"{job.output()}Without a GPU, --rehearse runs on the simulator.")
        self.report.facts.update(json.loads(job.output().splitlines()[-1]))
        is_simulated = self.report.facts["device"].startswith("ptxsim")
        if is_simulated and not self.options.rehearse:
            raise SystemExit("SMELT_CUDA_DRIVER names the simulator, which only --rehearse may use.")
        self.report.facts["tuning"] = self.tuning
        self.report.facts["times"] = "NOT GPU TIMES, but a rehearsal's" if is_simulated else "on the GPU"

    def start_compiling(self, cases: list[suite.Case], workers: int) -> list[Job]:
        """A network takes minutes, so Smelt and the peer each get a process for it. The kernels share the rest."""
        kernels = [case.name for case in cases if case.kind != "network"]
        shares = [[case.name] for case in cases if case.kind == "network"] + [
            kernels[i::workers] for i in range(workers)
        ]
        steps = [("warm", "none"), *([("warm_peer", "compiled")] if self.options.peers == "compiled" else [])]
        output = self.folder / "warming.jsonl"
        return [self.start_worker(step, output, share, peers) for share in shares if share for step, peers in steps]

    def record_test(self, name: str, job: Job) -> None:
        status, output = job.process.returncode, job.output()
        facts = {"status": "passed", "seconds": round(time.monotonic() - job.start, 1), "output": output}
        if status == PASSED_WITH_SKIPS:
            facts["status"] = "passed, with skips"
        elif status != 0:
            facts |= {"status": "failed", "exit_status": status}
        self.report.tests[name] = facts
        self.report.save()
        print(f"{name}: {facts['status']}", flush=True)

    def test_and_compile(self, programs: list[Path], cases: list[suite.Case]) -> None:
        """Both mostly need the CPU, and neither is timed, so they share the machine."""
        cores = len(os.sched_getaffinity(0))
        compilers = self.start_compiling(cases, max(1, cores // (4 if programs else 2)))
        self.report.tests = {program.name: {"status": NOT_REACHED} for program in programs}
        waiting, running = list(programs), dict[str, Job]()
        while self.has_time(TESTS_END):
            for name in [name for name, job in running.items() if not job.is_running()]:
                self.record_test(name, running.pop(name))
            busy = sum(job.is_running() for job in compilers)
            while waiting and len(running) < max(1, cores // 3, cores - busy):
                program = waiting.pop(0)
                running[program.name] = self.start(
                    [program], SMELT_CACHE_DIR=str(self.folder / "test-cache"), SMELT_TEST_REPOSITORY=str(bundle.ROOT)
                )
            if not running and not busy:
                break
            time.sleep(POLL_SECONDS)
        self.stop_all()
        for name, job in running.items():
            self.report.tests[name] = {"status": "stopped: the time ran out", "output": job.output()}
        self.report.facts["seconds_before_timing"] = round(self.report.seconds())
        self.report.save()

    def forget_tuning(self) -> None:
        """Winners that were picked on a crowded GPU are picked again. The compiled code stays."""
        shutil.rmtree(self.folder / "suite-cache" / "tuning", ignore_errors=True)
        for choice in (self.folder / "torch-cache").rglob("*.best_config"):
            choice.unlink()

    def follow(self, job: Job, output: Path) -> str:
        """Reports a worker's lines until it ends or must be stopped, and gives the status of a case that it was in."""
        taken, progress = 0, time.monotonic()
        while True:
            was_running = job.is_running()
            if lines := output.read_text().split("\n")[taken:-1]:
                for line in lines:
                    self.report.add(json.loads(line))
                self.report.save()
                taken, progress = taken + len(lines), time.monotonic()
            if not was_running:
                return f"failed: its process ended with status {job.process.returncode}"
            if not self.has_time(TIMING_END):
                return "stopped: the time ran out"
            if time.monotonic() - progress > STALL * self.seconds:
                return "stopped: one step took too long"
            time.sleep(POLL_SECONDS)

    def time_cases(self) -> None:
        """One process at a time has the GPU. If it dies, another takes up the cases after the one that it was in."""
        rows = self.report.rows
        while self.has_time(TIMING_END) and (names := [name for name in rows if rows[name]["status"] == NOT_REACHED]):
            output = self.folder / f"{len(self.jobs)}.jsonl"
            output.write_text("")
            job = self.start_worker("measure", output, names, self.options.peers)
            ending = self.follow(job, output)
            job.stop()
            interrupted = [name for name in names if rows[name]["status"] == "started"]
            if rows[names[0]]["status"] == NOT_REACHED and self.has_time(TIMING_END):
                # It did not get as far as its first case, and nor would another.
                interrupted = names
            for name in interrupted:
                rows[name].update(status=ending, output=job.output())


def starts_late(program: Path) -> tuple[bool, str]:
    """The generated programs take the longest."""
    return not program.name.startswith("generated_"), program.name


def print_device() -> None:
    try:
        driver = Driver(os.environ["SMELT_CUDA_DRIVER"])
    except DriverError as error:
        raise SystemExit(str(error)) from None
    print(json.dumps({"device": driver.device_name(), "driver_version": driver.integer("cuDriverGetVersion")}))


def parse_arguments() -> argparse.Namespace:
    epilog = "tools/dev gpu-check --pack makes the bundle that this runs from."
    parser = argparse.ArgumentParser(prog="tools/dev gpu-check", description=__doc__, epilog=epilog)
    parser.add_argument("filters", nargs="*", metavar="NAME", help="time the cases with any of these in their name")
    parser.add_argument("--report", type=Path, default=Path("build/gpu-check.json"), help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=9, help="the time limit; default: %(default)s")
    parser.add_argument(
        "--tests", default="", metavar="PATTERN", help="run only the test programs whose name it matches"
    )
    parser.add_argument("--no-tests", dest="tests", action="store_const", const="^$")
    parser.add_argument("--peers", choices=PEERS, default=PEERS[-1], help="how far PyTorch goes; default: %(default)s")
    parser.add_argument("--details", action="store_true", help="report each kernel's time and its tuning candidates")
    parser.add_argument("--under", metavar="COMMAND", help="only run each case once, under ncu or compute-sanitizer")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the compiled code there, for another run")
    parser.add_argument("--rehearse", action="store_true", help="use the simulator, small sizes and PyTorch on the CPU")
    parser.add_argument("--identify", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    if not arguments.minutes > 0:
        parser.error("--minutes must be above zero")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    if arguments.identify:
        print_device()
        return
    cases = suite.select(suite.timed_cases(large=not arguments.rehearse), arguments.filters)
    if not bundle.MANIFEST.exists():
        raise SystemExit(f"{bundle.BUNDLE.name}/ holds no bundle: make one with tools/dev gpu-check --pack")
    arguments.report.parent.mkdir(parents=True, exist_ok=True)
    report = Report(arguments.report, cases)
    # Leaving by an exception stops the children.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("gpu-check was terminated"))
    temporary = tempfile.TemporaryDirectory(prefix="smelt-gpu-check-", ignore_cleanup_errors=True)
    with nullcontext(str(arguments.keep)) if arguments.keep else temporary as name:
        folder = Path(name).resolve()
        report.facts["bundle"] = bundle.unpack(folder)
        if not report.facts["bundle"]["matches_the_tree"]:
            print("Warning: the bundle was packed from other sources than this tree's.", flush=True)
        check = Check(folder, report, arguments)
        try:
            check.identify()
            if arguments.under:
                sys.exit(check.watch(cases))
            programs = [
                each
                for each in sorted((folder / "tests").iterdir(), key=starts_late)
                if re.search(arguments.tests, each.name)
            ]
            check.test_and_compile(programs, cases)
            check.forget_tuning()
            check.time_cases()
        finally:
            check.stop_all()
    report.facts["finished"] = True
    report.save()
    print(report.summary())
    sys.exit(1 if report.failures() else 3 if report.unfinished() else 0)


if __name__ == "__main__":
    main()
