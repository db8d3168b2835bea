#pragma once

#include <algorithm>
#include <bit>

#include "smelt/ir/printer.hpp"
#include "smelt/ir/verifier.hpp"

namespace smelt::ir {

class Verifier {
 public:
  Verifier(const Function& function, const target::Target& target) : function_(function), target_(target) {}

  void run() {
    for (; current_ < std::ssize(body_); ++current_) {
      const Instruction& instruction = body_[current_];
      check_form(instruction);
      instruction.ends_region() ? end_region(instruction) : check_operands(instruction);
      check_types(instruction);
      if (instruction.starts_region()) regions_.push_back(current_);
    }
    if (regions_.empty()) return;
    current_ = regions_.back();
    require(false, "its region ends");
  }

 private:
  void require(bool holds, const char* rule) const {
    if (holds) return;
    core::throw_internal_error(
        core::format("in {}, of `{}`, {}", function_.name, to_string(function_, current_), rule).c_str());
  }

  static bool is_within(int position, std::size_t count) { return static_cast<std::size_t>(position) < count; }

  void check_form(const Instruction& instruction) const {
    const OpcodeInfo& info = info_of(instruction.opcode);
    const bool suits_machine = info.machine != (target_.is_gpu ? Machine::cpu : Machine::gpu);
    const target::Features needs = instruction.matrix != nullptr ? instruction.matrix->needs : info.needs;
    require(suits_machine && target_.features.contains(needs), "the target has the instruction");
    const auto count = std::ssize(instruction.operands);
    require(count >= info.fewest_operands && count <= info.most_operands, "the number of operands is right");
    const auto check = [&](const char* attribute, std::int64_t value) {
      if (value != 0) require(info.takes(attribute), "the opcode takes each attribute");
    };
    for_each_attribute(instruction, check);
    check("op", instruction.op != graph::MapOp::cast);
    check("number", instruction.number.bits());
    check("offset", instruction.offset);
    check("lanes", std::ssize(instruction.lanes));
    check("matrix", instruction.matrix != nullptr);
  }

  void check_operands(const Instruction& instruction) const {
    for (const int id : instruction.operands) {
      require(is_within(id, current_) && body_[id].has_result(), "each operand is an earlier result");
      require(is_out_of_scope_[id] == 0, "no operand comes from a region that has ended");
    }
  }

  void end_region(const Instruction& end) {
    require(!regions_.empty(), "a region has started");
    const int start = regions_.back();
    const Instruction& starter = body_[start];
    const Opcode expected = starter.opcode == Opcode::loop     ? Opcode::end_loop
                            : starter.opcode == Opcode::branch ? Opcode::otherwise
                                                               : Opcode::end_branch;
    const int opener = starter.opcode == Opcode::otherwise ? starter.operands[0] : start;
    require(end.opcode == expected && end.operands[0] == opener, "it ends the innermost region");
    std::fill(is_out_of_scope_.begin() + start, is_out_of_scope_.begin() + current_, 1);
    regions_.pop_back();
  }

  Type type_of(const Instruction& instruction, std::size_t operand) const {
    return body_[instruction.operands[operand]].type;
  }

  /// The operands from `first` on have this type.
  void require_operands(const Instruction& instruction, Type type, std::size_t first = 0) const {
    for (; first < instruction.operands.size(); ++first) {
      require(type_of(instruction, first) == type, "the operands have the right type");
    }
  }

  void check_types(const Instruction& instruction) const {
    const Type type = instruction.type;
    if (instruction.is_access()) return check_access(instruction);
    switch (instruction.opcode) {
      case Opcode::map: return check_map(instruction);
      case Opcode::mma:
      case Opcode::wgmma: return check_matrix(instruction);
      case Opcode::fma:
      case Opcode::shift_left:
      case Opcode::shift_right:
      case Opcode::divide_unsigned:
      case Opcode::remainder_unsigned:
      case Opcode::read:
      case Opcode::loop: return require_operands(instruction, type);
      case Opcode::less_unsigned:
      case Opcode::write: return require_operands(instruction, type_of(instruction, 0));
      case Opcode::branch: return require_operands(instruction, {DType::boolean});
      case Opcode::shuffle_xor:
      case Opcode::uniform:
      case Opcode::ldmatrix: return require_operands(instruction, {DType::i32});
      case Opcode::scalar:
        return require(is_within(instruction.scalar, function_.scalars.size()) &&
                           type == Type{function_.scalars[instruction.scalar]},
                       "the function takes such a scalar");
      case Opcode::insert: require_operands(instruction, {type.dtype}, 1); [[fallthrough]];
      case Opcode::extract:
        return require(is_within(instruction.lane, type_of(instruction, 0).lanes), "the vector has that lane");
      case Opcode::shuffle:
        require_operands(instruction, {type.dtype, type_of(instruction, 0).lanes});
        for (const int lane : instruction.lanes) {
          require(is_within(lane, 2 * type_of(instruction, 0).lanes), "the vectors have each lane");
        }
        [[fallthrough]];
      case Opcode::sequence: return require(std::ssize(instruction.lanes) == type.lanes, "it lists each lane");
      case Opcode::tma_load:
      case Opcode::prefetch_tensor_map:
        return require(is_within(instruction.tensor_map, function_.tensor_maps.size()), "the tensor map exists");
      default: return;
    }
  }

