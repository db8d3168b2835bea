// Winograd's minimal filtering along one axis: m results of a filter of r taps, from m + r - 1 products.
//
//   results = transform_output(transform_input(inputs) * transform_filter(taps))
//
// The products are values of a polynomial at 0, at pairs of opposite points, and at infinity. The two of a pair share
// their even and odd parts, which halves the arithmetic.
#pragma once

#include <cmath>

#include "smelt/schedule/language.hpp"

namespace smelt::schedule::cpu {

class ToomCook {
 public:
  using Registers = core::Vector<Register>;

  /// Of 4 or 6 `points`. With 5/8 and 3/2 the worst error is about a quarter of what it is with 1 and 2.
  ToomCook(int points, std::int64_t taps)
      : results_(points + 1 - taps), pairs_(points == 4 ? Numbers{1.0} : Numbers{0.625, 1.5}) {}

  Registers transform_input(const Registers& inputs) const {
    Registers values{combine(vanishing_at_pairs_but(0), inputs, 0, 2)};
    for (const double point : pairs_) {
      const Register even = combine(vanishing_at_pairs_but(point), inputs, 2, 2);
      const Register odd = combine(vanishing_at_pairs_but(point), inputs, 1, 2);
      for (const double side : {point, -point}) values.push_back(add_multiple(even, side, odd));
    }
    values.push_back(combine(vanishing_at_pairs_but(0), inputs, 1, 2));
    return values;
  }

  Registers transform_filter(const Registers& taps) const {
    Numbers points{0.0};
    for (const double point : pairs_) points.insert(points.end(), {point, -point});
    Registers values;
    for (const double point : points) {
      Numbers weights{1.0};
      for (const double other : points) weights[0] /= other == point ? 1 : point - other;
      while (weights.size() < taps.size() && point != 0) weights.push_back(weights.back() * point);
      values.push_back(combine(weights, taps, 0, 1));
    }
    values.push_back(taps.back());
    return values;
  }

  Registers transform_output(const Registers& products) const {
    Registers results;
    for (std::int64_t power = 0; power < results_; ++power) {
      Registers terms;
      Numbers weights;
      for (std::size_t pair = 0; pair < pairs_.size(); ++pair) {
        terms.push_back(add_multiple(products[2 * pair + 1], power % 2 == 0 ? 1 : -1, products[2 * pair + 2]));
        weights.push_back(std::pow(pairs_[pair], power));
      }
      if (power == 0 || power == results_ - 1) {
        terms.push_back(power == 0 ? products.front() : products.back());
        weights.push_back(1);
      }
      results.push_back(combine(weights, terms, 0, 1));
    }
    return results;
  }

 private:
  using Numbers = core::Vector<double>;

  /// The coefficients of the product of x^2 - point^2, for each even power from 0 up.
  Numbers vanishing_at_pairs_but(double spared) const {
    Numbers product{1.0};
    for (const double point : pairs_) {
      if (point == spared) continue;
      product.insert(product.begin(), 0.0);
      for (std::size_t power = 0; power + 1 < product.size(); ++power)
        product[power] -= point * point * product[power + 1];
    }
    return product;
  }

  static Register add_multiple(Register sum, double weight, Register term) {
    return weight == 1 ? sum + term : weight == -1 ? sum - term : fma(term, weight, sum);
  }

  /// The sum of `weights[i] * terms[first + i * step]`, starting from the last, whose weight is often 1.
  static Register combine(const Numbers& weights, const Registers& terms, std::size_t first, std::size_t step) {
    Register sum = terms[first + (weights.size() - 1) * step];
    if (weights.back() != 1) sum = sum * weights.back();
    for (std::size_t i = weights.size() - 1; i-- > 0;) sum = add_multiple(sum, weights[i], terms[first + i * step]);
    return sum;
  }

  std::int64_t results_;
  Numbers pairs_;
};

}  // namespace smelt::schedule::cpu
