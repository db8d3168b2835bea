// A user's functions with the names of Smelt's operators. The overloads that explain mistakes must not take their calls
// or make them ambiguous. Compilers order templates differently, so check_mistakes and check_nvcc both compile this.
#pragma once

#include <smelt/smelt.hpp>

namespace own_functions {

struct Own {};
using Floats = smelt::Lazy<float>;
using Doubles = smelt::Lazy<double>;
using Bools = smelt::Lazy<bool>;
using Counts = smelt::Lazy<std::int32_t>;

// Each of these takes no argument, or converts every one.
template <class T>
Own rand();
template <class T = float>
Own zeros();
template <class... Values>
Own max(const Values&...);
template <class T>
Own cast(std::string_view text);
template <class T>
Own ones(const smelt::Shape& shape);
template <class T = double>
Own sum(std::span<const float> values, T start = 0);
template <class... Others>
Own log(std::string_view text, const Others&...);
template <class T = float>
Own exp(const Counts& x);
template <class T = float>
Own conv2d(const Floats& x);
template <class T = double>
Own maximum(const Floats& a, const Doubles& b);
template <class T = double>
Own nll_loss(const Floats& input, const Floats& target);
template <class T = double>
Own where(const Bools& condition, const Floats& a, const Doubles& b);

template <class T>
Own square(T value);
Own softmax(const Floats& x);

}  // namespace own_functions

namespace users_code {

using namespace smelt;
using namespace own_functions;

template <class Result>
concept IsOwn = std::is_same_v<Result, Own>;

extern Tensor<float> x;
extern Tensor<double> wide;
extern Tensor<std::int32_t> counts;
extern Tensor<bool> mask;
extern std::vector<float> numbers;

static_assert(IsOwn<decltype(rand<int>())>);
static_assert(IsOwn<decltype(zeros())>);
static_assert(IsOwn<decltype(max())>);
static_assert(IsOwn<decltype(max("a", 2))>);
static_assert(IsOwn<decltype(cast<unsigned>("1"))>);
static_assert(IsOwn<decltype(ones<unsigned>({2, 3}))>);
static_assert(IsOwn<decltype(sum(numbers))>);
static_assert(IsOwn<decltype(log("started"))>);
static_assert(IsOwn<decltype(exp(counts))>);
static_assert(IsOwn<decltype(conv2d(x))>);
static_assert(IsOwn<decltype(maximum(x, wide))>);
static_assert(IsOwn<decltype(nll_loss(x, x))>);
static_assert(IsOwn<decltype(where(mask, x, wide))>);
static_assert(IsOwn<decltype(square(3))>);
static_assert(IsOwn<decltype(square(mask))>);
static_assert(IsOwn<decltype(softmax(x))>);

// Smelt's operators keep the calls that they fit.
static_assert(Operand<decltype(exp(x))>);
static_assert(Operand<decltype(sum(x))>);
static_assert(Operand<decltype(conv2d(x, x, {.stride = 2}))>);

/// A refused call is no error inside `requires`, with any compiler.
template <class X>
concept HasLog1p = requires(X value) { log1p(value); };
static_assert(HasLog1p<Tensor<float>> && !HasLog1p<Tensor<std::int32_t>>);

}  // namespace users_code
