// A program that uses the ONNX importer.
#include <smelt/io/onnx.hpp>

int main() {
  const auto x = smelt::tensor<float>({3}, {1, 2, 3});
  fmt::print("{}\n", smelt::eval(smelt::apply_onnx("Mul", {x, x + 1})[0]));
}
