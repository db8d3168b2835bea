// Expression templates: a typed tree that holds its operands and options by value.
#pragma once

#include <memory>
#include <tuple>

#include "smelt/core/tensor.hpp"
#include "smelt/expr/evaluation.hpp"
#include "smelt/expr/options.hpp"

namespace smelt {

/// New operators go here. Argument-dependent lookup does not follow a using-directive, so none can take over a user's
/// unqualified call of their own function of that name.
namespace functions {}
using namespace functions;

namespace expr {

/// The friend of every operand, through which it is recorded.
struct Walker {
  template <Element T>
  static void walk(Recording& recording, const Tensor<T>& tensor) {
    recording.tensor(core::Access::array(tensor));
  }

  template <class E>
  static auto walk(Recording& recording, const E& operand) -> decltype(operand.record_into(recording)) {
    operand.record_into(recording);
  }

  template <class L>
  static const std::shared_ptr<const ErasedTree>& tree_of(const L& lazy) {
    if (!lazy.defined()) core::fail("the Lazy is undefined: it was default-constructed or moved from");
    return lazy.tree_;
  }

  template <class L>
  static L make_lazy(std::shared_ptr<const ErasedTree> tree) {
    L lazy;
    lazy.tree_ = std::move(tree);
    return lazy;
  }
};

template <class E>
void record(Recording& recording, const E& operand) {
  Walker::walk(recording, operand);
}

}  // namespace expr

/// A tensor, a constant or an expression.
template <class E>
concept Operand = Element<typename E::value_type> &&
                  requires(expr::Recording& recording, const E& e) { expr::Walker::walk(recording, e); };

template <class E>
concept FloatOperand = Operand<E> && FloatElement<typename E::value_type>;

template <class E>
concept BoolOperand = Operand<E> && std::is_same_v<typename E::value_type, bool>;

template <class E>
concept NumericOperand = Operand<E> && !BoolOperand<E>;

template <class E, class T>
concept OperandOf = Operand<E> && std::is_same_v<typename E::value_type, T>;

namespace expr {

/// What all expressions have in common.
template <class Derived, Element T>
class Expression {
 public:
  using value_type = T;

  /// Throws if the operands do not fit together.
  Shape shape() const {
    Recording recording;
    record(recording, self());
    return recording.result_shape();
  }
  int rank() const { return self().shape().rank(); }
  std::int64_t numel() const { return self().shape().numel(); }

  /// Evaluates into a new tensor.
  operator Tensor<T>() const {
    Recording recording;
    record(recording, self());
    core::ArrayHandle result;
    evaluate(recording, {&result, 1});
    return core::Access::make<Tensor<T>>(std::move(result));
  }

  /// One element, in the index notation of `compute`.
  template <class... Indices>
  auto operator()(const Indices&... indices) const {
    return core::TensorHooks<T>::element(self(), indices...);
  }

  SMELT_REFUSE("an expression is not a truth value: ask eval(any(e)).item(), choose with where(), combine with & and |",
               explicit operator bool() const);
  SMELT_REFUSE("an expression has no elements yet: write smelt::eval(e).item()", core::Refused item() const);
  SMELT_REFUSE("an expression has no elements yet: write smelt::eval(e).to_vector()", core::Refused to_vector() const);
  SMELT_REFUSE("an expression has no elements yet: keep smelt::eval(e) in a Tensor", core::Refused data() const);

 private:
  const Derived& self() const { return static_cast<const Derived&>(*this); }
};

/// An operator's result has its first operand's type, unless it declares `Result`.
template <class Op, class... Types>
struct ResultOf {
  using type = std::tuple_element_t<0, std::tuple<Types...>>;
};

template <class Op, class... Types>
  requires requires { typename Op::template Result<Types...>; }
struct ResultOf<Op, Types...> {
  using type = typename Op::template Result<Types...>;
};

/// `Op::lower` takes its operands one by one or as a span; with none, it takes the graph.
template <class Op, std::size_t... positions>
graph::Value lower_op(const void* erased, graph::Graph& graph, std::span<const graph::Value> operands) {
  const Op& op = *static_cast<const Op*>(erased);
  if constexpr (sizeof...(positions) == 0) {
    return op.lower(graph);
  } else if constexpr (requires { op.lower(operands); }) {
    return op.lower(operands);
  } else {
    return op.lower(operands[positions]...);
  }
}

template <class Op>
consteval std::string_view name_of_op() {
  if constexpr (requires { Op::name; }) return Op::name;
  return "";
}

template <class Op, std::size_t... positions>
inline constexpr Operation operation_of{name_of_op<Op>(), lower_op<Op, positions...>};

template <std::size_t position, class E>
struct Slot {
  E operand;
};

/// An operator with its operands. It is a plain aggregate, since a std::tuple for each node is slow to compile.
template <class Op, class Positions, class... Operands>
struct Tree;

template <class Op, std::size_t... positions, class... Operands>
struct Tree<Op, std::index_sequence<positions...>, Operands...> : Slot<positions, Operands>... {
  Op op;

