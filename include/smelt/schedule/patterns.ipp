#pragma once

#include <algorithm>

#include "smelt/core/settings.hpp"
#include "smelt/schedule/language.hpp"
#include "smelt/schedule/patterns.hpp"

namespace smelt::schedule {

inline bool is_number(const Instruction& instruction) {
  return instruction.opcode == Opcode::literal && instruction.type.dtype != DType::boolean;
}

/// A function taken apart. Its numbers are each use of a literal and each access's constant offset, in order.
struct Form {
  explicit Form(const Function& function)
      : words{function.threads, function.takes_all_registers ? 1 : 0, std::ssize(function.memories)} {
    if (function.threads > 1) words.push_back(function.scratch_bytes);
    for (const ir::Memory& memory : function.memories) {
      words.insert(words.end(),
                   {static_cast<int>(memory.space), static_cast<int>(memory.dtype), memory.alignment, memory.start});
    }
    core::Vector<int> position_of;
    int position = 0;
    for (const Instruction& instruction : function.body) {
      position_of.push_back(is_number(instruction) ? -1 : position++);
      if (is_number(instruction)) continue;
      encode_form(instruction, words);
      words.push_back(instruction.number.bits());
      for (const int operand : instruction.operands) {
        const Instruction& source = function.body[operand];
        words.push_back(position_of[operand]);
        if (is_number(source)) add(source.number, source.is_size ? operand : -1);
      }
      if (instruction.is_access()) add({0, instruction.offset}, -1);
    }
  }

  void add(core::Number number, int size) {
    numbers.push_back(number.bits());
    sizes.push_back(size);
  }

  core::Words words;
  core::Words numbers;
  core::Vector<int> sizes;  // for each number, the literal that it is if that is a size, or -1
};

/// Writes a launch's function again, with arguments for some of its numbers.
class Parameterizer {
 public:
  Parameterizer(Launch& launch, const core::Vector<int>& arguments)
      : launch_(launch), function_(launch.function), next_argument_(arguments.begin()) {}

  void run() {
    const core::Vector<Instruction> original = std::move(function_.body);
    function_.body = {};
    core::Vector<int> copy_of;
    for (Instruction instruction : original) {
      if (is_number(instruction)) {
        copy_of.push_back(-1);
        continue;
      }
      // An argument is converted where it is used, and LLVM hoists that.
      std::optional<int> divisor;
      for (int& operand : instruction.operands) {
        const Instruction& source = original[operand];
        const int argument = is_number(source) ? *next_argument_++ : -1;
        if (argument >= 0 && divides_narrowly(instruction) && &operand == &instruction.operands.back())
          divisor = argument;
        operand = argument >= 0       ? pass(argument, 0, source.type, source.number)
                  : is_number(source) ? add(source)
                                      : copy_of[operand];
      }
      if (const int argument = instruction.is_access() ? *next_argument_++ : -1; argument >= 0) {
        int& offset = instruction.operands[0];
        offset = map(MapOp::add, offset, pass(argument, 0, type_of(offset), {0, std::exchange(instruction.offset, 0)}));
      }
      const int id = static_cast<int>(copy_of.size());
      copy_of.push_back(divisor ? divide(instruction, *divisor, original[original[id].operands[1]].number.integer)
                                : add(instruction));
    }
  }

 private:
  static bool divides_narrowly(const Instruction& instruction) {
    const bool divides =
        instruction.opcode == Opcode::divide_unsigned || instruction.opcode == Opcode::remainder_unsigned;
    return divides && instruction.type.dtype == DType::i32;
  }

  int add(Instruction instruction) {
    function_.body.push_back(std::move(instruction));
    return static_cast<int>(function_.body.size()) - 1;
  }

  Type type_of(int id) const { return function_.body[id].type; }
  int map(MapOp op, int a, int b) {
    return add({.opcode = Opcode::map, .type = type_of(a), .operands = {a, b}, .op = op});
  }
  int cast(int x, DType dtype) {
    return type_of(x).dtype == dtype ? x
                                     : add({.opcode = Opcode::map, .type = {dtype, type_of(x).lanes}, .operands = {x}});
  }

