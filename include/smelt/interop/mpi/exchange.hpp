// Sums over all ranks, as part of a graph.
#pragma once

#include <algorithm>
#include <span>

#include "smelt/expr/leaves.hpp"
#include "smelt/graph/host_call.hpp"
#include "smelt/interop/mpi/communicator.hpp"

namespace smelt::mpi::internal {

using graph::Value;
using graph::Values;

/// The operand that stands for one exchange, and that its copies share. Its value is the communicator's number, so a
/// cached plan holds no handle.
struct Exchange {
  using value_type = std::int64_t;

  explicit Exchange(const Communicator& communicator) {
    require_running();
    leaf = expr::make_scalar(DType::i64, {0, MPI_Comm_c2f(communicator.handle())});
  }

  void record_into(expr::Recording& recording) const {
    recording.calls_host = true;
    recording.scalar(leaf);
  }

  expr::ScalarLeaf leaf;
};

/// MPI counts in an int.
inline void for_each_piece(std::span<std::byte> message, core::FunctionRef<void(std::byte*, int)> send) {
  constexpr std::size_t longest = 1 << 30;
  require_running();
  for (std::size_t start = 0; start < message.size(); start += longest) {
    send(&message[start], static_cast<int>(std::min(longest, message.size() - start)));
  }
}

inline void sum_in_place(std::span<std::byte> message, DType dtype, std::int64_t communicator) {
  MPI_Datatype type = dtype == DType::f32 ? MPI_FLOAT : dtype == DType::f64 ? MPI_DOUBLE : MPI_INT64_T;
  for_each_piece(message, [&](std::byte* piece, int bytes) {
    check(MPI_Allreduce(MPI_IN_PLACE, piece, static_cast<int>(bytes / size_of(dtype)), type, MPI_SUM,
                        MPI_Comm_f2c(static_cast<MPI_Fint>(communicator))),
          "MPI_Allreduce");
  });
}

/// The sums of `parts`, flattened and joined. Floats are summed in f32 or f64, and integers in i64.
inline Value joined_sum_over_ranks(Value exchange, Values parts) {
  for (Value& part : parts) part = core::is_float(part.dtype()) ? widen(part) : cast(part, DType::i64);
  return graph::call_host(sum_in_place, exchange, parts);
}

/// The same, taken apart again.
inline Values sum_over_ranks(Value exchange, Values parts) {
  const Value message = joined_sum_over_ranks(exchange, parts);
  std::int64_t start = 0;
  for (Value& part : parts) {
    part = graph::part_of(message, start, part.shape());
    start += part.shape().numel();
  }
  return parts;
}

}  // namespace smelt::mpi::internal
