// With second.cpp: a program of two files that both hold the library's definitions, and so must share its state.
#include <smelt/smelt.hpp>

smelt::Lazy<float> doubled(const smelt::Tensor<float>& x);

int main() {
  const auto x = smelt::tensor<float>({3}, {1, 2, 3});
  const bool is_right = smelt::eval(doubled(x) + 1).to_vector() == std::vector<float>{3, 5, 7};
  return is_right && smelt::stats().plans_built == 2 ? 0 : 1;
}
