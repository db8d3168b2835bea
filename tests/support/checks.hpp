// Compares tensors with expected values, as in `CHECK(same(relu(x), {{3}, {0, 0, 2}}))`.
#pragma once

#include <cmath>
#include <ostream>
#include <smelt/smelt.hpp>
#include <string>
#include <vector>

/// Elements on the host, in row-major order. A double holds every element exactly, but for an i64 beyond 2^53.
struct Values {
  Values(smelt::Shape extents, std::vector<double> numbers) : shape(std::move(extents)), elements(std::move(numbers)) {}

  template <smelt::Operand E>
  Values(const E& operand) {
    const smelt::Tensor<typename E::value_type>& tensor = operand;
    const auto stored = tensor.to_vector();
    shape = tensor.shape();
    elements.assign(stored.begin(), stored.end());
  }

  smelt::Shape shape;
  std::vector<double> elements;
};

/// True if there is no complaint. Catch2 prints the complaint.
struct Verdict {
  std::string complaint;

  explicit operator bool() const { return complaint.empty(); }
  friend std::ostream& operator<<(std::ostream& stream, const Verdict& verdict) { return stream << verdict.complaint; }
};

/// An element may be off by `absolute + relative * |expected|`.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

/// Shapes must be equal, and so must NaNs and infinities.
inline Verdict near(const Values& actual, const Values& expected, Tolerance tolerance) {
  if (actual.shape != expected.shape || actual.elements.size() != expected.elements.size()) {
    return {fmt::format("the shape is {}, not {} of {}", actual.shape, expected.shape, expected.elements.size())};
  }
  for (std::size_t i = 0; i < actual.elements.size(); ++i) {
    const double got = actual.elements[i];
    const double wanted = expected.elements[i];
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::isinf(wanted) || !(std::abs(got - wanted) <= tolerance.absolute + tolerance.relative * std::abs(wanted))) {
      return {fmt::format("element {} of {} is {}, not {}", i, actual.shape, got, wanted)};
    }
  }
  return {};
}

inline Verdict same(const Values& actual, const Values& expected) { return near(actual, expected, {}); }

/// Whether evaluating an expression, or calling a function, throws a user's error that has `message` in it.
template <class Mistake>
Verdict refused(const Mistake& mistake, const std::string& message) {
  try {
    if constexpr (smelt::Operand<Mistake>) {
      smelt::eval(mistake);
    } else {
      static_cast<void>(mistake());
    }
  } catch (const smelt::InternalError&) {
    throw;
  } catch (const smelt::Error& error) {
    const std::string actual = error.what();
    return {actual.find(message) == std::string::npos ? "the message is: " + actual : ""};
  }
  return {"nothing was thrown"};
}
