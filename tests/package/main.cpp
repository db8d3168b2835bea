// With doubled.cpp: a program of two files, which must share the library's state even where both hold its definitions.
#include <smelt/smelt.hpp>

smelt::Lazy<float> doubled(const smelt::Tensor<float>& x);

int main() {
  const auto x = smelt::tensor<float>({3}, {1, 2, 3});
  const smelt::Tensor<float> y = doubled(x) + 1;
  fmt::print("{} from {} plans\n", y, smelt::stats().plans_built);
}
