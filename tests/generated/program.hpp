// A generated program as it grows: its tensors, its results so far, and the leaves that a step can ask for.
#pragma once

#include <smelt/expr/lowering.hpp>

#include "generated/script.hpp"

namespace generated {

/// Thrown by a step that does not fit the program so far, as an operator's error is.
struct Rejected : sm::Error {
  using sm::Error::Error;
};

[[noreturn]] inline void reject() { throw Rejected("the step does not fit"); }

class Program : public Choices, public Script {
 public:
  struct Output {
    Term value;
    View destination;
  };

  explicit Program(sm::Device where) : device(where) {}

  sm::Device device;
  Content content = Content::quarters;
  std::int64_t most_work = 0;  // the elements of all the nodes of a term
  bool is_smooth = false;      // all floats are f64, for finite differences
  bool has_opened = false;     // it has the step that its theme is about
  std::vector<View> storages;  // every tensor is a view of one of these
  std::vector<Term> terms;     // one for each line
  std::vector<Term> leaves;
  std::vector<Term> results;  // one for each step
  std::vector<Output> outputs;

  sm::DType dtype(const Term& x) const { return dtypes_.at(sm::expr::Walker::tree_of(x).get()); }
  bool is_float(const Term& x) const { return sm::core::is_float(dtype(x)); }

  sm::DType float_type() {
    using enum sm::DType;
    const auto type = pick<sm::DType>({f32, f32, f32, f32, f16, f16, bf16, f64});
    return is_smooth ? f64 : type;
  }

  sm::DType any_type() {
    using enum sm::DType;
    return one_in(4) ? pick<sm::DType>({i32, i64, u8, i8, boolean}) : float_type();
  }

  /// See CALL. A view is written where it is used.
  template <class E>
  auto record(const Call& call, const E& expression) {
    if constexpr (std::is_same_v<E, View>) {
      views_.push_back(expression);
      name(expression, call.written());
      return expression;
    } else {
      return add(as<float>(sm::Lazy<typename E::value_type>(expression)), call.written());
    }
  }

  /// Contiguous memory of its own.
  View storage(sm::DType type, const sm::Shape& shape, Content kind) {
    constexpr const char* names[] = {"quarters", "spread", "special", "sparse", "offset", "wide", "whole", "unset"};
    if (shape.numel() > most_work) reject();
    const int seed = static_cast<int>(storages.size());
    return add_storage(sample_of(type, shape, kind, seed, device),
                       fmt::format("sample<{}>({}, Content::{}, {})", type_name(type), spell(shape),
                                   names[static_cast<int>(kind)], seed));
  }

  /// A new tensor that is contiguous, channels last, permuted, reversed, strided or off its alignment.
  View tensor(sm::DType type, Extents extents, Content kind) {
    Program& program = *this;
    const int rank = static_cast<int>(extents.size());
    const std::size_t layout = rank == 0 ? 0 : weighted({8, 3, 2, 1, 2});
    if (layout == 0) return storage(type, extents, kind);
    if (layout <= 2) {
      Extents order = shuffled_axes(rank);
      if (layout == 1) {
        std::iota(order.begin(), order.end(), 0);
        std::rotate(order.begin() + (rank > 2 ? 1 : 0), order.end() - 1, order.end());
      }
      Extents stored(rank);
      for (int axis = 0; axis < rank; ++axis) stored[order[axis]] = extents[axis];
      const View whole = storage(type, stored, kind);
      return CALL((whole, order), whole.permute(order));
    }
    const std::int64_t axis = rank - between(1, rank);
    if (layout == 3) {
      const View whole = storage(type, extents, kind);
      return CALL((whole, axis), whole.slice(axis, {.step = -1}));
    }
    const std::int64_t step = between(1, 3);
    extents[axis] = extents[axis] * step + 1;
    const View whole = storage(type, extents, kind);
    return CALL((whole, axis, step), whole.slice(axis, {.start = 1, .step = step}));
  }

  /// Such a tensor, or one that repeats along an axis, or a constant.
  Term leaf(sm::DType type, const sm::Shape& shape) {
    Program& program = *this;
    Extents stored = shape.extents();
    if (one_in(12) && !stored.empty()) stored[between(0, shape.rank() - 1)] = 1;
    View view = tensor(type, stored, content);
    if (view.shape() != shape) view = CALL((view, shape), view.expand(shape));
    const bool is_constant = one_in(terms.empty() ? 10 : 3) && !is_smooth;
    return leaves.emplace_back(is_constant ? CALL((view), sm::constant(view)) : add(view, spell(view)));
  }

