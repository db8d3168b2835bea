#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "kernel.hpp"
#include "syntax/tree.hpp"

namespace ptxsim {

class RegisterWatch;
class Symbols;

/// ld, st and cvt allow a register that is wider than the instruction's type.
enum class Fit { exact, or_wider };

/// Turns one instruction into steps. The opcode's function takes the modifiers and operands that it understands,
/// and any that it leaves are an error, so nothing is ever ignored by accident.
class Decoder {
 public:
  using Operand = syntax::Operand;
  using Words = std::initializer_list<std::string_view>;

  struct Address {
    Row base;
    S64 offset;
    bool is_short;
  };

  Decoder(const syntax::Statement& statement, const syntax::Tree& module, Symbols& symbols, std::vector<Step>& steps);

  /// Appends the instruction's steps. A branch's `immediate` is left as the index of its label's statement.
  void decode(const RegisterWatch& watch);

  // Modifiers. `accept` takes one if it is there, and `choose` insists; both give its position among the words.
  bool accept(std::string_view modifier);
  std::optional<int> accept(Words modifiers);
  void expect(std::string_view modifier) { choose({modifier}); }
  int choose(Words modifiers);
  Space space();
  Type peek_type() const;
  Type type(std::initializer_list<Type> allowed);

  // Operands. The destination, if there is one, has index 0.
  std::size_t operand_count() const { return statement_.operands.size(); }
  const Operand& operand(std::size_t index);
  std::span<const Operand> elements(std::size_t index, std::size_t count);
  Row source(const Operand& operand, Type type, Fit fit = Fit::exact);
  Row source(std::size_t index, Type type, Fit fit = Fit::exact) { return source(operand(index), type, fit); }
  Row destination(const Operand& operand, Type type, Fit fit = Fit::exact);
  Address address(std::size_t index, Space space);

  /// `[map, {x, y}]`: a generic address and its coordinates.
  std::pair<Address, std::span<const Operand>> tensor_address(std::size_t index, std::size_t rank);
  U64 integer_literal(std::size_t index);
  std::size_t label(std::string_view name) const;
  std::span<const std::string_view> branch_table(std::size_t index);
  Row constant(U64 value);
  Row temporary();

  // Steps.
  Step& emit(Handler handler, std::initializer_list<Row> operands);
  Step& emit(Flow flow, std::initializer_list<Row> operands = {});

  /// Emits a lanewise step and returns the temporary that holds its result.
  Row compute(Handler handler, std::span<const Row> sources);
  Row compute(Handler handler, std::initializer_list<Row> sources) {
    return compute(handler, std::span(sources.begin(), sources.size()));
  }

  /// Gives `value` to a register. If it has just been computed, that step writes there instead of to its temporary.
  void assign(const Operand& operand, Type type, Row value, Fit fit = Fit::exact);
  void result(Type type, Row value, Fit fit = Fit::exact) { assign(operand(0), type, value, fit); }

  /// Decodes `d = handler(a, b, ...)`, given the type of each operand.
  void apply(Handler handler, Type result_type, std::initializer_list<Type> source_types);

  Kernel& kernel() const;
  bool is_guarded() const { return guard_ != no_row; }
  bool is_predicate(const Operand& operand);
  std::string_view spelling() const { return statement_.spelling; }
  void require_target(int architecture) const;
  void require_version(int version) const;

  /// sm_90 or newer, and this version.
  void require_hopper(int version) const;
  void require_sm_90a() const;
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  Address base_address(const Operand& whole, Space space);
  void check_width(const Operand& operand, int bits, Type type, Fit fit) const;
  bool is_wide_register(const Operand& operand);

  const syntax::Statement& statement_;
  const syntax::Tree& module_;
  Symbols& symbols_;
  std::vector<Step>& steps_;
  std::vector<std::string_view> modifiers_;
  std::size_t operands_used_ = 0;
  Row guard_ = no_row;
  Row last_computed_ = no_row;
};

/// Instruction families list their opcodes in tables of these.
struct Opcode {
  std::string_view name;
  void (*decode)(Decoder&);
};

}  // namespace ptxsim
