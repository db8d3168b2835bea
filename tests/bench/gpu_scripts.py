"""Tests the parts of bench/gpu that draw conclusions. It needs only the standard library."""

import json
import tempfile
import unittest
from pathlib import Path

import suite
from assembler import Assembly
from loops import main_loop, mma_count
from report import Report
from simulation import Launch
from targets import TARGETS

# LLVM may place a loop's latch before its body, and other blocks between them.
ROTATED_PTX = """\
$L__zero:
  @%p1 bra $L__zero;
  bra.uni $L__body;
$L__latch:
  add.s32 %r1, %r1, 1;  // bra $L__nowhere
  bra.uni $L__body;
$L__done:
  fma.rn.f32 %f1, %f1, %f2, %f3;
  ret;
$L__body:
  fma.rn.f32 %f1, %f4, %f5, %f1;
  @%p2 bra $L__latch;
  bra.uni $L__done;"""

SASS = """\
        /*0000*/                   MOV R1, c[0x0][0x28] ;
.L_x_0:
        /*0010*/                   LDSM.16.M88.4 R4, [R2] ;
        /*0020*/                   HMMA.16816.F32 R8, R4, R12, R8 ;
        /*0030*/                   HMMA.16816.F32 R16, R4, R14, R16 ;
        /*0040*/               @P1 EXIT ;
        /*0050*/              @!P0 BRA `(.L_x_0) ;
        /*0060*/                   EXIT ;
.L_x_1:
        /*0070*/                   BRA `(.L_x_1);"""

# A persistent kernel: a loop over tiles, which holds a loop over K and the epilogue.
PERSISTENT_PTX = """\
$L__tile:
  mov.b32 %r1, 0;
$L__depth:
  { .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%r2], %r3; @!p bra again; }
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %rd1, %rd2, 1, 1, 1, 0, 0;
  @%p1 bra $L__depth;
  st.global.f32 [%rd3], %f0;
  @%p2 bra $L__tile;
  ret;"""


class Loops(unittest.TestCase):
    def test_the_main_loop_is_found_wherever_its_blocks_lie(self) -> None:
        self.assertEqual(main_loop(ROTATED_PTX, {8: 1, 11: 64}), {4, 5, 6, 10, 11, 12})

    def test_a_loop_with_few_of_the_multiplies_is_not_the_main_one(self) -> None:
        self.assertEqual(main_loop(ROTATED_PTX, {8: 64, 11: 1}), set())

    def test_only_the_loop_counts_towards_instructions_for_each_hmma(self) -> None:
        self.assertEqual(Assembly(0, 0, SASS).instructions_per_hmma(), 5 / 2)

    def test_a_loop_that_holds_the_epilogue_gives_way_to_the_one_within_it(self) -> None:
        self.assertEqual(main_loop(PERSISTENT_PTX, {5: 64}), {3, 4, 5, 6})
        self.assertEqual(main_loop(PERSISTENT_PTX.replace("st.global", "st.shared"), {5: 64}), set(range(1, 9)))
        self.assertEqual(main_loop(PERSISTENT_PTX.replace("@%p1 bra $L__depth;", ""), {5: 64}), set())

    def test_a_warpgroup_product_counts_as_the_mma_that_it_replaces(self) -> None:
        forms = ["wgmma.mma_async.sync.aligned.m64n256k16.f32", "mma.sync.aligned.m16n8k16", "wgmma.fence.sync.aligned"]
        self.assertEqual(list(map(mma_count, forms)), [32, 1, 0])
        sass = SASS.replace("HMMA.16816", "HGMMA.64x128x16")
        self.assertEqual(Assembly(0, 0, sass).instructions_per_hmma(), 5 / 32)

    def test_a_sample_is_scaled_to_the_grid_with_each_instruction_of_a_line(self) -> None:
        product = {"line": 5, "form": "wgmma.mma_async.sync.aligned.m64n16k16", "executed": 7, "bank_conflicts": 0}
        store = {"line": 7, "form": "st.global.f32", "executed": 1, "bank_conflicts": 0}
        report = {"ptx": PERSISTENT_PTX, "grid": [5, 4, 1], "block": [128, 1, 1], "blocks_run": 2}
        report |= {f"sectors_{kind}{suffix}": 3 for kind in ("read", "written") for suffix in ("", "_requested")}
        report |= {"global_load_bytes": {"16": 96}, "global_store_bytes": {"4": 96}, "bank_conflicts": 0}
        launch = Launch(report | {"warp_instructions": 15, "lines": [product, product, store]})
        self.assertEqual((launch.traffic, launch.loaded["16"], launch.instructions), (1920, 960, 150))
        self.assertEqual((launch.mmas, launch.loop_multiplies, launch.loop_instructions), (280, 280, 140))


class Suite(unittest.TestCase):
    def test_resnet50_has_its_published_size(self) -> None:
        constants = suite.resnet50("f32", 1, 224).constants
        learned = [each for each in constants if not each.name.endswith(("mean", "variance"))]
        self.assertEqual(sum(each.count for each in learned), 25_557_032)

    def test_both_sizes_have_the_same_distinct_cases(self) -> None:
        small, large = ([case.name for case in suite.kernel_cases(size)] for size in (False, True))
        self.assertEqual(small, large)
        self.assertEqual(len(small), len(set(small)))

    def test_a_filter_that_selects_nothing_is_refused(self) -> None:
        with self.assertRaisesRegex(SystemExit, "no case has 'sofmax'"):
            suite.select(suite.kernel_cases(False), ["sum", "sofmax"])


class Reports(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        cases = suite.select(suite.timed_cases(True), ["layer_norm_gelu", "transpose"])
        self.report = Report(Path(folder.name, "report.json"), cases)

    def targets(self, name: str, **times: float) -> object:
        for contender, microseconds in times.items():
            self.report.add({"case": name, contender: {"microseconds": microseconds}})
        self.report.save()
        return json.loads(self.report.path.read_text())["targets"]

    def test_a_target_is_judged_by_the_slowest_of_its_cases_against_its_own_peer(self) -> None:
        verdict = {"cases": 1, "mean": 0.98, "least": 0.98, "slowest": "transpose", "is_met": True}
        self.assertEqual(self.targets("transpose", smelt=100, copy=98, compiled=50), {TARGETS[0].work: verdict})
        verdict = {"cases": 2, "mean": 0.7, "least": 0.5, "slowest": "layer_norm_gelu", "is_met": False}
        self.assertEqual(self.targets("layer_norm_gelu", smelt=100, copy=50), {TARGETS[0].work: verdict})

    def test_a_wrong_result_is_a_failure_but_a_peer_that_fails_is_not(self) -> None:
        self.report.add({"case": "transpose", "status": "done", "compiled": {"failure": "no compiler"}})
        self.assertEqual((self.report.failures(), self.report.unfinished()), ([], ["layer_norm_gelu"]))
        self.report.add({"case": "transpose", "check": {"error": "nan", "right": False}})
        self.assertEqual(self.report.failures(), ["transpose"])


if __name__ == "__main__":
    unittest.main()
