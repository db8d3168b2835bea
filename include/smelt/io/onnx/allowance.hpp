// What one import may still do. A few bytes can ask for loops within loops, or for a table of any length.
#pragma once

#include "smelt/io/onnx/syntax.hpp"

namespace smelt::io::onnx {

class Allowance {
 public:
  explicit Allowance(std::int64_t work) : most_work_(work), work_left_(work) {}

  void spend_node() {
    if (--nodes_left_ < 0) core::fail("with its loops unrolled the model has more than {} nodes", most_nodes);
  }

  /// For numbers that are about to be read, computed or copied on the host.
  void spend_numbers(std::int64_t count) {
    work_left_ -= std::min(count, work_left_ + 1);
    if (work_left_ < 0) core::fail("importing it takes more work than the limit of {} numbers", most_work_);
  }

  /// For tensors that are about to be made or passed on.
  void spend_tensors(std::int64_t count) { spend_numbers(count * numbers_a_tensor); }

 private:
  static constexpr std::int64_t numbers_a_tensor = 64;

  std::int64_t most_work_;
  std::int64_t work_left_;
  std::int64_t nodes_left_ = most_nodes;
};

}  // namespace smelt::io::onnx