  /// The scalar argument that is `part` of what stands for `argument`, as a value of `type`.
  int pass(int argument, int part, Type type, core::Number number) {
    const core::Words key{argument, part, static_cast<int>(ir::passed_as(type.dtype))};
    const auto [entry, is_new] = scalars_.try_emplace(key, static_cast<int>(function_.scalars.size()));
    if (is_new) {
      function_.scalars.push_back(ir::passed_as(type.dtype));
      launch_.sizes.push_back(number);
    }
    const int scalar =
        cast(add({.opcode = Opcode::scalar, .type = {ir::passed_as(type.dtype)}, .scalar = entry->second}), type.dtype);
    if (type.lanes == 1) return scalar;
    const int first = add({.opcode = Opcode::insert, .type = type, .operands = {add({.type = type}), scalar}});
    return add({.opcode = Opcode::shuffle,
                .type = type,
                .operands = {first, first},
                .lanes = core::Vector<int>(type.lanes, 0)});
  }

  /// GPUs and vector units cannot divide. An index of 31 bits times the divisor's reciprocal, rounded up, is exact.
  int divide(const Instruction& division, int argument, std::int64_t divisor) {
    const Type wide{DType::i64, division.type.lanes};
    const int bits = 31 + std::bit_width(static_cast<std::uint64_t>(divisor - 1));
    const int dividend = division.operands[0];
    const int product = map(MapOp::multiply, cast(dividend, wide.dtype),
                            pass(argument, 1, wide, {0, core::ceil_div(std::int64_t{1} << bits, divisor)}));
    const int quotient = cast(map(MapOp::shift_right, product, pass(argument, 2, wide, {0, bits})), DType::i32);
    if (division.opcode == Opcode::divide_unsigned) return quotient;
    return map(MapOp::subtract, dividend, map(MapOp::multiply, quotient, division.operands[1]));
  }

  Launch& launch_;
  Function& function_;
  const int* next_argument_;
  std::unordered_map<core::Words, int, core::WordsHash> scalars_;
};

SMELT_INLINE std::uint64_t form_of(const Function& function) { return core::WordsHash()(Form(function).words); }

SMELT_INLINE std::optional<Launch> generalized(const Launch& launch, const core::Vector<int>& arguments) {
  const core::Words numbers = Form(launch.function).numbers;
  if (numbers.size() != arguments.size()) return std::nullopt;
  std::unordered_map<int, std::int64_t> values;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (arguments[i] >= 0 && values.try_emplace(arguments[i], numbers[i]).first->second != numbers[i]) {
      return std::nullopt;
    }
  }
  Launch general = launch;
  Parameterizer(general, arguments).run();
  return general;
}

SMELT_INLINE void Patterns::widen(Pattern& pattern, const core::Words& numbers) {
  std::unordered_map<core::Words, int, core::WordsHash> arguments;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    int& argument = pattern.arguments[i];
    if (argument < 0 && numbers[i] == pattern.numbers[i]) continue;
    const core::Words history{argument, pattern.numbers[i], numbers[i]};
    argument = arguments.try_emplace(history, static_cast<int>(arguments.size())).first->second;
  }
}

SMELT_INLINE std::optional<Generalization> Patterns::generalize(Launch& launch) {
  // Three times as many, with divisors, still fit in the 4 KiB of a GPU's parameters.
  constexpr int most_arguments = 96;
  Form form(launch.function);
  Pattern& pattern = by_form_[form.words];
  const core::Vector<int> before = pattern.arguments;
  if (pattern.numbers.size() != form.numbers.size()) pattern = {form.numbers, form.sizes};
  widen(pattern, form.numbers);
  if (!(pattern.arguments == before)) {
    core::log(core::LogLevel::debug, "{} form {:04x} of {}: {}", before.empty() ? "met" : "widened",
              core::WordsHash()(form.words) & 0xFFFF, launch.function.name, launch.summary);
  }
  const bool is_on_gpu = launch.function.threads > 1;
  if (is_on_gpu && std::count(pattern.arguments.begin(), pattern.arguments.end(), most_arguments) > 0)
    return std::nullopt;
  Parameterizer(launch, pattern.arguments).run();
  return Generalization{core::WordsHash()(form.words), pattern.arguments};
}

}  // namespace smelt::schedule
