"""Runs the `smelt` program that SMELT_TEST_COMMAND names, as a user would, in a folder of each test's own."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

DEVICES = ("cpu", "cuda")


class CommandTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name: str, contents: bytes) -> None:
        (self.folder / name).write_bytes(contents)

    def smelt(self, line: str, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        run = subprocess.run(
            [os.environ["SMELT_TEST_COMMAND"], *line.split()],
            cwd=self.folder,
            env={**os.environ, "SMELT_CACHE_DIR": "cache", "SMELT_TUNE": "off", **variables},
            capture_output=True,
            text=True,
        )
        self.assertEqual(run.returncode, status, f"smelt {line}\n{run.stderr}")
        return run

    def refused(self, line: str, *causes: str, status: int = 1, **variables: str) -> None:
        run = self.smelt(line, status, **variables)
        self.assertEqual(run.stdout, "")
        for cause in causes:
            self.assertIn(cause, run.stderr)
