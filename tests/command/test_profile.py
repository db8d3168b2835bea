"""`smelt profile`."""

import json

from formats import Npy, model, node, value, weight
from program import DEVICES, CommandTest

ODD_NAME = 'head "1"\n</script>'
NETWORK = model(
    [
        node("MatMul", ["x", "w"], "product", "/layer/MatMul"),
        node("Relu", ["product"], "hidden"),
        node("Softmax", ["hidden"], "odds", ODD_NAME),
    ],
    [value("x", [4, 8])],
    [value("odds", [4, 8])],
    [weight("w", [8, 8], range(64))],
)


class Profile(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.write("m.onnx", NETWORK)
        self.write("x.npy", Npy((4, 8), [0.5] * 32).to_bytes())

    def test_the_json_and_the_trace_have_each_kernel_under_its_nodes_name(self) -> None:
        for device in DEVICES:
            line = f"profile m.onnx --input x.npy --device {device} --repeat 1 --json --trace t.json"
            rows = json.loads(self.smelt(line).stdout)
            self.assertEqual([row["ms"] for row in rows], sorted((row["ms"] for row in rows), reverse=True))
            (product,) = (row for row in rows if row["labels"] == ["/layer/MatMul"])
            self.assertEqual(product["name"], "contraction: MatMul + Relu -> f32 [4, 8]")
            self.assertEqual((product["flops"], product["bytes"]), (2 * 4 * 8 * 8 + 4 * 8, 4 * (32 + 64 + 32)))
            events = json.loads((self.folder / "t.json").read_text("utf-8"))["traceEvents"]
            labels = [event["args"]["labels"] for event in events if event["ph"] == "X"]
            self.assertEqual(labels, [["/layer/MatMul"], [ODD_NAME]])

    def test_the_table_says_where_the_peak_comes_from(self) -> None:
        text = self.smelt("profile m.onnx --input x.npy --repeat 1").stdout
        self.assertRegex(text, r"(?s)^2 kernels on cpu.*peak: .*measured.*MatMul \+ Relu.*from /layer/MatMul")

    def test_bad_input_is_refused_and_leaves_no_trace(self) -> None:
        self.refused("profile m.onnx --trace t.json", "no --input is given for 'x'")
        self.assertFalse((self.folder / "t.json").exists())
        self.refused("profile m.onnx --input x.npy --trace missing/t.json", "cannot write 'missing/t.json'")
        self.refused("profile m.onnx --input x.npy --repeat 0", status=2)
