#pragma once

#include "smelt/graph/reindex.hpp"
#include "smelt/interop/mpi/exchange.hpp"
#include "smelt/nn/batch_norm.hpp"
#include "smelt/ops/centre.hpp"

namespace smelt::mpi {
namespace internal {

/// A statistic of each channel over the batches of all ranks.
///
/// Each rank sends its count, mean and squared deviations in a row of its own. They are combined about the joint mean,
/// so that a large mean costs no precision.
struct JointStatistic {
  static constexpr std::string_view name = "SyncBatchNorm";
  template <class T, class>
  using Result = ops::Widened<T>;
  enum class Part { count, mean, variance };

  Part part = Part::mean;
  int rank = 0;
  int ranks = 1;

  Value lower(Value input, Value exchange) const {
    const Value x = widen(input);
    const std::int64_t channels = x.shape()[1];
    core::Vector<int> axes = axes_from(x, 0);
    core::erase(axes, 1);
    const auto own_count = static_cast<double>(graph::with_extent(x.shape(), 1, 1).numel());
    const Value own_mean = own_count > 0 ? ops::centre_of(x, axes) : graph::sum(x, axes);
    const Value own_squares = graph::sum((x - own_mean) * (x - own_mean), axes);

    const Values rows =
        sum_over_ranks(exchange, {in_own_row(x.literal(own_count)), in_own_row(own_mean), in_own_row(own_squares)});
    const Value count = graph::sum(rows[0], {0});
    if (part == Part::count) return graph::reshape(count, Shape{});
    const Value shares = rows[0] / graph::maximum(count, 1);
    // The mean of a rank with the largest share is the pivot, so that equal means give exactly that mean.
    const Value is_largest = map(graph::MapOp::equal, rows[0], reduce(graph::MapOp::maximum, rows[0], {0}));
    const Value pivot =
        graph::stop_gradient(reduce(graph::MapOp::maximum, where(is_largest, rows[1], -__builtin_inf()), {0}));
    const Value mean = pivot + graph::sum(shares * (rows[1] - pivot), {0});
    if (part == Part::mean) return graph::reshape(mean, {channels});
    const Value offsets = rows[1] - mean;
    return graph::reshape(graph::sum(rows[2] + rows[0] * offsets * offsets, {0}) / graph::maximum(count, 1),
                          {channels});
  }

  Value in_own_row(Value x) const {
    const Value row = graph::iota(x.graph(), {ranks, 1}, graph::Variable{0, ranks});
    return where(map(graph::MapOp::equal, row, rank), graph::reshape(x, {1, x.shape().numel()}), 0);
  }
};

}  // namespace internal

/// A batch norm of x [batch, num_features, ...] whose statistics are those of all the ranks' batches, which may have
/// any sizes. Its state dict is that of `nn::BatchNorm2d`. With the running statistics it sends nothing.
template <FloatElement T = float>
class SyncBatchNorm : public nn::internal::RunningNorm<T> {
 public:
  SyncBatchNorm(const Communicator& communicator, std::int64_t num_features, const nn::BatchNormOptions& options = {})
      : nn::internal::RunningNorm<T>("SyncBatchNorm", num_features, options), communicator_(communicator) {}

  Lazy<T> operator()(const Lazy<T>& x) const {
    if (const Shape shape = x.shape(); shape.rank() < 2) {
      core::fail("SyncBatchNorm: the input {} must be [batch, channels, ...]", shape);
    }
    if (!this->uses_batch_statistics()) return this->normalize_by_running(x);
    const internal::Exchange exchange(communicator_);
    const auto joint = [&](Part part) -> Lazy<Wide> {
      return ops::make_expr(internal::JointStatistic{part, communicator_.rank(), communicator_.size()}, x, exchange);
    };
    const Lazy<Wide> count = joint(Part::count);
    const Lazy<Wide> mean = joint(Part::mean);
    const Lazy<Wide> variance = joint(Part::variance);
    Lazy<T> y = this->with_affine(ops::BatchNorm{{this->options().eps}}, x, mean, variance);
    if (!this->options().track_running_stats) return y;

    // A statistic for which there are too few values stays as it is.
    const Lazy<Wide> freedom = count - (this->options().unbiased ? 1 : 0);
    return this->tracked(y, where(count > 0, mean, cast<Wide>(this->running_mean)),
                         where(freedom > 0, variance * (count / freedom), cast<Wide>(this->running_var)));
  }

 private:
  using Wide = ops::Widened<T>;
  using Part = internal::JointStatistic::Part;

  Communicator communicator_;
};

}  // namespace smelt::mpi
