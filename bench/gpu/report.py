"""check.py's report: one JSON file that is complete after each change, however the run ends."""

import json
import time
from pathlib import Path
from typing import Any

import targets
from suite import Case

CONTENDERS = ("smelt", "copy", "eager", "compiled")
NOT_REACHED = "left out: the time ran out"


class Report:
    def __init__(self, path: Path, cases: list[Case]) -> None:
        self.path = path
        self.start = time.monotonic()
        self.facts: dict[str, Any] = {"finished": False}
        self.tests: dict[str, dict[str, Any]] = {}
        self.rows: dict[str, dict[str, Any]] = {
            case.name: {
                "status": NOT_REACHED,
                "group": case.group,
                "dtype": case.output.dtype,
                "inputs": [operand.shape for operand in case.inputs],
                "least_bytes": case.least_bytes,
                "flops": case.flops,
                "tolerance": case.tolerance,
            }
            for case in cases
        }

    def seconds(self) -> float:
        return time.monotonic() - self.start

    def add(self, message: dict[str, Any]) -> None:
        """Takes a line from timing.py."""
        if (name := message.pop("case", None)) is None:
            self.facts.update(message)
            return
        row = self.rows[name]
        row.update(message)
        times = {contender: row.get(contender, {}).get("microseconds") for contender in CONTENDERS}
        if ours := times.pop("smelt"):
            row["speed_over"] = {peer: round(theirs / ours, 3) for peer, theirs in times.items() if theirs}

    def save(self) -> None:
        contents = {**self.facts, "seconds": round(self.seconds()), "targets": targets.judge(self.rows)}
        contents |= {"tests": self.tests, "cases": self.rows}
        partial = self.path.with_name(self.path.name + ".part")
        partial.write_text(json.dumps(contents, indent=1) + "\n")
        partial.replace(self.path)

    def failures(self) -> list[str]:
        """Smelt's. A peer's failure or a missed target is only reported."""
        return [name for name, test in self.tests.items() if test["status"] == "failed"] + [
            name
            for name, row in self.rows.items()
            if row["status"].startswith("failed")
            or "failure" in row.get("smelt", {})
            or row.get("check", {}).get("right") is False
        ]

    def unfinished(self) -> list[str]:
        entries = self.tests | self.rows
        return [name for name, entry in entries.items() if entry["status"].startswith(("left out", "stopped"))]

    def summary(self) -> str:
        lines = [f"{'Microseconds':<30}" + "".join(f"{contender:>11}" for contender in CONTENDERS)]
        for name, row in self.rows.items():
            parts = [row.get(contender, {}) for contender in CONTENDERS]
            times = [
                f"{part['microseconds']:.1f}" if "microseconds" in part else "failed" if part else "-" for part in parts
            ]
            remarks = [] if row["status"] == "done" else [row["status"]]
            if "smelt" in row:
                remarks += {True: [], False: ["WRONG"], None: ["unchecked"]}[row.get("check", {}).get("right")]
            lines.append(f"{name:<30}{''.join(f'{each:>11}' for each in times)}  {'; '.join(remarks)}".rstrip())
        for work, verdict in targets.judge(self.rows).items():
            missed = "" if verdict["is_met"] else ", short of its target"
            lines.append(
                f"{work}: {verdict['mean']:.2f}x, and {verdict['least']:.2f}x for {verdict['slowest']}{missed}"
            )
        lines += [f"{name}: {test['status']}" for name, test in self.tests.items() if test["status"] != "passed"]
        passed = sum(test["status"] == "passed" for test in self.tests.values())
        lines.append(f"{self.facts['device']}: {passed} of {len(self.tests)} test programs passed.")
        lines.append(f"PyTorch: {self.facts.get('pytorch', NOT_REACHED)}. Times: {self.facts['times']}.")
        lines.append(f"Failures: {', '.join(self.failures()) or 'none'}. Unfinished: {len(self.unfinished())}.")
        lines.append(f"It took {self.seconds():.0f} s. The report is {self.path}.")
        return "\n".join(lines)
