#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <utility>

#include "smelt/ir/cycles.hpp"

namespace smelt::ir {

class CycleCounter {
 public:
  CycleCounter(const Function& function, const target::Target& target) : function_(function), target_(target) {
    find_live();
    find_regions();
    find_evictions();
  }

  double run() {
    for (int walk = 0; walk < walks; ++walk) take_walk((walk + 0.5) / walks, walk);
    double cycles = 0;
    for (const Loop& loop : loops_) cycles += cycles_of(loop);
    return cycles / walks * static_cast<double>(function_.tasks);
  }

 private:
  static constexpr int walks = 16;

  using MapOp = graph::MapOp;

  /// A loop's body without the loops in it, or the function's. The counts are summed over the walks.
  struct Loop {
    int depth = 0;
    bool accumulates = false;
    double longest_chain = 0;  // in cycles
    double iterations = 0;
    double vector_instructions = 0;
    double arithmetic = 0;  // the cycles of each kind of unit
    double memory = 0;
    double scalar = 0;
    double visits = 0;  // in this walk
  };

  struct Place {
    bool is_live = false;
    bool is_folded = false;  // LLVM knows its value
    int loop = 0;            // in which it runs once LLVM has hoisted it
    int end = 0;             // of the region that it starts
    double ready = 0;        // cycles after the start of an iteration
    std::int64_t lane_step = 0;
    int evictions = 0;
    std::optional<std::int64_t> value = {};
  };

  static bool is_float_vector(Type type) { return type.lanes > 1 && core::is_float(type.dtype); }

  void find_live() {
    for (std::size_t id = body_.size(); id-- > 0;) {
      const Instruction& instruction = body_[id];
      places_[id].is_live |= !instruction.is_pure() && instruction.opcode != Opcode::load;
      for (const int operand : instruction.operands) places_[operand].is_live |= places_[id].is_live;
    }
  }

  void find_regions() {
    core::Vector<int> open;
    core::Vector<int> nest{0};
    for (int id = 0; id < std::ssize(body_); ++id) {
      const Instruction& instruction = body_[id];
      if (instruction.ends_region()) {
        places_[open.back()].end = id;
        open.pop_back();
      }
      if (instruction.opcode == Opcode::end_loop) nest.pop_back();
      if (instruction.opcode == Opcode::loop) {
        nest.push_back(static_cast<int>(loops_.size()));
        loops_.push_back({.depth = static_cast<int>(nest.size())});
      }
      const bool is_in_branch = !open.empty() && body_[open.back()].opcode != Opcode::loop;
      place(id, nest.back(), is_in_branch);
      if (instruction.starts_region()) open.push_back(id);
    }
  }

  void place(int id, int innermost, bool is_in_branch) {
    const Instruction& instruction = body_[id];
    Place& own = places_[id];
    const bool is_load = instruction.opcode == Opcode::load;
    const bool may_hoist =
        instruction.is_pure() || (is_load && !is_in_branch && !function_.memories[instruction.memory].writable);
    own.loop = may_hoist ? 0 : innermost;
    own.is_folded = instruction.opcode == Opcode::literal || instruction.opcode == Opcode::sequence ||
                    (instruction.is_pure() && !instruction.operands.empty());
    for (const int operand : instruction.operands) {
      own.is_folded &= places_[operand].is_folded;
      if (may_hoist && loops_[places_[operand].loop].depth > loops_[own.loop].depth) own.loop = places_[operand].loop;
    }
    for (const int operand : instruction.operands) {
      if (places_[operand].loop == own.loop) own.ready = std::max(own.ready, places_[operand].ready);
    }
    Loop& loop = loops_[own.loop];
    if (instruction.is_pure() && instruction.type.lanes > 1 && !own.is_folded &&
        instruction.opcode != Opcode::bitcast) {
      const bool rounds = is_float_vector(instruction.type) && instruction.op != MapOp::select;
      own.ready += rounds ? costs_.float_latency : costs_.integer_latency;
    }
    own.lane_step = lane_step_of(instruction);
    if (own.is_live) loop.longest_chain = std::max(loop.longest_chain, own.ready);
    if (instruction.opcode == Opcode::write && places_[instruction.operands[0]].loop != own.loop) {
      loop.accumulates |= is_float_vector(body_[instruction.operands[1]].type);
    }
  }

  /// Of a vector of offsets, as far as it is a sum of multiples.
  std::int64_t lane_step_of(const Instruction& instruction) const {
    if (instruction.opcode == Opcode::sequence) return 1;
    if (instruction.opcode != Opcode::map || core::is_float(instruction.type.dtype)) return 0;
    const std::int64_t first = places_[instruction.operands[0]].lane_step;
    const int last = instruction.operands.back();
    if (instruction.op == MapOp::add) return first + places_[last].lane_step;
    // Only its remainder by a way's size matters, and whether it is large.
    constexpr std::int64_t bound = 1 << 30;
    if (instruction.op == MapOp::multiply) return first % bound * (body_[last].number.integer % bound);
    return instruction.op == MapOp::cast ? first : 0;
  }

