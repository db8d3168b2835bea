// ONNX Runtime's attention and rotary embeddings, as its CPU kernels define them.
#pragma once

#include "smelt/io/onnx/operators/attention.hpp"
#include "smelt/io/onnx/operators/indexing.hpp"

namespace smelt::io::onnx {

/// A scale of 0 asks for the usual one.
inline double stated_scale(const Call& call, Value query) {
  return call.real("scale", 0) != 0 ? call.real("scale", 0) : usual_scale(query);
}

/// Turns x [batch, heads, sequence, features] by the rows `ids` [batch, sequence] of an input and the one after it.
inline Value rotated_by_cache(const Call& call, Value x, Value ids, int cosines, bool is_interleaved) {
  const auto rows = [&](int input) { return ops::Embedding{}.lower(call.ranked(input, 2, 2), ids); };
  const std::int64_t stated = call.integer("rotary_embedding_dim", 0);
  const std::int64_t width = stated != 0 ? stated : 2 * call.ranked(cosines, 2, 2).shape()[1];
  return rotated(x, slice(rows(cosines), 2, 0, width / 2), slice(rows(cosines + 1), 2, 0, width / 2), width,
                 is_interleaved);
}

/// The positions [1, sequence] from the first element of `start` on.
inline Value positions_from(Value start, Value x) {
  return along(counting(x.graph(), x.shape()[2]), 1, 2) + select(along(as_indices(start), 0, 1), 0, 0);
}

inline Value contrib_rotary_embedding(const Call& call) {
  if (call.flag("is_packed_batching")) core::fail("packed batching is not supported");
  if (call.real("scale", 1) != 1) core::fail("a scale other than 1 is not supported");
  Value x = call.ranked(0, 3, 4);
  if (x.rank() == 3) {
    const std::int64_t head = ops::at_least(x, "size of a head", 2 * call.ranked(2, 2, 2).shape()[1], 1);
    const std::int64_t stated = call.integer("num_heads", 0);
    x = split_heads(x, ops::at_least(x, "num_heads", stated != 0 ? stated : x.shape()[2] / head, 1));
  }
  const Value ids = call[1].shape().numel() == 1 ? positions_from(call[1], x) : as_indices(call.ranked(1, 2, 2));
  return like_input(call, rotated_by_cache(call, x, ids, 2, call.flag("interleaved")));
}

/// Which keys are padding, over [batch, 1, queries, keys], from each row's length or from a mask that is 0 for them.
inline Value is_padding(Value mask, Value key) {
  if (core::is_float(mask.dtype()) || mask.dtype() == DType::boolean) {
    core::fail("the key_padding_mask is of {}, but must be of integers", mask.dtype());
  }
  if (mask.rank() == 1) {
    const Value lengths = as_indices(ops::require_shape(mask, "key_padding_mask", {key.shape()[0]}));
    return map(MapOp::less_equal, along(lengths, 0, 4), counting(key.graph(), key.shape()[2]));
  }
  return map(MapOp::less_equal, mask.rank() == 2 ? unsqueeze(unsqueeze(mask, 1), 1) : unsqueeze(mask, 1), 0);
}

inline Data multi_head_attention(const Call& call) {
  std::int64_t biased = 0;
  const auto projected = [&](int input) {
    Value x = call.ranked(input, 3, input == 0 ? 3 : 4);
    // Keys and values of four axes are a cache, which has had its bias.
    if (x.rank() == 4) return x;
    if (call.has(3)) {
      const std::int64_t first = std::exchange(biased, biased + x.shape()[2]);
      x = x + ops::require_shape(slice(call.ranked(3, 1, 1), 0, first, biased), "part of the bias", {x.shape()[2]});
    }
    return split_heads(x, heads_in(call, "num_heads"));
  };
  const auto with_past = [&](Value x, int past) {
    return call.has(past) ? concat({call.ranked(past, 4, 4), x}, 2) : x;
  };
  const Value query = projected(0);
  const Value key = with_past(projected(1), 6);
  const Value value = with_past(projected(2), 7);

  const Value zero = widen(query).literal(0);
  std::optional<Value> bias;
  if (call.has(4)) bias = where(is_padding(call.ranked(4, 1, 3), key), call.real("mask_filter_value", -10000), zero);
  if (call.has(5)) bias = bias.value_or(zero) + cast(call.ranked(5, 4, 4), zero.dtype());
  if (call.flag("unidirectional")) {
    const Value past = call.builder.integer(call.has(6) ? call[6].shape()[2] : 0);
    bias = where(counting(key.graph(), key.shape()[2]) > positions(query, 2) + past, -HUGE_VAL, bias.value_or(zero));
  }
  return {like_input(call, attend(query, key, value, bias, stated_scale(call, query), 0, true).y), key, value};
}

/// Attention over a cache, of which each row of the batch has filled its own length.
class GroupQueryAttention {
 public:
  static Data translate(const Call& call) { return GroupQueryAttention(call).results(); }

 private:
  enum Input {
    past_key = 3,
    past_value,
    last_positions,
    total_length,
    cosines,
    position_ids = 9,
    added_bias,
    head_sink
  };

