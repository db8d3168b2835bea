// The keys and values that attention keeps from step to step, projected, as [batch, heads, keys, head_dim].
#pragma once

#include "smelt/nn/step.hpp"
#include "smelt/ops/padding.hpp"
#include "smelt/ops/sequences.hpp"

namespace smelt::nn {

/// Those that never change, such as an encoder's.
template <FloatElement T = float>
struct StaticCache {
  Lazy<T> keys;
  Lazy<T> values;
};

/// Those of the steps so far.
template <FloatElement T = float>
struct AttentionCache {
  Lazy<T> keys;
  Lazy<T> values;
  /// [batch]: how much of a cache of fixed capacity is filled. If it is undefined, the cache grows.
  Lazy<std::int64_t> length = {};
};

namespace internal {

struct CacheWrite {
  // It is what the index fault blames.
  static constexpr std::string_view name = "MultiheadAttention, whose cache is full";

  static graph::Value lower(graph::Value cache, graph::Value length, graph::Value more) {
    const Shape places{more.shape()[0], 1, more.shape()[2], 1};
    return graph::scatter(cache, 2,
                          reshape(length, {places[0], 1, 1, 1}) + ops::positions_along(cache.graph(), places, 2), more);
  }
};

template <FloatElement T>
AttentionCache<T> extended(const AttentionCache<T>& cache, const StaticCache<T>& more) {
  const Shape held = cache.keys.shape();
  const Shape added = more.keys.shape();
  if (held.rank() != 4 || graph::with_extent(held, 2, added[2]) != added || cache.values.shape() != held) {
    core::fail("MultiheadAttention: the cache's keys {} and values {} do not fit {} of [batch, heads, keys, head_dim]",
               held, cache.values.shape(), added);
  }
  if (!cache.length.defined()) return {concat({cache.keys, more.keys}, 2), concat({cache.values, more.values}, 2)};
  if (cache.length.shape() != Shape{held[0]}) {
    core::fail("MultiheadAttention: the cache's length {} must be [{}]", cache.length.shape(), held[0]);
  }
  return {expr::make_expr(CacheWrite{}, cache.keys, cache.length, more.keys),
          expr::make_expr(CacheWrite{}, cache.values, cache.length, more.values), cache.length + added[2]};
}

/// Which of `keys` each of `queries` must not see, if the first query is at position `start` and `end` keys are there.
/// Those two may be undefined, for zero and all. The result is undefined if no key is hidden.
inline Lazy<bool> hidden_keys(std::int64_t queries, std::int64_t keys, bool is_causal, const Lazy<std::int64_t>& start,
                              const Lazy<std::int64_t>& end) {
  const auto by_sample = [](const Lazy<std::int64_t>& x) { return reshape(x, {-1, 1, 1, 1}); };
  Lazy<std::int64_t> last;
  if (is_causal) last = unsqueeze(positions(queries), 1);
  if (is_causal && start.defined()) last = last + by_sample(start);
  if (end.defined()) last = is_causal ? Lazy(minimum(last, by_sample(end - 1))) : Lazy(by_sample(end - 1));
  return last.defined() ? Lazy(positions(keys) > last) : Lazy<bool>();
}

}  // namespace internal
}  // namespace smelt::nn
