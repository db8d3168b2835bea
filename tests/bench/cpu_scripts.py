"""Tests the parts of bench/side_by_side that choose work and draw conclusions. It needs only the standard library."""

import unittest
from collections import Counter
from functools import partial

from harness import take_turns
from side_by_side import report
from side_by_side.results import LowPrecisionResult, Result, fastest_forms
from side_by_side.sweep import sweep
from side_by_side.workloads import BF16, INT8, Workload


def result(name: str, target: float, rival: str = "peer", **seconds: float) -> Result:
    return Result(Workload(name, name.title(), (2, 3), [], target, rival), seconds)


class Turns(unittest.TestCase):
    def test_only_a_side_whose_best_run_is_far_behind_in_its_contest_drops_out(self) -> None:
        runs = {"ours": [9.0], "fast": [1.0], "noisy": [1.2, 7.0, 8.0], "slow": [2.0], "copy": [0.1]}
        taken: Counter[str] = Counter()

        def turn(name: str) -> list[float]:
            taken[name] += 1
            return runs[name]

        medians = take_turns({name: partial(turn, name) for name in runs}, 4, [["fast", "noisy", "slow"], ["copy"], []])
        self.assertEqual(taken, {"ours": 4, "fast": 4, "noisy": 4, "slow": 1, "copy": 4})
        self.assertEqual(medians, {"ours": 9, "fast": 1, "noisy": 7, "slow": 2, "copy": 0.1})

    def test_a_side_with_short_runs_survives_one_spoilt_turn(self) -> None:
        stalled = iter([[0.004], [0.0001], [0.0001]])
        medians = take_turns({"steady": lambda: [0.001], "stalled": partial(next, stalled)}, 3, [["steady", "stalled"]])
        self.assertEqual(medians["stalled"], 0.0001)


class Sweep(unittest.TestCase):
    def test_a_seed_decides_sixty_workloads(self) -> None:
        self.assertEqual(sweep(3), sweep(3))
        self.assertNotEqual([each.shape for each in sweep(3)], [each.shape for each in sweep(4)])
        for seed in range(20):
            workloads = sweep(seed)
            self.assertEqual(len({each.name for each in workloads}), 60)
            self.assertLessEqual({1, 64}, {each.shape[0] for each in workloads})
            self.assertEqual({len(each.shape) for each in workloads}, {3, 4, 5})


class Conclusions(unittest.TestCase):
    def test_bf16_must_be_as_accurate_as_its_rival_and_int8_need_not(self) -> None:
        seconds = {"exact": 0.004, "narrow": 0.001, "openvino": 0.002}
        for workload, error, outcome in ((BF16[0], 0.1, "yes"), (BF16[0], 0.3, "**no**"), (INT8[0], 0.3, "yes")):
            found = LowPrecisionResult(workload, seconds, errors={"narrow": error, "openvino": 0.2})
            row = report.low_precision_table([found], workload.narrowing).splitlines()[-1]
            self.assertTrue(row.endswith(f"4.00 | 1.00 | **2.00** | {error:.1e} | 2.0e-01 | 2.00x | {outcome} |"), row)

    def test_a_side_is_as_fast_as_its_fastest_form(self) -> None:
        self.assertEqual(fastest_forms({"ort": 3, "onednn:plain": 4, "onednn:blocked": 2}), {"ort": 3, "onednn": 2})

    def test_the_speedup_is_over_the_fastest_peer_or_the_copy(self) -> None:
        lines = report.table(
            [
                result("conv", 1.5, exact=0.015, fast=0.010, ort=0.030, onednn=0.012, copy=0.001),
                result("norm", 0.95, "copy", exact=0.0005, fast=0.0005, ort=0.0004, copy=0.00048),
                result("alone", 1, exact=0.25, fast=0.25),
            ]
        ).splitlines()
        self.assertEqual(
            lines[2],
            "| Work | Input | Smelt exact | Smelt fast | ONNX Runtime | oneDNN | Copy "
            "| Speed-up, exact | Speed-up, fast | Target at fast | Met |",
        )
        self.assertEqual(
            lines[4], "| Conv | [2, 3] | 15.0 | 10.0 | 30.0 | **12.0** | 1.00 | 0.80x | 1.20x | 1.5x | **no** |"
        )
        self.assertEqual(
            lines[5], "| Norm | [2, 3] | 0.500 | 0.500 | 0.400 |  | **0.480** | 0.96x | 0.96x | 0.95x | yes |"
        )
        self.assertEqual(lines[6], "| Alone | [2, 3] | 250 | 250 |  |  |  |  |  |  |  |")

    def test_a_workload_at_one_precision_is_judged_there_and_shows_its_share_of_the_peak(self) -> None:
        workload = Workload("net", "Net", (2, 3), [], 1.1, precisions=("exact",))
        lines = report.table([Result(workload, {"exact": 0.010, "ort": 0.012}, 0.0075)]).splitlines()
        self.assertIn("| Share of the FMA peak, exact | Speed-up, exact | Target at exact | Met |", lines[2])
        self.assertEqual(lines[4], "| Net | [2, 3] | 10.0 | **12.0** | 75% | 1.20x | 1.1x | yes |")

    def test_the_summary_has_the_geometric_mean_and_the_worst(self) -> None:
        text = report.summary(
            [result("a", 0.8, exact=1, fast=9, ort=8), result("b", 0.8, exact=2, fast=9, eigen=1)], "exact"
        )
        self.assertIn("2.00x in geometric mean, and 0.50x at least (b). Under their target: 1.", text)


if __name__ == "__main__":
    unittest.main()
