// An equation becomes a series of products of two operands, each summed over the labels that no other one needs:
//
//   "ij,jk,k->i"      =>      t[j] = sum over k of b[j, k] * c[k];      y[i] = sum over j of a[i, j] * t[j]
#pragma once

#include <algorithm>

#include "smelt/graph/reindex.hpp"
#include "smelt/graph/rounded_operands.hpp"
#include "smelt/ops/einsum.hpp"

namespace smelt::ops {

class EinsumWriter {
 public:
  EinsumWriter(std::string_view equation, std::span<const Value> operands) : equation_(equation) {
    std::string text(equation);
    core::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    const std::string inputs = text.substr(0, arrow);
    if (const auto terms = std::count(inputs.begin(), inputs.end(), ',') + 1; terms != std::ssize(operands)) {
      refuse(core::format("has {} operands, but {} were given", terms, operands.size()));
    }
    std::size_t start = 0;
    for (const Value operand : operands) {
      const std::size_t end = std::min(inputs.find(',', start), inputs.size());
      add_operand(inputs.substr(start, end - start), operand);
      start = end + 1;
    }
    set_output(arrow == std::string::npos ? implicit_output(inputs) : text.substr(arrow + 2));
  }

  Value write() {
    for (std::size_t i = 0; i < factors_.size() && factors_.size() > 1; ++i) {
      factors_[i] = contract(factors_[i], nullptr, needed_of(i, i));
    }
    while (factors_.size() > 2) {
      const auto [first, second] = cheapest_pair();
      factors_[first] = contract(factors_[first], &factors_[second], needed_of(first, second));
      factors_.erase(factors_.begin() + static_cast<std::ptrdiff_t>(second));
    }
    return contract(factors_[0], factors_.size() == 2 ? &factors_[1] : nullptr, output_).value;
  }

 private:
  // A label is a letter, or counts the axes under an ellipsis from its last one, starting at `first_unnamed`.
  using Labels = core::Vector<int>;
  static constexpr int first_unnamed = 128;

  struct Factor {
    Value value;
    Labels labels;  // of its axes; one may repeat
  };

  [[noreturn]] void refuse(const std::string& reason) const { core::fail("einsum: \"{}\" {}", equation_, reason); }

  static bool has(const Labels& labels, int label) { return std::count(labels.begin(), labels.end(), label) > 0; }
  static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

  /// The labels of a term whose ellipsis, if it has one, stands for `unnamed` axes.
  Labels parse(const std::string& term, int unnamed) const {
    Labels labels;
    const std::size_t dots = term.find("...");
    for (std::size_t i = 0; i < term.size(); ++i) {
      if (i == dots) {
        for (int axis = unnamed - 1; axis >= 0; --axis) labels.push_back(first_unnamed + axis);
        i += 2;
      } else if (is_letter(term[i])) {
        labels.push_back(term[i]);
      } else {
        refuse(core::format("has the term \"{}\", which may hold only letters and one \"...\"", term));
      }
    }
    return labels;
  }

  void add_operand(const std::string& term, Value operand) {
    const Labels labels = parse(term, operand.rank() - static_cast<int>(parse(term, 0).size()));
    if (std::ssize(labels) != operand.rank()) {
      refuse(core::format("has the term \"{}\" for an operand {} of {} axes", term, operand.shape(), operand.rank()));
    }
    Factor factor{operand, {}};
    std::vector<std::int64_t> extents;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      const int label = labels[axis];
      const std::int64_t extent = operand.shape()[axis];
      if (label >= std::ssize(extents_)) extents_.resize(label + 1, 1);
      const std::int64_t own = operand.shape()[std::find(labels.begin(), labels.end(), label) - labels.begin()];
      if (extent != own || (extent != 1 && extents_[label] != 1 && extents_[label] != extent)) {
        const std::string which = label < first_unnamed ? std::string(1, static_cast<char>(label)) : "an axis of ...";
        refuse(core::format("gives {} the extents {} and {}", which, extent != own ? own : extents_[label], extent));
      }
      named_.push_back(label);
      // An axis of extent 1 broadcasts, so the operand is as well without it.
      if (extent == 1) continue;
      extents_[label] = extent;
      extents.push_back(extent);
      factor.labels.push_back(label);
    }
    factor.value = graph::reshape(operand, extents);
    factors_.push_back(std::move(factor));
  }