  void record_into(Recording& recording) const {
    const int before = recording.depth();
    (record(recording, Slot<positions, Operands>::operand), ...);
    recording.apply(operation_of<Op, positions...>, &op, recording.depth() - before);
    record_option(recording, op);
  }
};

}  // namespace expr

/// An operator applied to operands. Nothing is computed until it becomes a tensor, and it reads its tensors then.
template <class Op, class... Operands>
class [[nodiscard]] Expr
    : public expr::Expression<Expr<Op, Operands...>,
                              typename expr::ResultOf<Op, typename Operands::value_type...>::type> {
 public:
  template <class... Sources>
  Expr(Op&& op, Sources&&... operands) : tree_{{std::forward<Sources>(operands)}..., std::move(op)} {}

 private:
  friend expr::Walker;

  void record_into(expr::Recording& recording) const { tree_.record_into(recording); }

  expr::Tree<Op, std::index_sequence_for<Operands...>, Operands...> tree_;
};

/// Any expression or tensor of `T`, for loops, members and function boundaries. Copying one is cheap.
template <Element T>
class Lazy : public expr::Expression<Lazy<T>, T> {
 public:
  /// An undefined expression, which can only be assigned to.
  Lazy() noexcept = default;
  // Unless these say noexcept, GCC 12 crashes where a template leaves out an aggregate's field of this type.
  ~Lazy() noexcept = default;
  Lazy(const Lazy&) = default;
  Lazy(Lazy&&) noexcept = default;
  Lazy& operator=(const Lazy&) = default;
  Lazy& operator=(Lazy&&) noexcept = default;

  template <OperandOf<T> E>
    requires(!std::is_same_v<E, Lazy>)
  Lazy(E expression) : tree_(expr::ErasedTree::share(new Erased<E>(std::move(expression)))) {}

  bool defined() const { return tree_ != nullptr; }

 private:
  friend expr::Walker;

  void record_into(expr::Recording& recording) const { recording.erased(*expr::Walker::tree_of(*this)); }

  template <class E>
  struct Erased final : expr::ErasedTree {
    explicit Erased(E&& tree) : expression(std::move(tree)) {}
    void record_into(expr::Recording& recording) const override { record(recording, expression); }

    E expression;
  };

  std::shared_ptr<const expr::ErasedTree> tree_;
};

template <Operand E>
Lazy(E) -> Lazy<typename E::value_type>;

namespace expr {

/// An expression of any element type.
using AnyTree = std::shared_ptr<const ErasedTree>;

template <Operand E>
AnyTree erase(const E& operand) {
  return Walker::tree_of(Lazy<typename E::value_type>(operand));
}

template <class E>
inline constexpr int nodes_in = 1;

template <class Op, class... Operands>
inline constexpr int nodes_in<Expr<Op, Operands...>> = (1 + ... + nodes_in<Operands>);

/// A large operand is erased: `x + f(x)` doubles a tree's type at each step, and the build time with it.
template <class E>
using Held = std::conditional_t<(nodes_in<E> > 12), Lazy<typename E::value_type>, E>;

template <class E>
using ElementOf = typename std::remove_cvref_t<E>::value_type;

// The operands are forwarded and not passed by value, since each move of a tree is code in the user's program.
template <class Op, class... Operands>
auto make_expr(Op op, Operands&&... operands) {
  return Expr<Op, Held<std::remove_cvref_t<Operands>>...>(std::move(op), std::forward<Operands>(operands)...);
}

/// `make_expr` for operands that must all have one element type.
template <class Op, class First, class... Others>
auto make_uniform_expr(Op op, First&& first, Others&&... others) {
  static_assert((std::is_same_v<ElementOf<First>, ElementOf<Others>> && ...),
                "the operands have different element types: convert one with smelt::cast<T>()");
  return make_expr(std::move(op), std::forward<First>(first), std::forward<Others>(others)...);
}

/// Any number of operands, for an operator whose `lower` takes a span.
template <Element T>
struct List {
  using value_type = T;

  std::vector<Lazy<T>> operands;

  void record_into(Recording& recording) const {
    for (const Lazy<T>& operand : operands) record(recording, operand);
  }
};

}  // namespace expr
}  // namespace smelt
