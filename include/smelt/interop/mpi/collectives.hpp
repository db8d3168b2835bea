// What all ranks do together. Each must make the same calls, on tensors of the same shapes.
#pragma once

#include "smelt/interop/mpi/exchange.hpp"
#include "smelt/nn/module.hpp"
#include "smelt/nn/overwrite.hpp"
#include "smelt/ops/normalization.hpp"

namespace smelt::mpi {
namespace internal {

struct AllReduce {
  static constexpr std::string_view name = "all_reduce";

  static Value lower(Value x, Value exchange) { return cast(sum_over_ranks(exchange, {x})[0], x.dtype()); }
};

struct Average {
  static constexpr std::string_view name = "average";

  static Value lower(Value x, Value weight, Value exchange) {
    if (weight.shape().numel() != 1) core::fail("average: the weight must be one number, but is {}", weight.shape());
    const Value share = reshape(cast(weight, core::arithmetic_type(x.dtype())), Shape{});
    // The mean of an empty batch is NaN.
    const Values sums = sum_over_ranks(exchange, {where(share > 0, share * widen(x), 0), share});
    return cast(sums[0] / sums[1], x.dtype());
  }
};

/// Its operands are all the gradients and the exchange. Its result is their sums, flattened and joined.
struct GradientMessage {
  static constexpr std::string_view name = "average_gradients";
  template <class T, class>
  using Result = ops::Widened<T>;

  static Value lower(std::span<const Value> operands) {
    return joined_sum_over_ranks(operands.back(), {operands.begin(), operands.end() - 1});
  }
};

struct AveragedGradient {
  static constexpr std::string_view name = "average_gradients";
  std::int64_t start = 0;
  int ranks = 1;

  Value lower(Value gradient, Value message) const {
    return cast(graph::part_of(message, start, gradient.shape()) / ranks, gradient.dtype());
  }
};

/// Throws on every rank unless all have tensors of the same names, types and shapes.
inline void require_alike(const Communicator& communicator, const TensorDict& tensors) {
  std::string description;
  for (const auto& [name, array] : core::DictAccess::arrays(tensors)) {
    description += core::format("{} {} {}\n", name, array->dtype, array->shape);
  }
  const std::uint64_t hash = std::hash<std::string>()(description);
  std::uint64_t highest[] = {hash, ~hash};
  require_running();
  check(MPI_Allreduce(MPI_IN_PLACE, highest, 2, MPI_UINT64_T, MPI_MAX, communicator.handle()), "MPI_Allreduce");
  if (highest[0] != ~highest[1]) core::fail("broadcast: the ranks' tensors differ in names, types or shapes");
}

}  // namespace internal

/// The sum of `x` over all ranks. Its gradient is that of the sum of all the ranks' losses.
template <NumericOperand E>
Lazy<typename E::value_type> all_reduce(const Communicator& communicator, E x) {
  return ops::make_expr(internal::AllReduce{}, std::move(x), internal::Exchange(communicator));
}

/// The mean of `x` over all ranks, in which each counts by its `weight`. A rank whose weight is 0 is ignored.
template <FloatOperand E, expr::OperandOrNumber Weight = double>
Lazy<typename E::value_type> average(const Communicator& communicator, E x, Weight weight = 1) {
  return ops::make_expr(internal::Average{}, std::move(x),
                        expr::as_operand<ops::Widened<typename E::value_type>>(std::move(weight)),
                        internal::Exchange(communicator));
}

/// The mean of each over all ranks, in one message. An undefined one stays so, and must be undefined on all ranks.
template <FloatElement T>
std::vector<Lazy<T>> average_gradients(const Communicator& communicator, std::vector<Lazy<T>> gradients) {
  expr::List<T> defined{gradients};
  std::erase_if(defined.operands, [](const Lazy<T>& gradient) { return !gradient.defined(); });
  const Lazy message =
      ops::make_expr(internal::GradientMessage{}, std::move(defined), internal::Exchange(communicator));
  std::int64_t start = 0;
  for (Lazy<T>& gradient : gradients) {
    if (!gradient.defined()) continue;
    const std::int64_t count = gradient.shape().numel();
    gradient = ops::make_expr(internal::AveragedGradient{start, communicator.size()}, gradient, message);
    start += count;
  }
  return gradients;
}

/// Overwrites the tensors with those of the rank `root`, at once.
inline void broadcast(const Communicator& communicator, const TensorDict& tensors, int root = 0) {
  if (root < 0 || root >= communicator.size()) {
    core::fail("broadcast: the root is {}, but there are {} ranks", root, communicator.size());
  }
  internal::require_alike(communicator, tensors);
  for (const auto& [name, array] : core::DictAccess::arrays(tensors)) {
    const core::ArrayHandle host = core::copy_array(*array, Device::cpu());
    const std::span message(host->data, host->shape.numel() * size_of(host->dtype));
    internal::for_each_piece(message, [&](std::byte* piece, int bytes) {
      internal::check(MPI_Bcast(piece, bytes, MPI_BYTE, root, communicator.handle()), "MPI_Bcast");
    });
    if (communicator.rank() != root) nn::internal::overwrite(array, host);
  }
}

/// The same for a model's parameters and buffers.
inline void broadcast(const Communicator& communicator, const nn::Module& model, int root = 0) {
  broadcast(communicator, model.state_dict(), root);
}

}  // namespace smelt::mpi
