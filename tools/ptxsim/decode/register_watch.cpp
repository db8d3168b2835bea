#include "decode/register_watch.hpp"

#include <unordered_map>

#include "decode/symbols.hpp"
#include "execute/block.hpp"

namespace ptxsim {
namespace {

void watch_read(Warp& warp, const Step& step, Mask active) {
  if (const WgmmaRegisters* registers = warp.block().wgmma_registers(warp)) registers->read(warp, step, active);
}

template <bool IsLiteral>
void watch_write(Warp& warp, const Step& step, Mask active) {
  if (WgmmaRegisters* registers = warp.block().wgmma_registers(warp)) registers->write(warp, step, active, IsLiteral);
}

void watch_move(Warp& warp, const Step& step, Mask /*active*/) {
  if (WgmmaRegisters* registers = warp.block().wgmma_registers(warp))
    registers->move(step.operands[0], step.operands[1]);
}

bool writes_first_operand(const syntax::Statement& statement) {
  return !statement.operands.empty() && statement.operands[0].kind != syntax::Operand::Kind::address &&
         !statement.opcode.starts_with("bar") && statement.opcode != "brx";
}

}  // namespace

RegisterWatch::RegisterWatch(const syntax::Entry& entry, Symbols& symbols) : symbols_(symbols) {
  std::vector<Row> pending;
  for (const syntax::Statement& statement : entry.statements) {
    if (statement.opcode != "wgmma") continue;
    for (const syntax::Operand& operand : statement.operands) {
      if (operand.kind != syntax::Operand::Kind::vector) continue;
      for (const Row row : registers_in(operand, statement.scope)) pending.push_back(row);
    }
  }
  if (pending.empty()) return;

  std::unordered_map<Row, std::vector<Row>> partners;
  for (const syntax::Statement& statement : entry.statements) {
    if (const auto rows = plain_move(statement)) {
      partners[rows->first].push_back(rows->second);
      partners[rows->second].push_back(rows->first);
    }
  }
  while (!pending.empty()) {
    const Row row = pending.back();
    pending.pop_back();
    if (watched_.insert(row).second) pending.insert(pending.end(), partners[row].begin(), partners[row].end());
  }
}

std::vector<Row> RegisterWatch::registers_in(const syntax::Operand& operand, int scope) const {
  std::vector<Row> rows;
  for (const syntax::Operand& part : operand.elements.empty() ? std::span(&operand, 1) : std::span(operand.elements)) {
    if (const auto found = symbols_.find_register(part.name, scope)) rows.push_back(found->row);
  }
  return rows;
}

std::optional<std::pair<Row, Row>> RegisterWatch::plain_move(const syntax::Statement& statement) const {
  if (statement.opcode != "mov" || statement.operands.size() != 2) return std::nullopt;
  const auto destination = symbols_.find_register(statement.operands[0].name, statement.scope);
  const auto source = symbols_.find_register(statement.operands[1].name, statement.scope);
  if (!destination || !source) return std::nullopt;
  return std::pair(destination->row, source->row);
}

void RegisterWatch::emit_checks(Decoder& decoder, const syntax::Statement& statement) const {
  if (watched_.empty() || statement.opcode == "wgmma") return;
  if (const auto rows = plain_move(statement)) {
    if (watched_.contains(rows->first)) decoder.emit(watch_move, {rows->first, rows->second});
    return;
  }
  const auto watch = [&](const syntax::Operand& operand, Handler handler) {
    for (const Row row : registers_in(operand, statement.scope)) {
      if (watched_.contains(row)) decoder.emit(handler, {row});
    }
  };
  const std::span operands = statement.operands;
  const bool has_destination = writes_first_operand(statement);
  for (const syntax::Operand& source : operands.subspan(has_destination ? 1 : 0)) watch(source, watch_read);
  if (!has_destination) return;
  const bool is_literal = statement.opcode == "mov" && operands.back().kind == syntax::Operand::Kind::literal;
  watch(operands[0], is_literal ? watch_write<true> : watch_write<false>);
}

}  // namespace ptxsim
