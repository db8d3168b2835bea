// Containers of stages. A stage is a module, or any function of expressions. The modules that a lambda captures are not
// registered through it.
#pragma once

#include <functional>

#include "smelt/nn/collections.hpp"

namespace smelt::nn {
namespace internal {

template <class Stage>
struct Named {
  std::string name;
  Stage stage;

  auto operator()(const auto& x) const { return stage(x); }
};

/// A function takes a place among the children too, as PyTorch's module for it would.
template <class Stage>
Module module_of(const Stage& stage) {
  if constexpr (std::derived_from<Stage, Module>) {
    named_state(stage);
    return stage;
  } else {
    return Module("Function");
  }
}

template <class Input>
Input through(const Input& x) {
  return x;
}

/// Each stage takes whatever the one before gives, such as a list.
template <class Input, class First, class... Others>
auto through(const Input& x, const First& first, const Others&... others) {
  if constexpr (!std::invocable<const First&, const Input&>) {
    static_assert(std::invocable<const First&, const Input&>,
                  "Sequential: a stage cannot take what comes before it. Its operator() must be const, and a model "
                  "that starts from indices is a Sequential<float, std::int64_t>");
    return Lazy<float>();
  } else if constexpr (Operand<std::remove_cvref_t<decltype(first(x))>>) {
    return internal::through(Lazy(first(x)), others...);
  } else {
    return internal::through(first(x), others...);
  }
}

}  // namespace internal

/// Any stage from an expression of `Input` to one of `T`. If it is a module, this is the same module.
template <Element T = float, Element Input = T>
class AnyModule : public Module {
 public:
  template <std::invocable<const Lazy<Input>&> Stage>
    requires(!std::is_same_v<Stage, AnyModule>)
  AnyModule(Stage stage) : Module(internal::module_of(stage)), function_(std::move(stage)) {}

  Lazy<T> operator()(const Lazy<Input>& x) const { return function_(x); }

 private:
  std::function<Lazy<T>(const Lazy<Input>&)> function_;
};

/// A stage of a `Sequential` that has this name in place of its position.
template <class Stage>
internal::Named<Stage> named(std::string name, Stage stage) {
  return {std::move(name), std::move(stage)};
}

/// Passes an expression of `Input` through its stages in turn, the last of which gives one of `T`.
template <Element T = float, Element Input = T>
class Sequential : public Module {
 public:
  template <class... Stages>
  explicit Sequential(Stages... stages) : Module("Sequential") {
    (add_stage(stages), ...);
    head_ = [... all = std::move(stages)](const Lazy<Input>& x) { return internal::through(x, all...); };
  }

  /// Adds a stage from `T` to `T`.
  template <class Stage>
  void push_back(Stage stage) const {
    add_stage(stage);
    tail_->emplace_back(std::move(stage));
  }

  std::size_t size() const { return internal::Access::state(*this)->children.size(); }

  Lazy<T> operator()(const Lazy<Input>& x) const {
    Lazy<T> y = head_(x);
    for (const auto& stage : *tail_) y = stage(y);
    return y;
  }

 private:
  using Tail = std::vector<std::function<Lazy<T>(const Lazy<T>&)>>;

  template <class Stage>
  void add_stage(const Stage& stage) const {
    add(std::to_string(size()), internal::module_of(stage));
  }
  template <class Stage>
  void add_stage(const internal::Named<Stage>& named) const {
    add(named.name, internal::module_of(named.stage));
  }

  std::function<Lazy<T>(const Lazy<Input>&)> head_;
  std::shared_ptr<Tail> tail_ = std::make_shared<Tail>();
};

/// Gives back whatever it is given.
class Identity : public Module {
 public:
  Identity() : Module("Identity") {}

  auto operator()(auto x) const { return x; }
};

}  // namespace smelt::nn
