#pragma once

#include <utility>

namespace smelt::core {

template <class Signature>
class FunctionRef;

/// A callback that is used only during the call that receives it. It allocates nothing and is cheap to compile.
template <class Result, class... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <class Function>
  FunctionRef(const Function& function)
      : function_(&function), call_([](const void* erased, Parameters... arguments) -> Result {
          return (*static_cast<const Function*>(erased))(std::forward<Parameters>(arguments)...);
        }) {}

  Result operator()(Parameters... arguments) const { return call_(function_, std::forward<Parameters>(arguments)...); }

 private:
  const void* function_;
  Result (*call_)(const void*, Parameters...);
};

}  // namespace smelt::core