  explicit GroupQueryAttention(const Call& call)
      : call_(call),
        steps_(call.ranked(0, 3, 3).shape()[1]),
        total_(ops::at_least(call[0], "total_sequence_length", call.read_integer(total_length), steps_)),
        end_(along(as_indices(reshape(call[last_positions], {call[0].shape()[0]})), 0, 4) + 1),
        // A first prompt may be padded, and so be longer than its row.
        start_(total_ == steps_ ? call.builder.integer(0) : maximum(end_ - call.builder.integer(steps_), 0)) {
    for (int input = head_sink + 1; input < call.inputs(); ++input) {
      if (call.has(input))
        core::fail("input {}, for a quantised cache, a norm or padded queries, is not supported", input);
    }
  }

  Data results() const {
    const Value query = turned(part(0));
    const Value key = cached(turned(part(1)), past_key);
    const Value value = cached(part(2), past_value);
    Value bias = bias_for(query, key);
    Value keys = key;
    Value values = value;
    // A sink is one more key, which has a score but no value.
    if (call_.has(head_sink) || call_.integer("smooth_softmax", 0) == 1) {
      const Value sink = call_.has(head_sink)
                             ? ops::per_channel(cast(call_[head_sink], bias.dtype()), "head_sink", query.shape()[1], 2)
                             : bias.literal(0);
      keys = pad_axis(key, 2, 0, 1);
      values = pad_axis(value, 2, 0, 1);
      bias = where(counting(key.graph(), keys.shape()[2]) < call_.builder.integer(key.shape()[2]),
                   pad_axis(bias, 3, 0, 1), sink);
    }
    const Value y = attend(query, keys, values, bias, stated_scale(call_, query), call_.real("softcap", 0), true).y;
    return {like_input(call_, y), key, value};
  }

  /// The query, the key or the value by head. Input 0 may hold all three.
  Value part(int input) const {
    const std::int64_t heads = heads_in(call_, "num_heads");
    const std::int64_t shared = heads_in(call_, "kv_num_heads");
    if (call_.has(1)) {
      const Value x = call_.ranked(input, 3, 3);
      ops::require_shape(x, "key or value", graph::with_extent(call_[0].shape(), 2, x.shape()[2]));
      return split_heads(call_.like_first(input), input == 0 ? heads : shared);
    }
    const std::int64_t last = heads + input * shared;
    return slice(split_heads(call_[0], heads + 2 * shared), 1, input == 0 ? 0 : last - shared, last);
  }

  Value turned(Value x) const {
    if (!call_.flag("do_rotary")) return x;
    Value ids = reshape(positions(x, 2) + start_, {-1, steps_});
    if (call_.has(position_ids)) {
      ids = total_ == steps_ ? positions_from(call_[position_ids], x) : as_indices(call_.ranked(position_ids, 2, 2));
    }
    return rotated_by_cache(call_, x, ids, cosines, call_.flag("rotary_interleaved"));
  }

  /// The past with `x` after each row's end. It grows only if it has no room for the longest row.
  Value cached(Value x, int input) const {
    const std::int64_t held = call_.has(input) ? call_.ranked(input, 4, 4).shape()[2] : 0;
    const std::int64_t length = std::max(held, total_);
    const Value place = along(counting(x.graph(), length), 2, 4);
    // The rows' lengths are data, so only the kernel can check them.
    const Value fits = is_within(end_ - 1, total_) & map(MapOp::less_equal, start_, call_.builder.integer(held));
    const Value start = ops::require_that(
        start_, fits, "GroupQueryAttention: seqlens_k does not fit the cache and total_sequence_length");
    const Value added = gather(x, 2, place - start, graph::OutOfRange::zero);
    if (held == 0) return added;
    const Value past = ops::require_shape(call_.like_first(input), "past", graph::with_extent(x.shape(), 2, held));
    return where(place < start, pad_axis(past, 2, 0, length - held), added);
  }

  Value bias_for(Value query, Value key) const {
    const std::int64_t keys = key.shape()[2];
    const Value place = along(counting(key.graph(), keys), 3, 4);
    const Value behind = positions(query, 2) + start_ - place;
    Value is_hidden = map(MapOp::less_equal, end_, place);
    if (call_.flag("causal", true)) is_hidden = is_hidden | (behind < 0);
    if (const std::int64_t window = call_.integer("local_window_size", -1); window >= 0) {
      is_hidden = is_hidden | map(MapOp::less_equal, call_.builder.integer(window), behind);
    }
    Value bias = widen(query).literal(0);
    if (call_.has(added_bias)) {
      const Value given = call_.ranked(added_bias, 4, 4);
      ops::require_shape(given, "attention_bias", graph::with_extent(given.shape(), 3, total_));
      bias = pad_axis(cast(given, bias.dtype()), 3, 0, keys - total_);
    }
    return where(is_hidden, -HUGE_VAL, bias);
  }

  const Call& call_;
  std::int64_t steps_;
  std::int64_t total_;
  // The positions of the new tokens in each row, over [batch, 1, 1, 1].
  Value end_;
  Value start_;
};

inline constexpr Operator contrib_attention_operators[] = {
    {"com.microsoft.RotaryEmbedding", 4, Takes::floats,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale", contrib_rotary_embedding},
    {"com.microsoft.MultiHeadAttention", 8, Takes::floats, "mask_filter_value num_heads scale unidirectional",
     multi_head_attention},
    {"com.microsoft.GroupQueryAttention", 17, Takes::floats,
     "causal do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale "
     "smooth_softmax softcap",
     GroupQueryAttention::translate},
};

}  // namespace smelt::io::onnx
