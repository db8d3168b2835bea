#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "kernel.hpp"
#include "syntax/tree.hpp"

namespace ptxsim {

struct Register {
  Row row;
  int bits;
};

/// Where a variable lies within its space.
struct Location {
  Space space;
  U64 address;
};

using Locations = std::unordered_map<std::string_view, Location>;

/// Resolves the names in one kernel, and gives a row to each register, literal and temporary when it is first used.
class Symbols {
 public:
  Symbols(const syntax::Entry& entry, Locations variables, Kernel& kernel);

  std::optional<Register> find_register(std::string_view name, int scope);
  std::optional<Row> find_special_register(std::string_view name);
  std::optional<Location> find_variable(std::string_view name) const;
  const syntax::BranchTable* find_branch_table(std::string_view name) const;

  /// The index of the statement that is the label.
  std::optional<std::size_t> find_label(std::string_view name, int scope) const;

  Kernel& kernel() const { return kernel_; }
  Row constant(U64 value);

  /// A 64-bit row that lasts until `recycle_temporaries`.
  Row temporary();
  void recycle_temporaries() { temporaries_in_use_ = 0; }

 private:
  struct Scope {
    std::unordered_map<std::string_view, Register> registers;
    std::unordered_map<std::string_view, std::size_t> labels;
  };

  Row allocate(int bits);

  const syntax::Entry& entry_;
  Kernel& kernel_;
  Locations variables_;
  std::vector<Scope> scopes_;
  std::unordered_map<std::string_view, Row> special_registers_;
  std::unordered_map<U64, Row> constants_;
  std::vector<Row> temporaries_;
  std::size_t temporaries_in_use_ = 0;
};

}  // namespace ptxsim
