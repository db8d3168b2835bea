// A tensor as a case file describes it.
#pragma once

#include <smelt/any.hpp>

namespace smelt::command {

/// How to make a tensor's elements.
struct Filling {
  enum class Kind { normal, uniform, listed };

  Kind kind = Kind::normal;
  std::uint64_t seed = 0;
  double scale = 1;
  double offset = 0;
  std::vector<core::Number> values = {};  // one for each element, or one for all
};

struct CaseTensor {
  std::string name = {};
  DType dtype = DType::f32;
  Shape shape = {};
  Filling filling = {};
  bool is_initializer = false;
};

/// In host memory.
AnyTensor make_tensor(const CaseTensor& tensor);

}  // namespace smelt::command
