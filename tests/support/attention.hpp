// Attention and its gradients from their definitions, in plain loops. Tensors are [heads, sequence, features].
#pragma once

#include <numeric>
#include <span>

#include "support/reference.hpp"

struct PlainAttention {
  /// `bias` broadcasts to the scores, and is minus infinity where a key is hidden. The keys and values may have fewer
  /// heads. `dy` is the cotangent of the result.
  PlainAttention(const Values& q, const Values& k, const Values& v, const Values& bias, const Values& dy)
      : y(zeros(dy)), dq(zeros(q)), dk(zeros(k)), dv(zeros(v)), dbias(zeros(bias)) {
    const std::int64_t keys = k.shape[1];
    const double scale = 1 / std::sqrt(static_cast<double>(q.shape[2]));
    for_each_point({q.shape[0], q.shape[1]}, [&](const Point& query) {
      const std::int64_t shared = query[0] / (q.shape[0] / k.shape[0]);
      const auto of_query = [&](auto& tensor) { return line(tensor, query[0], query[1]); };
      std::vector<double> weights(keys);
      for (std::int64_t j = 0; j < keys; ++j) {
        weights[j] = dot(of_query(q), line(k, shared, j)) * scale + at(bias, {query[0], query[1], j});
      }
      const double largest = largest_of(weights);
      if (largest == -infinity) return;
      for (double& weight : weights) weight = std::exp(weight - largest);
      const double total = total_of(weights);
      double mean = 0;
      for (std::int64_t j = 0; j < keys; ++j) mean += (weights[j] /= total) * dot(of_query(dy), line(v, shared, j));
      for (std::int64_t j = 0; j < keys; ++j) {
        const double slope = weights[j] * (dot(of_query(dy), line(v, shared, j)) - mean);
        add(of_query(y), weights[j], line(v, shared, j));
        add(line(dv, shared, j), weights[j], of_query(dy));
        add(of_query(dq), slope * scale, line(k, shared, j));
        add(line(dk, shared, j), slope * scale, of_query(q));
        dbias.elements[position_in(bias.shape, {query[0], query[1], j})] += slope;
      }
    });
  }

  Values y;
  Values dq;
  Values dk;
  Values dv;
  Values dbias;

 private:
  static Values zeros(const Values& like) {
    return mapped(like, [](double) { return 0; });
  }

  template <class Tensor>
  static auto line(Tensor& tensor, std::int64_t head, std::int64_t position)
      -> std::span<std::remove_reference_t<decltype(tensor.elements[0])>> {
    return std::span(tensor.elements).subspan((head * tensor.shape[1] + position) * tensor.shape[2], tensor.shape[2]);
  }

  static double dot(std::span<const double> a, std::span<const double> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  static void add(std::span<double> sums, double factor, std::span<const double> terms) {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
  }
};
