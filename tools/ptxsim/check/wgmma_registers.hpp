// The rules for the registers of a wgmma: a wgmma.fence after they are written, and a wait before they are touched.
#pragma once

#include <vector>

#include "execute/warp.hpp"

namespace ptxsim {

/// One warp's. The state belongs to a value and follows it through a mov, since compilers copy the operands of inline
/// assembly freely and ptxas removes those copies.
class WgmmaRegisters {
 public:
  explicit WgmmaRegisters(Row rows) : values_(rows) {}

  void issue(const Warp& warp, const Step& step, const Wgmma& wgmma);
  void fence() { ++fences_; }
  void commit_group() { ++open_group_; }
  void await_groups(U64 groups_left);

  // What other instructions do, to the register that is the step's first operand.
  void read(const Warp& warp, const Step& step, Mask active) const;
  void write(const Warp& warp, const Step& step, Mask active, bool is_literal);
  void move(Row destination, Row source);

 private:
  struct Value {
    U64 fences = 0;        ///< How many there had been when it was computed.
    U64 group = 0;         ///< Of the latest wgmma that had it.
    int line = 0;          ///< Of that wgmma, or else of what computed it.
    U32 accumulators = 0;  ///< How many that wgmma has, or 0 if this was a part of its A.
    bool has_moved = false;
  };

  bool is_in_flight(const Value& value) const { return value.group > completed_group_; }
  void claim(const Warp& warp, const Step& step, Row row, U32 accumulators);
  [[noreturn]] static void report_touch(const Warp& warp, const Step& step, Mask active, const Value& value);

  std::vector<Value> values_;
  U64 fences_ = 0;
  U64 open_group_ = 1;
  U64 completed_group_ = 0;
};

}  // namespace ptxsim
