"""The commands that take a model, and those for the cache and the machine."""

import json
import math
import re

from formats import BFLOAT16, INT64, Npy, model, node, value, weight
from program import DEVICES, CommandTest

NO_LLVM = "/nonexistent/libLLVM.so"

# Two kernels: hidden = relu(x @ w + shift), and odds = softmax(hidden).
LAYER = model(
    [
        node("MatMul", ["x", "w"], "product"),
        node("Add", ["product", "shift"], "sum"),
        node("Relu", ["sum"], "hidden"),
        node("Softmax", ["hidden"], "odds"),
    ],
    [value("x", ["batch", 3]), value("shift", [])],
    [value("odds", ["batch", 2]), value("hidden", ["batch", 2])],
    [weight("w", [3, 2], [1, 0, 0, 1, 1, -1])],
)
HIDDEN = Npy((2, 2), [4.5, 0, 10.5, 0])


class Models(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("m.onnx", LAYER)
        self.write("x.npy", Npy((2, 3), [1, 2, 3, 4, 5, 6]).to_bytes())
        self.write("s.npy", Npy((), [0.5]).to_bytes())

    def run_layer(self, flags: str, **variables: str) -> dict[str, float]:
        output = self.folder / "out/deep"
        for file in output.glob("*"):
            file.unlink()
        report: dict[str, float] = json.loads(
            self.smelt(f"run m.onnx {flags} --output out/deep --json", 0, **variables).stdout
        )
        self.assertEqual(sorted(file.name for file in output.iterdir()), ["0.npy", "1.npy"])
        self.assertEqual(Npy.read(output / "1.npy"), HIDDEN)
        self.assertAlmostEqual(Npy.read(output / "0.npy").elements[1], 1 / (1 + math.exp(4.5)), 7)
        return report

    def test_run_writes_the_outputs_in_order_and_a_second_process_compiles_nothing(self) -> None:
        for device in DEVICES:
            flags = f"--input x.npy --input s.npy --device {device} --threads 2 --repeat 3"
            cold, warm = self.run_layer(flags), self.run_layer(flags, SMELT_LLVM=NO_LLVM)
            self.assertEqual(list(cold), ["kernels", "compiled", "first_ms", "median_ms"])
            self.assertEqual((cold["kernels"], warm["kernels"], warm["compiled"]), (2, 2, 0))
            self.assertGreaterEqual(cold["compiled"], 2)
            self.assertGreater(warm["median_ms"], 0)

    def test_inputs_bind_by_name_and_the_rest_in_order(self) -> None:
        self.write("lr=1.npy", Npy((2, 3), [1, 4, 2, 5, 3, 6], ">f4", fortran_order=True).to_bytes())
        for inputs in ("shift=s.npy x=x.npy", "s.npy x=lr=1.npy", "lr=1.npy s.npy"):
            self.run_layer(f"--input {inputs}")

    def test_a_bad_input_is_named_and_nothing_is_written(self) -> None:
        self.write("f64.npy", Npy((), [1], "<f8").to_bytes())
        self.write("cut.npy", Npy((2, 3), [1]).to_bytes())
        self.write("cut.onnx", LAYER[:60])
        for arguments, *causes in [
            ("m.onnx --input x.npy", "no --input is given for 'shift'", "'x' f32 [batch, 3]"),
            ("m.onnx --input x.npy s.npy s.npy", "too many"),
            ("m.onnx --input x=x.npy x=x.npy", "'x' is given twice"),
            ("m.onnx --input x.npy s.npy y=s.npy", "'y'"),
            ("m.onnx --input x.npy f64.npy", "'f64.npy' holds f64 []", "'shift' f32 []"),
            ("m.onnx --input s.npy x.npy", "holds f32"),
            ("m.onnx --input cut.npy s.npy", "cut.npy", "truncated"),
            ("m.onnx --input none.npy s.npy", "none.npy", "No such file"),
            ("cut.onnx --input x.npy s.npy", "cut.onnx"),
            ("m.onnx --input x.npy s.npy --device cuda:9", "no cuda:9"),
        ]:
            self.refused(f"run {arguments} --output out --json", *causes)
        self.assertFalse((self.folder / "out").exists())

    def test_no_output_appears_unless_all_can(self) -> None:
        (self.folder / "out/1.npy").mkdir(parents=True)
        self.write("out/0.npy", b"old")
        self.refused("run m.onnx --input x.npy s.npy --output out", "out/1.npy")
        self.assertEqual((self.folder / "out/0.npy").read_bytes(), b"old")
        self.refused("run m.onnx --input x.npy s.npy --output x.npy/out", "x.npy' is not a folder")

    def test_bf16_travels_as_f32(self) -> None:
        self.write("b.onnx", model([node("Neg", ["x"], "y")], [value("x", [], BFLOAT16)], [value("y", [], BFLOAT16)]))
        self.write("b.npy", Npy((), [257.5]).to_bytes())
        self.smelt("run b.onnx --input b.npy --output .")
        self.assertEqual(Npy.read(self.folder / "0.npy"), Npy((), [-258]))

    def test_explain_says_what_is_fused_and_why_no_more(self) -> None:
        text = self.smelt("explain m.onnx --size batch=8").stdout
        self.assertRegex(text, r"(?is)^2 kernels on cpu.*1\. .*relu -> f32 \[8, 2\].*fusion stops: .*2\. softmax")
        for flags in ("--shape x=8x3", "--shape 8,3"):
            self.assertEqual(self.smelt(f"explain m.onnx {flags}").stdout, text)
        dot = self.smelt("explain m.onnx --input x.npy --dot").stdout
        self.assertRegex(dot, r"(?s)^digraph .*k1 \[label=.*\[2, 2\].*k1 -> k2;\n}\n$")

    def test_what_the_model_leaves_open_is_asked_for(self) -> None:
        self.refused("explain m.onnx", "--size batch=N")
        self.refused("explain m.onnx --size length=1", "no input has the size 'length'")
        self.refused("explain m.onnx --size batch=1 --input x.npy", "both as 2 and as 1")
        self.refused("explain m.onnx --shape y=1", "no input 'y'")
        inputs = [value("x", [6]), value("to", [2], INT64)]
        self.write("r.onnx", model([node("Reshape", ["x", "to"], "y")], inputs, [value("y", ["a", "b"])]))
        self.write("to.npy", Npy((2,), [3, 2], "<i8").to_bytes())
        self.refused("explain r.onnx", "give them with --input")
        self.assertIn("[3, 2]", self.smelt("explain r.onnx --input to=to.npy").stdout)

    def test_ptx_needs_no_gpu(self) -> None:
        self.smelt("ptx m.onnx --size batch=2 --arch sm_86 --output p", SMELT_CUDA_DRIVER="none", SMELT_DEVICE="cuda")
        modules = [file.read_text() for file in (self.folder / "p").glob("*.ptx")]
        self.assertGreaterEqual(len(modules), 2)
        for ptx in modules:
            self.assertEqual((ptx.count(".entry"), ptx.count(".target sm_86")), (1, 1))

    def test_the_precision_comes_from_the_flag_or_else_the_variable(self) -> None:
        self.write("t.onnx", model([node("MatMul", ["x", "x"], "y")], [value("x", [64, 64])], [value("y", [])]))
        for command in ("explain t.onnx --device cuda", "explain t.onnx --device cuda --precision exact"):
            self.assertNotIn("tensor cores", self.smelt(command).stdout)
        self.assertIn("tensor cores", self.smelt("explain t.onnx --device cuda --precision fast").stdout)
        self.assertIn("tensor cores", self.smelt("explain t.onnx --device cuda", SMELT_PRECISION="fast").stdout)
        self.smelt("ptx t.onnx --arch sm_80 --output p --precision exact", SMELT_PRECISION="fast")
        self.assertNotIn("tf32", "".join(file.read_text() for file in (self.folder / "p").iterdir()))
        self.refused("explain t.onnx --precision quick", "must be exact, fast or bf16", status=2)
        self.refused("explain t.onnx", "SMELT_PRECISION is 'quick'", SMELT_PRECISION="quick")

    def test_a_warmed_export_runs_without_llvm(self) -> None:
        self.smelt("cache warm m.onnx --size batch=2 --arch x86-64-v2 --arch sm_80", SMELT_CUDA_DRIVER="none")
        listed = self.smelt("cache list").stdout
        self.assertEqual(set(re.findall(r"(?m)^code +(\S+)", listed)), {"x86-64-v2", "sm_80"})
        self.smelt("cache export deploy")
        self.smelt("cache clear")
        self.assertEqual(self.smelt("cache list").stdout, "")
        deployed = {"SMELT_CACHE_DIR": "deploy", "SMELT_LLVM": NO_LLVM}
        for device in DEVICES:
            self.assertEqual(self.run_layer(f"--input x.npy s.npy --device {device}", **deployed)["compiled"], 0)
        self.assertIn("an export", self.smelt("doctor", 0, **deployed).stdout)
        self.refused("cache export deploy", "must be a new or empty folder")
        self.refused("tune m.onnx --size batch=2", "is an export", SMELT_CACHE_DIR="deploy")

    def test_a_cache_warmed_for_this_cpu_needs_no_export(self) -> None:
        [architecture] = re.findall(r"(?m)^cpu .*: (\S+), ", self.smelt("doctor").stdout)
        self.write("t.onnx", model([node("MatMul", ["x", "x"], "y")], [value("x", [192, 192])], [value("y", [])]))
        self.write("t.npy", Npy((192, 192), [0] * 192**2).to_bytes())
        self.smelt(f"cache warm t.onnx --arch {architecture}", SMELT_THREADS="1")
        self.smelt("run t.onnx --input t.npy --output out --threads 1", SMELT_LLVM=NO_LLVM)

    def test_tune_stores_winners_once(self) -> None:
        self.write("t.onnx", model([node("GlobalMaxPool", ["x"], "y")], [value("x", [1, 64, 1024])], [value("y", [])]))
        first = self.smelt("tune t.onnx")
        self.assertIn("Tuned 1 key", first.stdout)
        self.assertIn("#] 1/1", first.stderr)
        self.assertRegex(self.smelt("cache list").stdout, r"(?m)^tuning ")
        self.assertIn("full tuning took", self.smelt("explain t.onnx", SMELT_TUNE="quick").stdout)
        self.assertIn("Nothing to tune", self.smelt("tune t.onnx").stdout)
        self.refused("tune t.onnx", "SMELT_LLVM", SMELT_LLVM=NO_LLVM)


class Frame(CommandTest):
    def test_each_command_has_help(self) -> None:
        caches = [f"cache {name}" for name in ("list", "clear", "warm", "export")]
        for command in ["", "run", "bench", "explain", "ptx", "tune", "doctor", "cache", *caches]:
            self.assertIn(f"Usage: smelt {command}".strip(), self.smelt(f"{command} --help").stdout)

    def test_bad_usage_has_status_2(self) -> None:
        for line, cause in [
            ("", "Usage"),
            ("cache", "warm"),
            ("ran m.onnx", "ran"),
            ("run m.onnx", "--output"),
            ("run m.onnx --output out --device tpu", "'tpu' is not a device"),
            ("run m.onnx --output out --repeat 0", "--repeat"),
            ("bench c.json --threads -1", "--threads"),
            ("ptx m.onnx --output out --arch x86-64-v3", "sm_80"),
            ("cache warm m.onnx --arch arm", "x86-64-v3"),
            ("explain m.onnx --size batch", "batch=8"),
            ("explain m.onnx --shape 2xN", "8x3x224x224"),
        ]:
            self.refused(line, cause, status=2)

    def test_doctor_says_what_it_found_and_how_to_get_the_rest(self) -> None:
        self.assertRegex(self.smelt("doctor").stdout, r"(?s)LLVM +ok +\d+\..*cpu +ok.*cuda:0 +ok.*cache +ok")
        self.assertRegex(self.smelt("doctor", SMELT_CUDA_DRIVER="none").stdout, r"driver +missing .*SMELT_CUDA_DRIVER")
        self.assertRegex(self.smelt("doctor", 1, SMELT_LLVM=NO_LLVM).stdout, r"LLVM +missing .*SMELT_LLVM")
