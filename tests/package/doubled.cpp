#include <smelt/smelt.hpp>

smelt::Lazy<float> doubled(const smelt::Tensor<float>& x) { return smelt::eval(x * 2); }
