// A case file, read and checked. See docs/command.md.
#pragma once

#include <smelt/io/onnx.hpp>

#include "bench/case_tensor.hpp"

namespace smelt::command {

/// Nothing stands for an optional one that is left out.
using CaseTensors = std::vector<std::optional<CaseTensor>>;

struct Case {
  std::string name = {};
  std::string place = {};
  std::vector<std::string> presets = {};
  std::string op = {};
  OnnxOperatorOptions options = {};
  std::map<std::string, CaseTensor> tensor_attributes = {};  // they join the options when the case runs
  CaseTensors inputs = {};
  CaseTensors outputs = {};  // empty if the file declares none
  std::optional<double> bytes = {};
  std::optional<double> flops = {};
};

std::vector<Case> read_cases(const std::string& path);

}  // namespace smelt::command
