#include "decode/decoder.hpp"

#include <algorithm>

#include "decode/register_watch.hpp"
#include "decode/symbols.hpp"
#include "error.hpp"
#include "execute/memory.hpp"
#include "instructions/families.hpp"

namespace ptxsim {
namespace {

using Kind = syntax::Operand::Kind;

const Opcode* find_opcode(const syntax::Statement& statement) {
  // `add`, `min` and a few others belong to both arithmetic families, and their type tells which.
  const bool is_floating = std::ranges::any_of(statement.modifiers, [](std::string_view modifier) {
    const auto type = find_type(modifier);
    return type && is_float(*type);
  });
  for (const auto family :
       {is_floating ? floating_opcodes() : integer_opcodes(), access_opcodes(), async_copy_opcodes(), bitwise_opcodes(),
        cluster_opcodes(), compare_opcodes(), control_opcodes(), convert_opcodes(), matrix_opcodes(),
        mbarrier_opcodes(), move_opcodes(), warpgroup_opcodes()}) {
    const auto found = std::ranges::find(family, statement.opcode, &Opcode::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace

Decoder::Decoder(const syntax::Statement& statement, const syntax::Tree& module, Symbols& symbols,
                 std::vector<Step>& steps)
    : statement_(statement), module_(module), symbols_(symbols), steps_(steps), modifiers_(statement.modifiers) {}

void Decoder::decode(const RegisterWatch& watch) {
  const Opcode* opcode = find_opcode(statement_);
  if (opcode == nullptr) fail_at(statement_.line, "unknown instruction `{}`", statement_.spelling);
  symbols_.recycle_temporaries();
  if (statement_.guard) guard_ = source({.name = statement_.guard->name}, Type::pred);
  watch.emit_checks(*this, statement_);
  opcode->decode(*this);
  if (!modifiers_.empty()) refuse(fmt::format("unknown modifier .{}", modifiers_.front()));
  if (operands_used_ < operand_count()) refuse("too many operands");
}

bool Decoder::accept(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<int> Decoder::accept(Words modifiers) {
  for (const std::string_view& modifier : modifiers) {
    if (accept(modifier)) return static_cast<int>(&modifier - modifiers.begin());
  }
  return std::nullopt;
}

int Decoder::choose(Words modifiers) {
  if (const auto position = accept(modifiers)) return *position;
  std::string problem = modifiers.size() == 1 ? "expected" : "expected one of";
  for (const std::string_view modifier : modifiers) problem += fmt::format(" .{}", modifier);
  refuse(problem);
}

Space Decoder::space() {
  if (accept("shared::cta")) {
    require_version(78);
    return Space::shared;
  }
  for (const std::string_view modifier : modifiers_) {
    if (const auto found = find_space(modifier); found && accept(modifier)) return *found;
  }
  return Space::generic;
}

Type Decoder::peek_type() const {
  for (const std::string_view modifier : modifiers_) {
    if (const auto found = find_type(modifier)) return *found;
  }
  refuse("a type is missing or unknown");
}

Type Decoder::type(std::initializer_list<Type> allowed) {
  const Type found = peek_type();
  if (std::ranges::find(allowed, found) == allowed.end()) {
    refuse(fmt::format("the type cannot be .{}", name_of(found)));
  }
  if (element_of(found) == Type::bf16) require_target(80);
  if (is_packed(found) && !is_float(found)) require_target(90);
  accept(name_of(found));
  return found;
}

const syntax::Operand& Decoder::operand(std::size_t index) {
  if (index >= operand_count()) refuse("too few operands");
  operands_used_ = std::max(operands_used_, index + 1);
  return statement_.operands[index];
}

std::span<const syntax::Operand> Decoder::elements(std::size_t index, std::size_t count) {
  const Operand& whole = operand(index);
  const std::span<const Operand> parts = whole.kind == Kind::vector ? whole.elements : std::span(&whole, 1);
  if (parts.size() != count) refuse(fmt::format("expected a vector of {}, but found {}", count, parts.size()));
  return parts;
}

Row Decoder::source(const Operand& operand, Type type, Fit fit) {
  if (operand.kind == Kind::literal) {
    const auto bits = operand.literal.as(type);
    if (!bits) refuse(fmt::format("a literal is not of type .{}", name_of(type)));
    return constant(type == Type::pred ? U64{*bits != 0} : *bits);
  }
  if (operand.kind != Kind::name) refuse("expected a register or a literal");
  if (operand.negated && type != Type::pred) refuse("only a predicate can be negated");
  if (const auto found = symbols_.find_register(operand.name, statement_.scope)) {
    check_width(operand, found->bits, type, fit);
    return operand.negated ? complement(*this, found->row) : found->row;
  }
  if (const auto variable = symbols_.find_variable(operand.name)) return constant(variable->address + operand.offset);
  if (const auto special = symbols_.find_special_register(operand.name)) {
    check_width(operand, 32, type, Fit::or_wider);
    return *special;
  }
  refuse(fmt::format("{} is not declared", operand.name));
}

Row Decoder::destination(const Operand& operand, Type type, Fit fit) {
  if (operand.kind != Kind::name || operand.negated) refuse("the destination is not a register");
  if (operand.name == "_") return temporary();
  const auto found = symbols_.find_register(operand.name, statement_.scope);
  if (!found) refuse(fmt::format("{} is not a declared register", operand.name));
  check_width(operand, found->bits, type, fit);
  if (found->row == guard_) {
    // The instruction's later steps must still see the guard as it was.
    const Row copy = temporary();
    emit(copy_handler(Type::pred), {copy, guard_}).guard = no_row;
    guard_ = copy;
  }
  return found->row;
}

void Decoder::check_width(const Operand& operand, int bits, Type type, Fit fit) const {
  if (operand.offset != 0) refuse(fmt::format("{} cannot take an offset here", operand.name));
  if (bits == bits_of(type) || (fit == Fit::or_wider && bits > bits_of(type))) return;
  refuse(fmt::format("{} has {} bits, but .{} has {}", operand.name, bits, name_of(type), bits_of(type)));
}

bool Decoder::is_wide_register(const Operand& operand) {
  const auto found = symbols_.find_register(operand.name, statement_.scope);
  return found && found->bits == 64;
}

bool Decoder::is_predicate(const Operand& operand) {
  const auto found = symbols_.find_register(operand.name, statement_.scope);
  return found && found->bits == 1;
}

Decoder::Address Decoder::address(std::size_t index, Space space) {
  const Operand& whole = operand(index);
  if (whole.kind != Kind::address || whole.elements.size() != 1) refuse("expected an address in brackets");
  return base_address(whole, space);
}

std::pair<Decoder::Address, std::span<const syntax::Operand>> Decoder::tensor_address(std::size_t index,
                                                                                      std::size_t rank) {
  const Operand& whole = operand(index);
  if (whole.kind != Kind::address || whole.elements.size() != 1 + rank) {
    refuse(fmt::format("expected a tensor map and {} coordinates in brackets", rank));
  }
  const Address map = base_address(whole, Space::generic);
  if (map.is_short) refuse("the tensor map's address must have 64 bits");
  return {map, std::span(whole.elements).subspan(1)};
}

U64 Decoder::integer_literal(std::size_t index) {
  const Operand& value = operand(index);
  if (value.kind != Kind::literal || is_float(value.literal.type)) refuse("expected an integer literal");
  return value.literal.bits;
}

Decoder::Address Decoder::base_address(const Operand& whole, Space space) {
  const Operand& base = whole.elements.front();
  if (symbols_.find_register(base.name, statement_.scope)) {
    const bool is_short = !is_wide_register(base);
    return {source(base, is_short ? Type::u32 : Type::u64), whole.offset, is_short};
  }
  if (const auto variable = symbols_.find_variable(base.name)) {
    if (space == Space::generic) return {constant(window_of(variable->space) + variable->address), whole.offset, false};
    if (space != variable->space) refuse(fmt::format("{} is in .{}", base.name, name_of(variable->space)));
  }
  return {source(base, Type::u64), whole.offset, false};
}

std::size_t Decoder::label(std::string_view name) const {
  const auto found = symbols_.find_label(name, statement_.scope);
  if (!found) refuse(fmt::format("the label {} is not defined", name));
  return *found;
}

std::span<const std::string_view> Decoder::branch_table(std::size_t index) {
  const syntax::BranchTable* table = symbols_.find_branch_table(operand(index).name);
  if (table == nullptr) refuse("expected the label of a .branchtargets");
  return table->labels;
}

Kernel& Decoder::kernel() const { return symbols_.kernel(); }
Row Decoder::constant(U64 value) { return symbols_.constant(value); }
Row Decoder::temporary() { return symbols_.temporary(); }

Step& Decoder::emit(Handler handler, std::initializer_list<Row> operands) {
  last_computed_ = no_row;
  Step& step = steps_.emplace_back();
  step.handler = handler;
  std::ranges::copy(operands, step.operands.begin());
  step.guard = guard_;
  step.guard_is_negated = statement_.guard && statement_.guard->negated;
  step.line = statement_.line;
  return step;
}

Step& Decoder::emit(Flow flow, std::initializer_list<Row> operands) {
  Step& step = emit(nullptr, operands);
  step.flow = flow;
  return step;
}

Row Decoder::compute(Handler handler, std::span<const Row> sources) {
  const Row value = temporary();
  std::ranges::copy(sources, emit(handler, {value}).operands.begin() + 1);
  return last_computed_ = value;
}

void Decoder::assign(const Operand& operand, Type type, Row value, Fit fit) {
  const Row row = destination(operand, type, fit);
  if (bits_of(type) < 64 && is_wide_register(operand)) {
    value = extend(*this, value, type);
    type = Type::b64;
  }
  if (value == last_computed_) {
    steps_.back().operands[0] = row;
    last_computed_ = no_row;
  } else if (value != row) {
    emit(copy_handler(type), {row, value});
  }
}

void Decoder::apply(Handler handler, Type result_type, std::initializer_list<Type> source_types) {
  std::vector<Row> sources;
  for (const Type source_type : source_types) sources.push_back(source(sources.size() + 1, source_type));
  result(result_type, compute(handler, sources));
}

void Decoder::require_target(int architecture) const {
  if (module_.target < architecture) refuse(fmt::format("needs .target sm_{} or newer", architecture));
}

void Decoder::require_version(int version) const {
  if (module_.version < version) refuse(fmt::format("needs .version {}.{} or newer", version / 10, version % 10));
}

void Decoder::require_hopper(int version) const {
  require_target(90);
  require_version(version);
}

void Decoder::require_sm_90a() const {
  if (module_.target != 90 || !module_.target_is_exact) refuse("needs .target sm_90a");
}

void Decoder::refuse(std::string_view problem) const {
  fail_at(statement_.line, "`{}`: {}", statement_.spelling, problem);
}

}  // namespace ptxsim