  Term number(sm::DType type) {
    const double value =
        sm::core::is_float(type) ? pick<double>({1, 0, -1, 0.5, 2, 3, -0.25}) : pick<double>({1, 0, 3});
    const Term x = sm::expr::Scalar<float>{sm::expr::make_scalar(type, sm::core::Number::of(type, value))};
    numbers_.push_back(x);
    dtypes_[sm::expr::Walker::tree_of(x).get()] = type;
    name(x, type == sm::DType::boolean ? spell(value != 0) : spell(value));
    return x;
  }

  Term literal(sm::DType type, double value) {
    const Term beside = terms.front();
    return add(known<float>(beside, value, type),
               fmt::format("known<{}>({}, {})", type_name(type), spell(beside), value));
  }

  /// Integers in [0, limit).
  sm::Lazy<std::int64_t> indices(const sm::Shape& shape, std::int64_t limit) {
    Program& program = *this;
    if (limit < 1 || shape.numel() > most_work) reject();
    const sm::DType type = one_in(4) ? sm::DType::i32 : sm::DType::i64;
    const int seed = static_cast<int>(storages.size());
    const View view = add_storage(ranks_of(type, shape, limit, seed, device),
                                  fmt::format("ranks<{}>({}, {}, {})", type_name(type), spell(shape), limit, seed));
    const Term stored = one_in(3) ? CALL((view), sm::constant(view)) : add(view, spell(view));
    const Term one = sm::expr::Scalar<float>{sm::expr::make_scalar(type, {0, 1})};
    return as<std::int64_t>(add(stored - one, spell(stored) + " - 1"));
  }

  /// An earlier term of the type of `x` whose shape broadcasts with its shape, or else a new leaf or a number.
  Term partner(const Term& x) {
    const sm::Shape shape = x.shape();
    const std::size_t kind = weighted({2, 4, 5});
    if (kind == 0) return number(dtype(x));
    std::vector<Term> fitting;
    for (const Term& other : terms) {
      const bool fits = sm::core::broadcasts_to(other.shape(), shape) || sm::core::broadcasts_to(shape, other.shape());
      if (fits && dtype(other) == dtype(x) && spell(other) != spell(x)) fitting.push_back(other);
    }
    if (kind == 2 && !fitting.empty()) return pick<Term>(fitting);
    Extents extents = shape.extents();
    const bool is_whole = coin();
    for (std::int64_t& extent : extents) extent = is_whole || coin() ? extent : 1;
    return leaf(dtype(x), extents);
  }

  Term cast(const Term& x, sm::DType type) {
    if (dtype(x) == type) return x;
    const std::string text = fmt::format("sm::cast<{}>({})", type_name(type), spell(x));
    return add(sm::core::with_element_type(type, [&]<class T>(T) { return as<float>(sm::Lazy<T>(sm::cast<T>(x))); }),
               text);
  }

  Term as_floats(const Term& x) { return is_float(x) ? x : cast(x, float_type()); }
  Term as_numbers(const Term& x) { return dtype(x) != sm::DType::boolean ? x : cast(x, sm::DType::i32); }

  void finish() {
    std::vector<std::string> assignments;
    assignments.reserve(outputs.size());
    for (const auto& [value, destination] : outputs) {
      assignments.push_back(fmt::format("sm::assign({}, {})", spell(destination), spell(value)));
    }
    source_ += fmt::format("sm::eval({});\n", fmt::join(assignments, ", "));
  }

 private:
  View add_storage(sm::core::ArrayHandle array, const std::string& text) {
    storages.push_back(sm::core::Access::make<View>(std::move(array)));
    declare(storages.back(), text);
    return storages.back();
  }

  Term add(const Term& x, const std::string& text) {
    terms.push_back(x);
    declare(x, text);
    sm::expr::Recording recording;
    sm::expr::record(recording, x);
    recording.finish();
    sm::graph::Graph graph;
    const sm::graph::Value value = recording.lower(graph)[0];
    std::int64_t work = 0;
    for (sm::graph::NodeId id = 0; id < graph.size(); ++id) work += graph[id].shape.numel();
    if (work > most_work || value.rank() > 6) reject();
    dtypes_[sm::expr::Walker::tree_of(x).get()] = value.dtype();
    return x;
  }

  std::map<const void*, sm::DType> dtypes_;
  // They are known by their addresses, so they must stay.
  std::vector<View> views_;
  std::vector<Term> numbers_;
};

}  // namespace generated