  static std::string implicit_output(const std::string& inputs) {
    std::string term = "...";
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (is_letter(letter) && std::count(inputs.begin(), inputs.end(), letter) == 1) term += letter;
    }
    return term;
  }

  void set_output(const std::string& term) {
    for (const int label : parse(term, static_cast<int>(extents_.size()) - first_unnamed)) {
      const auto letter = static_cast<char>(label);
      if (!has(named_, label)) refuse(core::format("has {} in its result, but in no operand", letter));
      if (has(output_, label)) refuse(core::format("has {} twice in its result", letter));
      output_.push_back(label);
    }
  }

  /// `labels`, and then those of `more` that are not among them.
  static Labels joined(Labels labels, const Labels& more) {
    for (const int label : more) {
      if (!has(labels, label)) labels.push_back(label);
    }
    return labels;
  }

  /// The labels of two factors that the result or another factor has too.
  Labels needed_of(std::size_t first, std::size_t second) const {
    Labels elsewhere = output_;
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      if (i != first && i != second) elsewhere = joined(std::move(elsewhere), factors_[i].labels);
    }
    Labels needed;
    for (const int label : joined(joined({}, factors_[first].labels), factors_[second].labels)) {
      if (has(elsewhere, label)) needed.push_back(label);
    }
    return needed;
  }

  double size_of(const Labels& labels) const {
    double size = 1;
    for (const int label : labels) size *= static_cast<double>(extents_[label]);
    return size;
  }

  /// The two whose product frees the most memory, or else takes the fewest multiplications.
  std::pair<std::size_t, std::size_t> cheapest_pair() const {
    std::pair<std::size_t, std::size_t> best{0, 1};
    std::pair least{__builtin_inf(), 0.0};
    for (std::size_t second = 1; second < factors_.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        const Labels& a = factors_[first].labels;
        const Labels& b = factors_[second].labels;
        const std::pair cost{size_of(needed_of(first, second)) - size_of(a) - size_of(b), size_of(joined(a, b))};
        if (cost >= least) continue;
        least = cost;
        best = {first, second};
      }
    }
    return best;
  }

  /// A factor with an axis for each of `all`, of extent 1 where it lacks the label. A repeated label reads a diagonal.
  Value spread(const Factor& factor, const Labels& all) const {
    std::vector<std::int64_t> extents(all.size(), 1);
    graph::Indices indices;
    for (const int label : factor.labels) {
      const auto axis = static_cast<int>(std::find(all.begin(), all.end(), label) - all.begin());
      extents[axis] = extents_[label];
      indices.emplace_back(graph::Variable{axis, extents[axis]});
    }
    return graph::reindex(factor.value, extents, indices);
  }

  /// A factor, or the product of two, summed over all labels but `kept`.
  Factor contract(const Factor& a, const Factor* b, const Labels& kept) const {
    const Labels all = joined(joined(kept, a.labels), b != nullptr ? b->labels : Labels());
    const auto factor = [&](const Factor& each) { return spread({graph::rounded(each.value), each.labels}, all); };
    const Value product = b != nullptr ? factor(a) * factor(*b) : spread(a, all);
    const Value total = graph::sum(product, axes_from(product, static_cast<int>(kept.size())));
    std::vector<std::int64_t> extents = total.shape().extents();
    extents.resize(kept.size());
    const Value result = graph::reshape(total, extents);
    return {b != nullptr ? graph::with_rounded_cotangent(result) : result, kept};
  }

  std::string_view equation_;
  core::Vector<Factor> factors_;
  std::vector<std::int64_t> extents_;  // by label
  Labels named_;
  Labels output_;
};

SMELT_INLINE Value Einsum::lower(std::span<const Value> operands) const {
  return EinsumWriter(equation, operands).write();
}

}  // namespace smelt::ops
