#pragma once

#include "smelt/expr/application.hpp"
#include "smelt/nn/accumulator.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt::nn::internal {

/// The total weight so far. Every use of the sums reads it, so this is where their misuse is found.
class Accumulator::Total final : public expr::ErasedTree, public expr::Guard {
 public:
  Total(std::shared_ptr<const Use> use, bool is_taken) : use_(std::move(use)), is_taken_(is_taken), sums_(use_->sums) {}

  void record_into(expr::Recording& recording) const override {
    if (recording.reaches(is_taken_ ? *use_->adding : *use_->taking)) {
      core::fail(
          "take_accumulated: an evaluation reads everything before it writes, so the means would lack the micro-batch "
          "that it accumulates. Evaluate accumulate first");
    }
    recording.erased(is_taken_ ? *use_->taking : *use_->adding);
    if (is_taken_) recording.guards.push_back(this);
  }

  void check() const override {
    if (use_->sums == sums_) return;
    core::fail(
        "take_accumulated: more parameters have accumulated gradients now, and they would not be trained. Call it "
        "again, and compile again if this is a plan");
  }

 private:
  std::shared_ptr<const Use> use_;
  bool is_taken_;
  int sums_;
};

struct AddWeighted {
  static constexpr std::string_view name = "accumulate";

  /// A term of no weight is left out, even if it is NaN, as the mean loss of no samples is.
  static graph::Value lower(std::span<const graph::Value> sum_term_and_weight) {
    const graph::Value sum = sum_term_and_weight[0];
    const graph::Value term = graph::reshape(graph::cast(sum_term_and_weight[1], sum.dtype()), sum.shape());
    const graph::Value weight = graph::cast(sum_term_and_weight[2], sum.dtype());
    return graph::where(map(graph::MapOp::equal, weight, 0), sum, sum + weight * term);
  }
};

struct MicroBatchWeight {
  static constexpr std::string_view name = "accumulate";

  static graph::Value lower(graph::Value weight) {
    if (weight.shape().numel() == 1) return graph::reshape(weight, Shape{});
    core::fail("accumulate: the weight must be one number, but has the shape {}", weight.shape());
  }
};

struct MeanGradient {
  static constexpr std::string_view name = "take_accumulated";

  static graph::Value lower(std::span<const graph::Value> sum_and_weight) {
    const graph::Value weight = graph::cast(sum_and_weight[1], sum_and_weight[0].dtype());
    return sum_and_weight[0] / graph::where(map(graph::MapOp::equal, weight, 0), 1, weight);
  }
};

SMELT_INLINE Accumulator::Accumulator(Device device)
    : weight_(state_.add("weight", Buffer(zeros<double>({}, {device})))),
      loss_(state_.add("loss", Buffer(zeros<double>({}, {device})))),
      use_(std::make_shared<Use>(Use{expr::erase(weight_), expr::erase(weight_)})) {}

SMELT_INLINE expr::AnyTree Accumulator::add(const expr::AnyTree& loss, const Lazy<double>& weight,
                                            const std::vector<Share>& shares) const {
  const Lazy<double> added = ops::make_expr(MicroBatchWeight{}, weight);
  const auto total = expr::Walker::make_lazy<Lazy<double>>(expr::ErasedTree::share(new Total(use_, false)));
  std::vector<Write> writes{{memory_of(weight_), expr::erase(total + added)}};
  const auto add_to = [&](const core::ArrayHandle& sum, const expr::AnyTree& term) {
    writes.push_back({sum, expr::apply_to_trees(AddWeighted{}, {expr::tree_of(sum), term, expr::erase(added)})});
  };
  add_to(memory_of(loss_), loss);
  for (const auto& [sum, gradient] : shares) add_to(sum, gradient.tree);
  return with_writes(loss, writes);
}

SMELT_INLINE Accumulator::Means Accumulator::take(const std::vector<core::ArrayHandle>& sums) const {
  const expr::AnyTree zero = expr::erase(expr::as_operand<double>(0));
  std::vector<Write> writes{{memory_of(weight_), zero}, {memory_of(loss_), zero}};
  for (const core::ArrayHandle& sum : sums) {
    if (sum != nullptr) writes.push_back({sum, expr::converted(zero, DType::f64, sum->dtype)});
  }
  const expr::AnyTree total = with_writes(expr::ErasedTree::share(new Total(use_, true)), writes);
  Means means{expr::erase(loss_ / expr::Walker::make_lazy<Lazy<double>>(total))};
  for (const core::ArrayHandle& sum : sums) {
    Gradient& mean = means.gradients.emplace_back();
    if (sum != nullptr) mean = {expr::apply_to_trees(MeanGradient{}, {expr::tree_of(sum), total}), sum->dtype};
  }
  return means;
}

}  // namespace smelt::nn::internal
