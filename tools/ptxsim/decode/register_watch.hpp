#pragma once

#include <optional>
#include <unordered_set>
#include <utility>

#include "decode/decoder.hpp"

namespace ptxsim {

/// Finds the registers that a kernel's wgmmas use, or that movs connect with those, and puts a step for
/// `WgmmaRegisters` before each other instruction that names one. Other kernels get no such steps.
class RegisterWatch {
 public:
  RegisterWatch(const syntax::Entry& entry, Symbols& symbols);

  void emit_checks(Decoder& decoder, const syntax::Statement& statement) const;

 private:
  std::vector<Row> registers_in(const syntax::Operand& operand, int scope) const;

  /// The destination and the source, if this is a mov from one register to another.
  std::optional<std::pair<Row, Row>> plain_move(const syntax::Statement& statement) const;

  Symbols& symbols_;
  std::unordered_set<Row> watched_;
};

}  // namespace ptxsim
