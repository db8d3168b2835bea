// A module as it is written. Names point into its text, and nothing here knows what an instruction means.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "types.hpp"

namespace ptxsim::syntax {

struct Literal {
  Type type = Type::b64;  ///< b64 for an integer, else f32 or f64.
  U64 bits = 0;

  /// The bits that it has as a value of type `wanted`, unless it cannot be one.
  std::optional<U64> as(Type wanted) const;
};

struct Operand {
  enum class Kind {
    name,     ///< `%r1`, `!%p1`, `%tid.x`, `table+4`
    literal,  ///< `-1`, `0f3F800000`
    address,  ///< `[%rd1+4]`, with the base as its first element; `[%rd1, {%r1, %r2}]` has coordinates after it
    vector,   ///< `{%r1, %r2}`
    pair,     ///< `%r1|%p1`
  };

  Kind kind = Kind::name;
  std::string_view name{};
  bool negated = false;
  Literal literal{};
  S64 offset = 0;
  std::vector<Operand> elements{};
};

struct Statement {
  int line = 0;
  int scope = 0;
  std::string_view label;  ///< A statement is either a label or an instruction.
  std::optional<Operand> guard;
  std::string_view spelling;  ///< `ld.global.f32`
  std::string_view opcode;    ///< `ld`
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
};

struct Variable {
  int line = 0;
  std::string_view name;
  Space space = Space::global;
  Type type = Type::b8;
  U64 alignment = 1;
  U64 bytes = 0;
  bool is_extern = false;
  std::vector<Literal> initialiser;
};

struct RegisterDeclaration {
  std::string_view name;
  Type type = Type::b32;
  std::optional<U64> count;  ///< `%r<3>` declares %r0, %r1 and %r2.
};

struct BranchTable {
  std::string_view name;
  std::vector<std::string_view> labels;
};

/// A pair of braces. A kernel's body is scope 0, whose parent is -1.
struct Scope {
  int parent = -1;
  std::vector<RegisterDeclaration> registers{};
};

struct Entry {
  int line = 0;
  std::string_view name;
  std::optional<Dim3> largest_block;   ///< `.maxntid`
  std::optional<Dim3> required_block;  ///< `.reqntid`
  std::optional<Dim3> cluster_shape;   ///< `.reqnctapercluster`
  bool needs_cluster = false;          ///< `.explicitcluster`
  std::optional<U32> most_registers;   ///< `.maxnreg`
  std::optional<U32> fewest_blocks;    ///< `.minnctapersm`
  std::vector<Variable> variables;     ///< The parameters come first, in order.
  std::vector<Scope> scopes;
  std::vector<BranchTable> branch_tables;
  std::vector<Statement> statements;
};

struct Tree {
  std::string_view text;
  int version = 0;               ///< 78 for `.version 7.8`
  int target = 0;                ///< 90 for `.target sm_90`
  bool target_is_exact = false;  ///< `sm_90a` runs on sm_90 alone.
  std::vector<Variable> variables;
  std::vector<Entry> entries;
};

/// Throws CUDA_ERROR_INVALID_PTX, with the line, for text that is not a module.
Tree parse(std::string_view text);

}  // namespace ptxsim::syntax