  /// Counts the lines of a loop's accesses that lie a multiple of a way's size apart, as a column of a wide matrix
  /// does.
  void find_evictions() {
    std::unordered_map<core::Words, int, core::WordsHash> lines;
    for (int id = 0; id < std::ssize(body_); ++id) {
      const Instruction& access = body_[id];
      if (!places_[id].is_live || (access.opcode != Opcode::load && access.opcode != Opcode::store)) continue;
      const std::int64_t size = size_of(function_.memories[access.memory].dtype);
      // An access that takes a whole line does not need it again.
      const Type type = access.opcode == Opcode::load ? access.type : body_[access.operands[1]].type;
      const bool is_contiguous = body_[access.operands[0]].type.lanes == 1;
      if (is_contiguous && type.lanes * size >= target_.cpu_costs->cache_line_bytes) continue;
      const std::int64_t step = places_[access.operands[0]].lane_step * size;
      const int own = step != 0 && step % costs_.way_bytes == 0 ? body_[access.operands[0]].type.lanes : 1;
      int& in_set = lines[{access.memory, access.operands[0], access.offset * size % costs_.way_bytes}];
      const int before = std::exchange(in_set, in_set + own);
      // Once they overflow the set, all of them miss.
      if (in_set > costs_.ways) places_[id].evictions = before > costs_.ways ? own : in_set;
    }
  }

  /// `share` is the task's place among all, in (0, 1).
  void take_walk(double share, int walk) {
    for (Place& place : places_) place.value.reset();
    loops_[0].visits = 1;
    loops_[0].iterations += 1;
    core::Vector<int> nest{0};
    for (int id = 0; id < std::ssize(body_); ++id) {
      const Instruction& instruction = body_[id];
      Place& own = places_[id];
      if (!own.is_live) continue;
      count(instruction, own);
      const auto first = [&] { return places_[instruction.operands[0]].value; };
      if (instruction.opcode == Opcode::task) {
        // Tasks count through several axes, and each is to be sampled evenly.
        own.value = pick(function_.tasks, share + (scatter(walk, 0) - 0.5) / walks);
      } else if (instruction.opcode == Opcode::loop) {
        const std::int64_t trips = std::max<std::int64_t>(first().value_or(1), 1);
        Loop& loop = loops_[own.loop];
        loop.visits = loops_[nest.back()].visits * static_cast<double>(trips);
        loop.iterations += loop.visits;
        nest.push_back(own.loop);
        own.value = pick(trips, scatter(walk, loop.depth));
      } else if (instruction.opcode == Opcode::end_loop) {
        nest.pop_back();
      } else if (instruction.opcode == Opcode::branch) {
        // What depends on data is taken to hold.
        if (first() == 0) id = own.end;
      } else if (instruction.opcode == Opcode::otherwise) {
        id = own.end;
      } else if (instruction.type.lanes == 1 && !core::is_float(instruction.type.dtype)) {
        own.value = evaluate(instruction);
      }
    }
  }

  /// A number in [0, 1). Those of one level are spread evenly, and independently of another level's.
  static double scatter(int walk, int level) {
    constexpr double primes[] = {5, 2, 3, 7, 11, 13, 17, 19};
    const double turns = 0.5 + walk * (0.5 + std::sqrt(primes[level % std::ssize(primes)]) / 2);
    return turns - std::floor(turns);
  }

  static std::int64_t pick(std::int64_t count, double share) {
    return std::clamp<std::int64_t>(static_cast<std::int64_t>(share * static_cast<double>(count)), 0, count - 1);
  }

  /// What the builder makes of indices and masks.
  std::optional<std::int64_t> evaluate(const Instruction& instruction) const {
    if (instruction.opcode == Opcode::literal) return instruction.number.integer;
    if (instruction.opcode == Opcode::address) return 0;
    if (!instruction.is_pure() || instruction.operands.empty()) return std::nullopt;
    for (const int operand : instruction.operands) {
      if (!places_[operand].value) return std::nullopt;
    }
    const std::int64_t a = *places_[instruction.operands.front()].value;
    const std::int64_t b = *places_[instruction.operands.back()].value;
    const auto wrapped = [](std::int64_t number) { return static_cast<std::uint64_t>(number); };
    if (instruction.opcode == Opcode::divide_unsigned && b > 0) return a / b;
    if (instruction.opcode == Opcode::remainder_unsigned && b > 0) return a % b;
    if (instruction.opcode != Opcode::map) return std::nullopt;
    switch (instruction.op) {
      case MapOp::cast: return a;
      case MapOp::add: return wrapped(a) + wrapped(b);
      case MapOp::subtract: return wrapped(a) - wrapped(b);
      case MapOp::multiply: return wrapped(a) * wrapped(b);
      case MapOp::logical_and: return a & b;
      case MapOp::logical_or: return a | b;
      case MapOp::logical_xor: return a ^ b;
      case MapOp::less: return a < b;
      case MapOp::less_equal: return a <= b;
      case MapOp::equal: return a == b;
      case MapOp::select: return a != 0 ? *places_[instruction.operands[1]].value : b;
      default: return std::nullopt;
    }
  }