  void check_map(const Instruction& map) const {
    using graph::MapOp;
    const Type first = type_of(map, 0);
    require(!is_transcendental(map.op), "a transcendental function has been expanded");
    require(first.lanes == map.type.lanes, "the lanes are the same");
    if (map.op == MapOp::cast) return;
    require(!core::is_narrow_float(first.dtype), "narrow floats are widened for arithmetic");
    if (map.op == MapOp::select) require(first.dtype == DType::boolean, "the condition is a boolean");
    if (is_comparison(map.op)) require(map.type.dtype == DType::boolean, "a comparison gives booleans");
    require_operands(map, is_comparison(map.op) ? first : map.type, map.op == MapOp::select ? 1 : 0);
  }

  void check_access(const Instruction& access) const {
    require(is_within(access.memory, function_.memories.size()), "the memory exists");
    const Memory& memory = function_.memories[access.memory];
    require(access.type.dtype == stored_as(memory.dtype), "it has the memory's type");
    const Type offsets = type_of(access, 0);
    require(offsets.dtype == DType::i32 || offsets.dtype == DType::i64, "an offset is an i32 or an i64");
    require(offsets.lanes == 1 || offsets.lanes == access.type.lanes, "it has one offset, or one for each lane");
    require(access.alignment <= memory.alignment || access.opcode == Opcode::stream ||
                access.alignment == size_of(memory.dtype),
            "it is no more aligned than its memory");
    if (access.opcode == Opcode::store || access.opcode == Opcode::stream) {
      require(memory.writable, "the memory is writable");
      require(type_of(access, 1) == access.type, "the value has the access's type");
    }
    if (access.opcode != Opcode::cp_async && access.has_mask()) {
      require_operands(access, {DType::boolean, access.type.lanes}, access.operands.size() - 1);
    }
  }

  void check_matrix(const Instruction& product) const {
    require(product.matrix != nullptr, "it names a matrix instruction");
    const target::MatrixInstruction& matrix = *product.matrix;
    const bool is_wgmma = product.opcode == Opcode::wgmma;
    require(is_wgmma == (matrix.kind == target::MatrixInstruction::Kind::wgmma), "the instruction is of its kind");
    const bool adds = product.operands.size() > 2;
    require(product.type.dtype == matrix.accumulators && product.type.lanes % matrix.c.value_count() == 0 &&
                (!adds || type_of(product, is_wgmma ? 0 : 2) == product.type),
            "the accumulators are the instruction's");
    const auto bytes = [](Type type) { return type.lanes * size_of(type.dtype); };
    if (is_wgmma) {
      const Type a = type_of(product, adds ? 1 : 0);
      const bool has_fragments = bytes(a) == bytes({matrix.operands, product.k_steps * matrix.a.value_count()});
      require(product.k_steps > 0 && (a.dtype == DType::i32 ? has_fragments : a == Type{DType::i64}),
              "A is a descriptor, or the fragments of each step");
      return require_operands(product, {DType::i64}, adds ? 2 : 1);
    }
    if (matrix.kind == target::MatrixInstruction::Kind::dot) {
      for (const std::size_t side : {0, 1}) {
        const Type words = type_of(product, side);
        const bool is_split = matrix.intrinsic == nullptr && words.lanes == 2 * product.type.lanes;
        require(words.dtype == DType::i32 && (words.lanes == product.type.lanes || is_split), "the operands are words");
      }
      return;
    }
    const int tiles = product.type.lanes / matrix.c.value_count();
    require(bytes(type_of(product, 0)) == bytes({matrix.operands, tiles * matrix.a.value_count()}) &&
                bytes(type_of(product, 1)) == bytes({matrix.operands, tiles * matrix.b.value_count()}),
            "the fragments are the instruction's");
  }

  const Function& function_;
  const core::Vector<Instruction>& body_ = function_.body;
  const target::Target& target_;
  int current_ = 0;
  core::Vector<int> regions_;  // what started each open one
  core::Vector<char> is_out_of_scope_ = core::Vector<char>(body_.size(), 0);
};

SMELT_INLINE void verify(const Function& function, const target::Target& target) { Verifier(function, target).run(); }

}  // namespace smelt::ir
