#pragma once

#include <algorithm>

#include "support/checks.hpp"

/// Whether a sample passes the Kolmogorov-Smirnov test, as all but one in a thousand from the distribution do.
template <class Distribution>
bool follows(Values sample, const Distribution& share_below) {
  std::ranges::sort(sample.elements);
  const auto count = static_cast<double>(sample.elements.size());
  double distance = 0;
  for (double rank = 0.5; const double x : sample.elements) {
    distance = std::max(distance, std::abs(share_below(x) - rank++ / count));
  }
  return distance < 1.95 / std::sqrt(count);
}
