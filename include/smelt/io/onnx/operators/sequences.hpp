// Sequences and optionals. They exist only while a graph is imported, so no kernel sees one.
#pragma once

#include "smelt/io/onnx/operators/shapes.hpp"

namespace smelt::io::onnx {

/// Each part is a node, and each change copies the list.
inline constexpr std::int64_t longest_sequence = 10'000;

inline void require_short(std::int64_t length) {
  if (length > longest_sequence) core::fail("a sequence has {} tensors, and the limit is {}", length, longest_sequence);
}

inline Data sequence_of(const Call& call, Values values) {
  require_short(std::ssize(values));
  call.builder.allowance.spend_numbers(std::ssize(values));
  for (const Value value : values) {
    if (value.dtype() != values[0].dtype()) core::fail("a sequence mixes {} and {}", values[0].dtype(), value.dtype());
  }
  return {Datum(std::move(values))};
}

inline const Values& sequence_in(const Call& call) {
  if (call.datum(0).sequence == nullptr) core::fail("input 0 must be a sequence");
  return *call.datum(0).sequence;
}

/// A position from 0 to `last`, which is also the default.
inline std::int64_t place_in_sequence(const Call& call, int input, std::int64_t last) {
  const std::int64_t length = std::ssize(sequence_in(call));
  const std::int64_t given = call.has(input) ? call.read_integer(input) : last;
  const std::int64_t place = given < 0 ? given + length : given;
  if (place < 0 || place > last) core::fail("the position {} is out of range for a sequence of {}", given, length);
  return place;
}

inline Value sequence_at(const Call& call) {
  return sequence_in(call)[place_in_sequence(call, 1, std::ssize(sequence_in(call)) - 1)];
}

inline Data sequence_insert(const Call& call) {
  Values values = sequence_in(call);
  values.insert(values.begin() + place_in_sequence(call, 2, std::ssize(values)), call[1]);
  return sequence_of(call, std::move(values));
}

inline Data sequence_erase(const Call& call) {
  Values values = sequence_in(call);
  values.erase(values.begin() + place_in_sequence(call, 1, std::ssize(values) - 1));
  return sequence_of(call, std::move(values));
}

inline Data split_to_sequence(const Call& call) {
  const Value x = call[0];
  const int axis = call.axis(x, 0);
  if (call.has(1) && call[1].rank() > 0) {
    require_short(call[1].shape().numel());
    call.builder.allowance.spend_tensors(call[1].shape().numel());
    return sequence_of(call, cut(x, axis, call.read_integers(1)));
  }
  const std::int64_t size = call.has(1) ? call.read_integer(1) : 1;
  const std::int64_t count = size > 0 ? x.shape()[axis] / size : 0;
  require_short(count);
  call.builder.allowance.spend_tensors(count);
  Values parts = x.shape()[axis] == 0 ? Values() : cut(x, axis, ops::parts_of_size(x.shape(), axis, size));
  for (Value& part : parts) {
    if (!call.has(1) && !call.flag("keepdims", true)) part = squeeze(part, axis);
  }
  return sequence_of(call, std::move(parts));
}

inline Value concat_from_sequence(const Call& call) {
  call.builder.allowance.spend_tensors(std::ssize(sequence_in(call)));
  return (call.flag("new_axis") ? stack : concat)(sequence_in(call), call.integer("axis"));
}

inline Data sequence_map(const Call& call) {
  const std::size_t length = sequence_in(call).size();
  core::Vector<Values> lists(call.body("body").outputs.size());
  for (std::size_t position = 0; position < length; ++position) {
    Data arguments = call.data_from(0);
    for (Datum& argument : arguments) {
      if (argument.sequence == nullptr) continue;
      if (argument.sequence->size() != length) core::fail("its sequences differ in length");
      argument = (*argument.sequence)[position];
    }
    const Data results = call.run("body", arguments);
    for (std::size_t output = 0; output < lists.size(); ++output) lists[output].push_back(results[output].as_tensor());
  }
  Data sequences;
  for (Values& list : lists) sequences.push_back(sequence_of(call, std::move(list))[0]);
  return sequences;
}

inline Data passed_on(const Call& call) { return {call.has(0) ? call.datum(0) : Datum()}; }

inline constexpr Operator sequence_operators[] = {
    {"SequenceEmpty", 0, Takes::anything, "dtype", [](const Call& call) { return sequence_of(call, {}); }},
    {"SequenceConstruct", Operator::many, Takes::anything, "",
     [](const Call& call) { return sequence_of(call, call.tensors()); }},
    {"SequenceLength", 1, Takes::anything, "",
     [](const Call& call) { return call.builder.integer(std::ssize(sequence_in(call))); }},
    {"SequenceAt", 2, Takes::anything, "", sequence_at},
    {"SequenceInsert", 3, Takes::anything, "", sequence_insert},
    {"SequenceErase", 2, Takes::anything, "", sequence_erase},
    {"SequenceMap", Operator::many, Takes::anything, "body", sequence_map},
    {"SplitToSequence", 2, Takes::anything, "axis keepdims", split_to_sequence},
    {"ConcatFromSequence", 1, Takes::anything, "axis new_axis", concat_from_sequence},
    {"Identity", 1, Takes::anything, "", passed_on},
    {"Optional", 1, Takes::anything, "type", passed_on},
    {"OptionalGetElement", 1, Takes::anything, "", [](const Call& call) { return Data{call.datum(0)}; }},
    {"OptionalHasElement", 1, Takes::anything, "",
     [](const Call& call) { return cast(call.builder.integer(call.has(0) ? 1 : 0), DType::boolean); }},
};

}  // namespace smelt::io::onnx
