// Checks a call, on every device, against a case that tools/references has stored:
//
//   CHECK_CASE("torch/nll_loss", f32 | f64, (Real x, I64 target), nll_loss(x, target));
//
// The inputs have the names that the case gave them. `Real` is a Lazy of each listed type `T` in turn.
// With the first float type, the inputs' gradients are checked too.
#pragma once

#include <map>
#include <memory>

#include "support/catch.hpp"
#include "support/checks.hpp"

namespace cases {

template <class T>
inline constexpr unsigned bit_of = 1U << static_cast<int>(smelt::dtype_of<T>);

inline constexpr unsigned f32 = bit_of<float>;
inline constexpr unsigned f64 = bit_of<double>;
inline constexpr unsigned f16 = bit_of<smelt::Float16>;
inline constexpr unsigned bf16 = bit_of<smelt::BFloat16>;
inline constexpr unsigned u8 = bit_of<std::uint8_t>;
inline constexpr unsigned i32 = bit_of<std::int32_t>;
inline constexpr unsigned i64 = bit_of<std::int64_t>;
inline constexpr unsigned floats = f32 | f64 | f16 | bf16;

// Inputs whose type does not vary.
using F32 = const smelt::Lazy<float>&;
using I8 = const smelt::Lazy<std::int8_t>&;
using U8 = const smelt::Lazy<std::uint8_t>&;
using I32 = const smelt::Lazy<std::int32_t>&;
using I64 = const smelt::Lazy<std::int64_t>&;
using Bool = const smelt::Lazy<bool>&;

struct AnyField {
  template <class Field>
  operator Field() const;
};

template <class Struct, class... Fields>
consteval int count_fields() {
  if constexpr (requires { Struct{Fields{}..., AnyField{}}; }) {
    return count_fields<Struct, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

/// The operands in what a call returns: an operand, or tuples, vectors and structs of them. An undefined Lazy is none.
class Results {
 public:
  template <class... Parts>
  explicit Results(const Parts&... parts) {
    (add(parts), ...);
  }

  /// All in one evaluation.
  std::vector<smelt::core::ArrayHandle> evaluate() const;

  /// The sum of a result's elements, each times its weight.
  smelt::Lazy<double> weighted_sum(std::size_t place, const Values& weights, smelt::Device device) const;

 private:
  template <class T>
  void add_lazy(const smelt::Lazy<T>& result);

  template <class Part>
  void add(const Part& part) {
    [[maybe_unused]] const auto add_all = [&](const auto&... fields) { (add(fields), ...); };
    if constexpr (smelt::Operand<Part>) {
      add_lazy<typename Part::value_type>(part);
    } else if constexpr (requires { part.begin(); }) {
      for (const auto& element : part) add(element);
    } else if constexpr (requires { std::tuple_size<Part>::value; }) {
      std::apply(add_all, part);
    } else if constexpr (count_fields<Part>() == 2) {
      const auto& [a, b] = part;
      add_all(a, b);
    } else if constexpr (count_fields<Part>() == 3) {
      const auto& [a, b, c] = part;
      add_all(a, b, c);
    } else {
      const auto& [a, b, c, d] = part;
      add_all(a, b, c, d);
    }
  }

  struct Result;
  std::vector<std::shared_ptr<const Result>> results_;
};

/// A case's inputs on one device, in the order in which the call lists them.
class Feed {
 public:
  virtual ~Feed() = default;

  template <class Call, class... Types>
  Results into(const Call& call, Results (Call::*)(const smelt::Lazy<Types>&...) const) const {
    return [&]<std::size_t... positions>(std::index_sequence<positions...>) {
      return call(input<Types>(positions)...);
    }(std::index_sequence_for<Types...>());
  }

 private:
  virtual smelt::core::ArrayHandle array(std::size_t position, smelt::DType type) const = 0;

  template <class T>
  smelt::Lazy<T> input(std::size_t position) const {
    return smelt::core::Access::make<smelt::Tensor<T>>(array(position, smelt::dtype_of<T>));
  }
};

class Checker {
 public:
  /// `parameters` is the text of the call's parameter list.
  Checker(const char* name, const char* parameters) : name_(name), parameters_(parameters) {}

  template <unsigned types, class Call>
  Verdict run(const Call& call) {
    if constexpr ((types & f32) != 0) run_as(float{}, call);
    if constexpr ((types & f64) != 0) run_as(double{}, call);
    if constexpr ((types & f16) != 0) run_as(smelt::Float16{}, call);
    if constexpr ((types & bf16) != 0) run_as(smelt::BFloat16{}, call);
    if constexpr ((types & u8) != 0) run_as(std::uint8_t{}, call);
    if constexpr ((types & i32) != 0) run_as(std::int32_t{}, call);
    if constexpr ((types & i64) != 0) run_as(std::int64_t{}, call);
    return verdict_;
  }

 private:
  using ErasedCall = Results (*)(const void* call, const Feed& feed);

  template <class T, class Call>
  void run_as(T, const Call& call) {
    run_on_devices(smelt::dtype_of<T>, &call, [](const void* erased, const Feed& feed) {
      return static_cast<const Call*>(erased)->template operator()<T>(feed);
    });
  }

  void run_on_devices(smelt::DType type, const void* call, ErasedCall invoke);

  const char* name_;
  const char* parameters_;
  int types_run_ = 0;
  bool gradients_are_checked_ = false;
  Verdict verdict_;
};

/// The names of all stored cases.
std::vector<std::string> stored_names();
Values first_result_of(const std::string& name);

struct Stored {
  std::map<std::string, Values> inputs;
  std::vector<Values> results;
};
Stored stored(const std::string& name);

}  // namespace cases

/// What CHECK_CASE checks. It is a macro so that the inputs are named once and the call is written as a user would.
#define CASE_VERDICT(name, types, parameters, ...)                                                     \
  [&] {                                                                                                \
    using namespace cases;                                                                             \
    using namespace smelt;                                                                             \
    return Checker(name, #parameters).run<types>([&]<class T>(const Feed& case_feed) {                 \
      using Real [[maybe_unused]] = const Lazy<T>&;                                                    \
      const auto case_call = [&] parameters -> cases::Results { return cases::Results(__VA_ARGS__); }; \
      return case_feed.into(case_call, &decltype(case_call)::operator());                              \
    });                                                                                                \
  }()

#define CHECK_CASE(...) cases::report(__FILE__, __LINE__, CASE_VERDICT(__VA_ARGS__))

/// Stands for its call, and tells documentation_test.cpp that the test around it checks that row of the migration page.
/// It is for operators that draw random numbers, whose values no peer can give.
#define RANDOM_CASE(name, ...) (__VA_ARGS__)

/// The same for a call that makes or uses a module.
#define MODULE_CASE(...) (__VA_ARGS__)

/// The result of a case, for a test that has a tolerance of its own.
#define STORED_RESULT(name) cases::first_result_of(name)

namespace cases {

inline void report(const char* file, int line, const Verdict& verdict) {
  INFO("the case at " << file << ":" << line);
  CHECK(verdict);
}

}  // namespace cases
