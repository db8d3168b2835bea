// The interpreter runs the same backward graph as compiled code, so gradients need a check of their own.
#pragma once

#include "generated/generator.hpp"
#include "generated/oracle.hpp"

namespace generated {

/// Holds the gradient of a program in f64, by all its leaves, against the slope along one direction. It gives nothing
/// where there is no slope: at a kink, a jump or a pole.
class SlopeCheck {
 public:
  explicit SlopeCheck(const Recipe& recipe) : program_(program_of(recipe, sm::Device::cpu(), true)) {}

  std::optional<Verdict> run() {
    const Term y = program_.results.back();
    if (!program_.is_float(y) || y.shape().numel() == 0) return std::nullopt;
    std::vector<Term> leaves = program_.leaves;
    std::erase_if(leaves, [&](const Term& leaf) { return !program_.is_float(leaf); });
    const auto weights = sample_of(sm::DType::f64, y.shape(), Content::spread, -1, sm::Device::cpu());
    const Term cotangent = sm::core::Access::make<View>(weights);
    std::vector<Term> terms{y, cotangent};
    const std::vector<Term> gradients = sm::vjp(y, cotangent, leaves, {.allow_unused = true});
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if (gradients[i].defined()) terms.insert(terms.end(), {leaves[i], gradients[i]});
    }

    const sm::graph::Tensors middle = values_of(terms);
    move(step);
    const sm::graph::Tensors ahead = values_of(terms);
    move(-2 * step);
    const sm::graph::Tensors behind = values_of(terms);
    const Change forward = change(behind[0], middle[0], middle[1]);
    const Change further = change(middle[0], ahead[0], middle[1]);
    double predicted = 0;
    for (std::size_t i = 2; i < terms.size(); i += 2) predicted += change(behind[i], ahead[i], middle[i + 1]).total;

    const double allowed = 1e-4 * (forward.terms + further.terms) + 1e-12 * forward.level + 1e-13;
    if (!(std::abs(forward.total - further.total) <= allowed / 2) || !std::isfinite(predicted + allowed))
      return std::nullopt;
    const double measured = forward.total + further.total;
    if (std::abs(measured - predicted) <= allowed) return Verdict{};
    return Verdict{fmt::format("the slope is {}, but the gradient gives {}, for\n{}", measured / 2 / step,
                               predicted / 2 / step, program_.source())};
  }

 private:
  static constexpr double step = 1e-7;
  using Elements = sm::core::Vector<sm::core::Number>;

  struct Change {
    double total = 0;  // of the weighted sum
    double terms = 0;  // the root of its terms' squares
    double level = 0;  // the weighted sum of the magnitudes
  };

  static Change change(const Elements& from, const Elements& to, const Elements& weights) {
    Change sum;
    for (std::size_t i = 0; i < from.size(); ++i) {
      const double term = (to[i].real - from[i].real) * weights[i].real;
      sum = {sum.total + term, std::hypot(sum.terms, term), sum.level + std::abs(to[i].real * weights[i].real)};
    }
    return sum;
  }

  sm::graph::Tensors values_of(const std::vector<Term>& terms) const {
    Program reader(sm::Device::cpu());
    for (const Term& term : terms) reader.outputs.push_back({term, sm::empty<float>(term.shape(), {reader.device})});
    return Oracle(reader).expected();
  }

  void move(double distance) const {
    Draws draws(0);
    for (const View& storage : program_.storages) {
      if (array_of(storage).dtype != sm::DType::f64) continue;
      auto* const elements = reinterpret_cast<double*>(storage.data());
      for (std::int64_t i = 0; i < storage.numel(); ++i)
        elements[i] += distance * static_cast<double>(draws.between(-8, 8)) / 8;
    }
  }

  Program program_;
};

}  // namespace generated
