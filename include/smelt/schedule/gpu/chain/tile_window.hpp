// Runs a chain's window on a slice of channels in shared memory. Each thread takes a vector of channels at a time.
#pragma once

#include "smelt/schedule/gpu/chain/chain_plan.hpp"

namespace smelt::schedule::gpu {

class TileWindow {
 public:
  /// `evaluator` has the plan's window.
  TileWindow(Evaluator& evaluator, const ChainPlan& plan, Index thread)
      : evaluator_(evaluator), plan_(plan), thread_(std::move(thread)) {
    core::erase(results_, plan.channel);
    fuse::sort_by_step(results_, source_.index);
    weights_ = count_weights();
    lanes_ = choose_lanes();
    vectors_ = plan.slice() / lanes_;
  }

  const Variables& results() const { return results_; }

  /// Neighbouring threads run along whichever way the result is contiguous.
  void run(Point tile, const Index& first_channel) const {
    tile.assumed = conditions_of_stored_results();
    store_.offset.stride(plan_.channel) == 1 ? run_along_channels(tile, first_channel)
                                             : run_along_positions(tile, first_channel);
  }

 private:
  /// The most elements of a filter that a thread holds.
  static constexpr std::int64_t most_held = 100;

  /// A thread keeps to the same channels, and so loads their filter once.
  void run_along_channels(const Point& tile, const Index& first_channel) const {
    // Where two rows fill the banks, those that are two apart overlap there. Halves of four such rows do not.
    const bool takes_halves = vectors_ == 4 && skips_rows() && !kernel_.result().is_tile;
    const Index vector = takes_halves ? thread_ / 8 % 2 * 2 + thread_ % 2 : thread_ % vectors_;
    const Index taker = takes_halves ? thread_ / 16 * 4 + thread_ / 2 % 4 : thread_ / vectors_;
    at_channels(tile, first_channel, vector, [&](const Point& channels) {
      load_ahead(channels);
      deal(results_, taker, [&](const Bindings& result) { compute(channels.with(results_, result)); });
    });
  }

  /// Whether neighbouring results start an even number of rows apart.
  bool skips_rows() const {
    return !results_.empty() && fuse::first_step(source_.index, results_.back()) / plan_.slice_pitch() % 2 == 0;
  }

  void run_along_positions(const Point& tile, const Index& first_channel) const {
    // An even stride would leave every other chunk of the banks unused. Pairs of vectors fill those.
    const Variable low{kernel_.variable_count, skips_rows() ? 2 : 1};
    const Variable high{plan_.channel.id, vectors_ / low.extent};
    Variables items = results_;
    items.insert(items.begin(), high);
    items.push_back(low);
    deal(items, thread_, [&](const Bindings& item) {
      at_channels(tile, first_channel, *item.find(high) * low.extent + *item.find(low),
                  [&](const Point& channels) { compute(channels.with(results_, item)); });
    });
  }

  /// Deals the points of `axes` to all the values of `taker` in turn.
  void deal(const Variables& axes, const Index& taker, core::FunctionRef<void(const Bindings&)> visit) const {
    const std::int64_t takers = taker.range().size();
    const auto take = [&](const Index& turn) {
      const Index item = turn * takers + taker;
      builder_.when(Mask().require_within(item, volume(axes)),
                    [&] { visit(Bindings().bind_digits(axes, builder_.let(item, volume(axes)))); });
    };
    builder_.loop(core::ceil_div(volume(axes), takers), take, Builder::Unrolling::never);
  }

  void at_channels(const Point& tile, const Index& first_channel, const Index& vector, Evaluator::Visitor visit) const {
    const Index start = first_channel + vector * lanes_;
    builder_.when(Mask().require_within(start, plan_.channel.extent),
                  [&] { visit(tile.at(plan_.channel, start + lane(lanes_), 0)); });
  }

  void compute(const Point& point) const {
    builder_.when(store_.mask.substitute(point.positions),
                  [&] { evaluator_.store(evaluator_.run_reductions(point, lanes_)); });
  }

  /// Whether a load is the same for all of a channel's results.
  bool is_weight(const fuse::Term& load) const {
    const auto moves = [&](Variable axis) { return kernel_.depends_on({id_of(kernel_, load)}, axis); };
    return !reads_tile(kernel_, load) && std::ranges::none_of(results_, moves);
  }

  /// For each channel.
  std::int64_t count_weights() const {
    std::int64_t count = 0;
    for (int position = 0; position < kernel_.reductions(); ++position) {
      const fuse::Stage& stage = kernel_.stages[position];
      for (const fuse::Term* load : kernel_.loads_of(kernel_.needed_by(stage)))
        count += is_weight(*load) ? volume(stage.axes) : 0;
    }
    return count;
  }

  int choose_lanes() const {
    const int widest = builder_.target().lanes(plan_.slice_dtype());
    return lanes_dividing(Variables(1, plan_.channel), weights_ * widest > most_held ? 4 : widest);
  }

  /// The builder reuses these loads wherever the same are asked for.
  void load_ahead(const Point& channels) const {
    if (weights_ * lanes_ > most_held) return;
    for (const fuse::Stage& stage : kernel_.stages) {
      for (const fuse::Term* load : kernel_.loads_of(kernel_.needed_by(stage))) {
        for (std::int64_t tap = 0; tap < volume(stage.axes) && is_weight(*load); ++tap)
          evaluator_.value(id_of(kernel_, *load), channels.at(stage.axes, tap));
      }
    }
  }

  /// Those of the kernel that hold for each result that is not past the end of the whole.
  graph::Indices conditions_of_stored_results() const {
    graph::Indices conditions = store_.mask.conditions();
    for (const fuse::Term& term : kernel_.terms) {
      for (const Index& condition : term.mask.conditions()) {
        if (least_under(condition, store_.mask) >= 0) conditions.push_back(condition);
      }
    }
    return conditions;
  }

  Evaluator& evaluator_;
  Builder& builder_ = evaluator_.builder;
  const ChainPlan& plan_;
  const Index thread_;
  const fuse::Kernel& kernel_ = plan_.window;
  const fuse::Store& store_ = kernel_.stages.back().stores[0];
  const fuse::Term& source_ =
      *std::ranges::find_if(kernel_.terms, [&](const fuse::Term& term) { return reads_tile(kernel_, term); });
  Variables results_ = kernel_.outer;  // of a channel, in the order of the positions that they read
  std::int64_t weights_ = 0;
  int lanes_ = 1;
  std::int64_t vectors_ = 1;  // in a slice
};

}  // namespace smelt::schedule::gpu
