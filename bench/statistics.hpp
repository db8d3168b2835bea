#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

/// The middle sample by `key`, or the later of two.
template <class Sample, class Key = std::identity>
Sample median(std::vector<Sample> samples, Key key = {}) {
  std::ranges::sort(samples, {}, key);
  return samples.at(samples.size() / 2);
}

inline double geometric_mean(const std::vector<double>& ratios) {
  double logarithms = 0;
  for (const double ratio : ratios) logarithms += std::log(ratio);
  return std::exp(logarithms / static_cast<double>(ratios.size()));
}
