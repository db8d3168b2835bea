// A case file, read and checked. See docs/command.md.
#pragma once

#include <smelt/io/onnx.hpp>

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

/// Nothing stands for an optional one that is left out.
using CaseTensors = std::vector<std::optional<CaseTensor>>;

struct Case {
  std::string name = {};
  std::string place = {};
  std::vector<std::string> presets = {};
  std::string op = {};
  OnnxOperatorOptions options = {};
  CaseTensors inputs = {};
  CaseTensors outputs = {};  // empty if the file declares none
  std::optional<double> bytes = {};
  std::optional<double> flops = {};
};

std::vector<Case> read_cases(const std::string& path);

/// In host memory.
AnyTensor make_tensor(const CaseTensor& tensor);

}  // namespace smelt::command