  double registers_of(Type type) const {
    return static_cast<double>(core::ceil_div(type.lanes * size_of(type.dtype), target_.vector_bytes));
  }

  void count(const Instruction& instruction, const Place& place) {
    if (place.is_folded || instruction.opcode == Opcode::read || instruction.opcode == Opcode::write) return;
    if (instruction.opcode == Opcode::local || instruction.opcode == Opcode::bitcast) return;
    Loop& loop = loops_[place.loop];
    if (instruction.opcode == Opcode::load || instruction.opcode == Opcode::store ||
        instruction.opcode == Opcode::stream) {
      loop.memory += loop.visits * (cost_of_access(instruction) + place.evictions * costs_.evicted_line);
    } else if (instruction.type.lanes > 1 || (instruction.is_pure() && core::is_float(instruction.type.dtype))) {
      const double cost = cost_of_arithmetic(instruction);
      loop.arithmetic += loop.visits * cost;
      if (cost > 0) loop.vector_instructions += loop.visits * registers_of(instruction.type);
    } else if (!instruction.ends_region()) {
      const bool divides =
          instruction.opcode == Opcode::divide_unsigned || instruction.opcode == Opcode::remainder_unsigned;
      loop.scalar += loop.visits * (instruction.opcode == Opcode::branch ? costs_.branch
                                    : divides                            ? costs_.division_by_constant * costs_.scalar
                                                                         : costs_.scalar);
    }
  }

  double cost_of_access(const Instruction& access) const {
    const bool is_load = access.opcode == Opcode::load;
    const Type type = is_load ? access.type : body_[access.operands[1]].type;
    if (body_[access.operands[0]].type.lanes > 1) {
      return type.lanes * (is_load ? costs_.gathered_lane : costs_.scattered_lane);
    }
    const bool straddles = type.lanes * size_of(type.dtype) > access.alignment &&
                           2 * type.lanes * size_of(type.dtype) > target_.vector_bytes;
    return registers_of(type) * (is_load ? costs_.load : costs_.store) * (straddles ? costs_.unaligned : 1) *
           (access.has_mask() ? costs_.masked : 1);
  }

  double cost_of_arithmetic(const Instruction& instruction) const {
    if (instruction.opcode == Opcode::insert) return places_[instruction.operands[0]].is_folded ? 0 : costs_.shuffle;
    double registers = registers_of(instruction.type);
    for (const int operand : instruction.operands) registers = std::max(registers, registers_of(body_[operand].type));
    if (instruction.opcode == Opcode::shuffle) {
      const Instruction& source = body_[instruction.operands[0]];
      // A load broadcasts for nothing, and so are whole registers joined and taken apart.
      if (source.opcode == Opcode::insert) return body_[source.operands[1]].opcode == Opcode::load ? 0 : costs_.shuffle;
      const bool is_run = instruction.lanes.back() - instruction.lanes.front() + 1 == instruction.type.lanes;
      const bool is_whole = std::min(source.type.lanes, instruction.type.lanes) >= target_.lanes(DType::f32);
      return is_run && is_whole ? 0 : registers * costs_.shuffle;
    }
    if (instruction.opcode == Opcode::divide_unsigned || instruction.opcode == Opcode::remainder_unsigned) {
      return registers * costs_.division_by_constant * costs_.on_integers;
    }
    if (instruction.opcode == Opcode::mma) return registers * costs_.on_floats;
    const bool divides = instruction.op == MapOp::divide || instruction.op == MapOp::sqrt;
    const bool is_quick = instruction.op != MapOp::multiply && !core::is_float(instruction.type.dtype) &&
                          instruction.type.dtype != DType::boolean;
    return registers * (divides ? costs_.division : is_quick ? costs_.on_integers : costs_.on_floats);
  }

  /// The units overlap, though not perfectly. An iteration that outgrows the window of instructions in flight also
  /// waits for its longest chain.
  double cycles_of(const Loop& loop) const {
    if (loop.iterations == 0) return 0;
    const double busiest = std::max({loop.arithmetic, loop.memory, loop.scalar});
    const double issue = busiest + costs_.exposed_share * (loop.arithmetic + loop.memory + loop.scalar - busiest);
    const double in_window = std::min(loop.vector_instructions / loop.iterations / costs_.window, 1.0);
    const double waiting = std::max(loop.longest_chain * in_window, loop.accumulates ? costs_.float_latency : 1);
    return std::max(issue, waiting * loop.iterations);
  }

  const Function& function_;
  const core::Vector<Instruction>& body_ = function_.body;
  const target::Target& target_;
  const target::InstructionCosts& costs_ = target_.cpu_costs->instructions;
  core::Vector<Place> places_ = core::Vector<Place>(body_.size());
  core::Vector<Loop> loops_ = core::Vector<Loop>(1);
};

SMELT_INLINE double estimate_cycles(const Function& function, const target::Target& target) {
  return CycleCounter(function, target).run();
}

}  // namespace smelt::ir
