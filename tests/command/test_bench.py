"""`smelt bench` and its case files."""

import json
import re
from pathlib import Path
from typing import Any

from program import DEVICES, CommandTest

CASES = Path(__file__).resolve().parents[2] / "bench/cases"


def tensor(*shape: int | str, dtype: str = "float32", **filling: object) -> dict[str, object]:
    return {"dtype": dtype, "shape": shape, **filling}


def metric(formula: object, kind: str = "bandwidth") -> dict[str, object]:
    return {"bench": {"metrics": [{"type": kind, "value": formula}]}}


def file_of(*cases: Any) -> bytes:
    shared = {"op": "ai.onnx.Relu", "vars": {"n": 10, "dtype": "float16", "k": [3, 5]}, "inputs": {"x": tensor(40)}}
    named = [{"name": f"c{number}", **case} for number, case in enumerate(cases)]
    return json.dumps({**shared, "cases": named}, indent=1).encode()


class Bench(CommandTest):
    def bench(self, contents: bytes, flags: str = "", status: int = 0) -> Any:
        self.write("c.json", contents)
        return json.loads(self.smelt(f"bench c.json --json --repeat 1 {flags}", status).stdout)

    def test_our_case_files_run_on_each_device(self) -> None:
        files = list(CASES.glob("*.json"))
        self.assertEqual(len(files), 5)
        for file in files:
            for device in DEVICES:
                [row] = self.bench(file.read_bytes(), f"--preset smoke --device {device}")
                for figure in ("median_ms", "gb_per_s", "copy_gb_per_s", "checked"):
                    self.assertGreater(row[figure], 0, file)

    def test_a_byte_order_mark_and_crlf_make_no_difference(self) -> None:
        [row] = self.bench(b"\xef\xbb\xbf" + file_of({"name": "größe"}).replace(b"\n", b"\r\n"))
        self.assertEqual((row["name"], row["checked"]), ("größe", 40))

    def test_metrics_are_arithmetic_over_the_variables(self) -> None:
        formulas = {
            "args.n * dtypeBytes(args.dtype) + 2 * 3": 26,
            "(args.n - 4 - 2) / 8 * -(-12)": 6,
            "args.k[1] % args.k[0] + dtypeBytes('int64') + 1e2": 110,
            "floor(7 / 2) + ceil(7 / 2) * min(3, args.n) + max(1, pow(2, 5), 3)": 47,
        }
        *rows, flops = self.bench(file_of(*map(metric, formulas), metric("args.n", "gflops")))
        for row, expected in zip([*rows, flops], [*formulas.values(), 320], strict=True):
            self.assertAlmostEqual(row["gb_per_s"] * row["median_ms"] * 1e6, expected)
        self.assertAlmostEqual(flops["gflop_per_s"] * flops["median_ms"] * 1e6, 10)

    def test_inputs_keep_the_order_and_the_values_of_the_file(self) -> None:
        """The length of a range, which the declared output checks, shows them."""

        def counts(length: int, **limit: object) -> dict[str, object]:
            start = tensor(dtype="int64", data={"kind": "constant", "value": 2})
            step = tensor(dtype="int64", dist="constant", value=3)
            inputs = {"start": start, "limit": tensor(dtype="int64", **limit), "delta": step}
            return {"op": "Range", "inputs": inputs, "outputs": {"y": tensor(length, dtype="int64")}}

        self.bench(
            file_of(
                counts(4, data={"kind": "values", "values": [14]}),
                counts(4, dist="constant", value="args.n + 4"),
                counts(4, dist="uniform", seed=7, scale=1.5, offset=13.5),
                counts(4, scale=0.1, offset=13.5),
            )
        )

    def test_attributes_and_omitted_inputs_reach_the_operator(self) -> None:
        joined = {"op": "Concat", "attrs": {"axis": 1.0}, "inputs": {"a": tensor(2, 3), "b": tensor(2, "args.k[1]")}}
        clipped = {"op": "Clip", "inputs": {"x": tensor(4, 2), "min": None, "max": tensor(initializer=True)}}
        stated = {"op": "Constant", "attrs": {"value": tensor(3, 2)}, "inputs": {}}
        rows = self.bench(file_of({**joined, "outputs": {"y": tensor(2, 8)}}, clipped, stated))
        self.assertEqual([row["checked"] for row in rows], [16, 8, 6])

    def test_a_case_that_fails_does_not_stop_the_others(self) -> None:
        contents = file_of({"outputs": {"y": tensor(41)}}, {"preset": "edge"})
        wrong, right = self.bench(contents, status=1)
        self.assertEqual(wrong["error"], "outputs.y is declared as f32 [41], but Relu gives f32 [40]")
        self.assertEqual(right["checked"], 40)
        for flags in ("--preset edge", "--case c1"):
            self.assertEqual([row["name"] for row in self.bench(contents, flags)], ["c1"])
        self.refused("bench c.json --preset edges", "no preset 'edges'; there are edge")

    def test_f16_may_overflow_and_underflow(self) -> None:
        inputs = [{"x": tensor(8, dtype="float16", offset=offset)} for offset in (-40, 40)]
        self.bench(file_of(*({"op": "Exp", "inputs": each} for each in inputs)))

    def test_a_wrong_kernel_fails_the_check(self) -> None:
        contents = file_of({"op": "Mul", "inputs": {"a": tensor(5000), "b": tensor(5000)}})
        self.bench(contents, "--device cuda")
        [entry] = (self.folder / "cache/kernels").iterdir()
        heading, body = entry.read_bytes().split(b"\n", 1)
        body = re.sub(rb"\bmul(\.rn)?\.f32", rb"add\1.f32", body)
        checksum = 0xCBF29CE484222325
        for byte in body:
            checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
        entry.write_bytes(b"%b %016x\n%b" % (heading.rsplit(b" ", 1)[0], checksum, body))
        [row] = self.bench(contents, "--device cuda", status=1)
        self.assertIn("but the reference interpreter gives", row["error"])

    def test_a_mistake_is_named_with_its_file_case_and_field(self) -> None:
        def of_input(*shape: int | str, **fields: Any) -> dict[str, object]:
            return {"inputs": {"x": tensor(*shape, **fields)}}

        formula = "bench.metrics[0].value: "
        for case, cause in [
            ({"op": "com.example.Relu"}, "op: expected an operator of ai.onnx"),
            ({"inputs": []}, "inputs: expected an object, but found []"),
            ({"inputs": {"x": {"shape": [1]}}}, "inputs.x: 'dtype' is missing"),
            (of_input(1, dtype="uint32"), "inputs.x.dtype: 'uint32' is not one of"),
            (of_input(1, -1), "inputs.x.shape[1]: the extent -1 is negative"),
            (of_input("args.n / 4"), "inputs.x.shape[0]: expected a whole number"),
            (of_input(2**40, 2**40), "inputs.x.shape: it comes to"),
            (of_input(1, dist="zipf"), "inputs.x.dist: expected normal, uniform or constant"),
            (of_input(1, dist="constant"), "inputs.x: 'value' is missing"),
            (of_input(1, dtype="uint8", dist="constant", value=256), "inputs.x.value: 256 does not fit"),
            (of_input(2, data={"kind": "values", "values": [1]}), "inputs.x.data.values: there are 1"),
            (metric("args.m"), formula + "args.m is in neither vars nor attrs"),
            (metric("args.k[2]"), formula + "an index of args.k is out of range"),
            (metric("args.dtype"), 'vars.dtype: expected a number, but found "float16"'),
            (metric("2 * (3"), formula + "expected ')'"),
            (metric("2 3"), formula + "expected an operator or the end at character 3"),
            (metric("1 / (args.n - 10)"), formula + "it divides by zero"),
            (metric("(" * 100_000), formula + "it is nested more than 64 deep"),
            (metric(1e30), formula + "it comes to 1e+30 bytes"),
            (metric(1, "watts"), "bench.metrics[0].type: expected bandwidth or flops"),
        ]:
            self.write("c.json", file_of({}, case))
            self.refused("bench c.json --json", f"'c.json', case 'c1', {cause}")

    def test_a_file_that_is_no_case_file_is_refused(self) -> None:
        for contents, cause in [
            (file_of({})[:-20], "it is not JSON: parse error at line"),
            (file_of({}).decode().encode("utf-16"), "UTF-8"),
            (b"[" * 100_000, "nested more than 32 deep"),
            (b'{"cases": [], "cases": []}', '"cases" twice'),
            (file_of({}, {"name": "c0"}), "also named 'c0'"),
            (file_of({"name": "n" * 100_000, "op": 1}), "nnn...', op: expected a string"),
            (b'{"cases": [' + b"{}," * 50_000 + b"{}]}", "cases[0]: 'name' is missing"),
            (file_of(), "there are none"),
        ]:
            self.write("c.json", contents)
            self.refused("bench c.json", "'c.json'", cause)

    def test_a_misspelt_field_is_reported(self) -> None:
        self.write("c.json", file_of({"inputs": {"x": tensor(40, ofset=1)}}))
        run = self.smelt("bench c.json --repeat 1")
        self.assertIn("inputs.x.ofset: this field is unknown", run.stderr)
        self.assertRegex(run.stdout, r"^case +median ms .*\nc0 ")
