// Row and column kernels. A reduction group of threads deals out each stage's terms, and folds by shuffles, through
// shared memory, and then across the blocks of its cluster.
#pragma once

#include "smelt/schedule/gpu/reduce/groups.hpp"
#include "smelt/schedule/gpu/schedules.hpp"
#include "smelt/schedule/spans.hpp"

namespace smelt::schedule::gpu {

class GroupWriter {
 public:
  GroupWriter(const fuse::Kernel& kernel, const Target& target, const ReductionGroups& groups)
      : evaluator_(kernel, target), groups_(groups) {}

  Launch write() {
    const std::int64_t a_round = std::int64_t{groups_.across} * groups_.down;
    const std::int64_t turns = core::ceil_div(volume(kernel_.outer) / groups_.outer_lanes, a_round);
    rank_ = builder_.cluster(groups_.cluster);
    if (groups_.cluster > 1) builder_.cluster_arrive(false);
    const Index first = builder_.task(groups_.blocks(kernel_)) / groups_.cluster * groups_.rounds;
    thread_ = builder_.thread(groups_.threads());
    thread_in_group_ = thread_ / groups_.across % groups_.size;
    builder_.loop(graph::min(groups_.rounds, turns - first), [&](const Index& round) {
      run_round(builder_.let(first + round, turns) * a_round);
      if (groups_.rounds > 1) builder_.barrier();
    });
    Launch launch = evaluator_.finish(
        core::format("{} threads a {} of {}, {} stages{}{}", groups_.size * groups_.cluster,
                     kernel_.family == fuse::Family::row ? "row" : "column", volume(kernel_.stages[0].axes),
                     kernel_.stages.size(), groups_.copied_in >= 0 ? ", in shared memory" : "",
                     groups_.cluster > 1 ? core::format(", in clusters of {}", groups_.cluster) : ""));
    // To fit threads that a small grid does not have, ptxas would issue a loop's loads only two at a time.
    const Target& target = builder_.target();
    const bool is_sparse = groups_.blocks(kernel_) * groups_.threads() <= half_occupancy * target.processors;
    launch.function.takes_all_registers |= (has_loop_ || groups_.cluster > 1) && is_sparse && !target.is_dynamic;
    // It would also spill a long sum's second accumulators.
    launch.function.takes_all_registers |= has_blocks_;
    return launch;
  }

 private:
  static constexpr std::int64_t half_occupancy = 1024;  // in threads on a multiprocessor

  /// What a thread has folded so far, for some of its lanes.
  struct Partial {
    fuse::Members members;
    Tuple values;
  };

  void run_round(const Index& first) {
    const std::int64_t length = volume(kernel_.stages[0].axes);
    const std::int64_t share = groups_.share(length, builder_.target());
    std::optional<RowCopy> in;
    std::optional<RowCopy> out;
    const auto copy = [&](std::optional<RowCopy>& rows, int parameter) {
      rows.emplace(evaluator_, parameter, first * length + rank_ * share, groups_.down * share,
                   volume(kernel_.outer) * length);
    };
    if (groups_.copied_in >= 0) copy(in, groups_.copied_in);
    if (groups_.copied_out >= 0 && groups_.copied_out != groups_.copied_in) copy(out, groups_.copied_out);
    if (in) in->load(thread_);
    run_stages(first + group_in_block());
    if (groups_.copied_out >= 0) (out ? out : in)->store(thread_);
  }

  Index group_in_block() const {
    return thread_ / (groups_.across * groups_.size) * groups_.across + thread_ % groups_.across;
  }

  /// Threads past the last point still take part in the shuffles and barriers; their accesses are masked.
  void run_stages(const Index& vector) {
    Point point = Point().at(kernel_.outer, vector * groups_.outer_lanes + lane(groups_.outer_lanes));
    point.results.resize(kernel_.members_before(kernel_.reductions()));
    for (const Pass& pass : passes_of(kernel_)) run_pass(pass, point);
    const fuse::Stage& last = kernel_.stages.back();
    Mask stores = Mask().require_within(vector, volume(kernel_.outer) / groups_.outer_lanes);
    if (last.axes.empty()) stores.require_within(thread_in_group_, 1).require_within(rank_, 1);
    builder_.when(stores, [&] {
      Accumulators none(builder_);
      deal(last, kernel_.needed_by(last), none, [&](const graph::Indices& mine) {
        for (const Index& position : mine) evaluator_.store(point.at(last.axes, position));
      });
    });
  }

  /// Runs the reductions of a pass in one loop, in which they share their loads, and adds their results to `point`.
  void run_pass(const Pass& pass, Point& point) {
    const fuse::Stage& first = kernel_.stages[pass[0]];
    Accumulators totals(builder_);
    for (const int which : pass) evaluator_.start(kernel_.stages[which], groups_.outer_lanes * lanes_of(first), totals);
    deal(first, needed_by(kernel_, pass), totals, [&](const graph::Indices& mine) {
      for (const Index& position : mine) {
        if (&position - mine.begin() == Accumulators::opening_terms) totals.recentre();
        std::size_t member = 0;
        for (const int which : pass) {
          const fuse::Stage& stage = kernel_.stages[which];
          evaluator_.accumulate(stage, point.at(stage.axes, position), totals, member);
          member += stage.width();
        }
      }
    });
    has_blocks_ |= totals.has_blocks();
    core::Vector<Partial> partials;
    std::size_t taken = 0;
    for (const int which : pass) {
      const fuse::Members members = kernel_.stages[which].members();
      const Tuple total = totals.results(std::exchange(taken, taken + members.size()), members.size());
      add_pieces(partials, {members, groups_.outer_lanes > 1 ? total : fold_lanes(members, total)});
    }
    fold_group(partials);
    if (groups_.cluster > 1) fold_cluster(partials);
    const Partial* next = partials.begin();
    for (const int which : pass) {
      std::ranges::copy(join_pieces(next, groups_.outer_lanes), point.results.begin() + kernel_.members_before(which));
    }
  }

  static DType in_words(DType dtype) { return size_of(dtype) < size_of(DType::i32) ? DType::i32 : dtype; }

  /// Neighbours that each stored more than 16 bytes at once would meet in the banks.
  void add_pieces(core::Vector<Partial>& pieces, const Partial& whole) const {
    const auto fits = [&](Register x) { return x.type.lanes <= builder_.target().lanes(in_words(x.type.dtype)); };
    if (std::ranges::all_of(whole.values, fits)) return pieces.push_back(whole);
    for (const int half : {0, 1}) add_pieces(pieces, {whole.members, half_of(whole.values, half)});
  }

  static Tuple join_pieces(const Partial*& next, int lanes) {
    if (next->values[0].type.lanes == lanes) return (next++)->values;
    const Tuple low = join_pieces(next, lanes / 2);
    const Register* beside = low.begin();
    return map_members(join_pieces(next, lanes / 2), [&](Register high) { return join_lanes(*beside++, high); });
  }

  int lanes_of(const fuse::Stage& stage) const { return lanes_dividing(stage.axes, groups_.row_lanes); }

  /// Deals a stage's vectors to the group, a few turns at a time so that several loads are in flight. Where those are
  /// all the turns, a later stage that reads the same elements finds them in registers.
  void deal(const fuse::Stage& stage, const core::Vector<fuse::TermId>& needed, Accumulators& totals,
            core::FunctionRef<void(const graph::Indices& positions)> visit) {
    constexpr std::int64_t most_instructions = 2048;
    const int lanes = lanes_of(stage);
    const std::int64_t a_turn = std::int64_t{lanes} * groups_.size;
    const bool is_dynamic = builder_.target().is_dynamic;
    const std::int64_t share = groups_.share(volume(stage.axes), builder_.target());
    const std::int64_t exact_turns = stage.axes.empty() ? 1 : core::ceil_div(share, a_turn);
    const Index start = stage.axes.empty() ? Index() : rank_ * share;
    const std::int64_t turns = is_dynamic ? core::round_up_to_power_of_two(exact_turns) : exact_turns;
    const auto take_turns = [&](const Index& first, std::int64_t count) {
      graph::Indices positions(count);
      for (std::int64_t turn = 0; turn < count; ++turn) {
        const Index position = start + (first + turn) * a_turn + thread_in_group_ * lanes + lane(lanes);
        positions[turn] = stage.axes.empty() ? position : opaque(builder_, position, lanes);
      }
      visit(positions);
    };
    const std::int64_t elements = std::int64_t{lanes} * groups_.outer_lanes;
    std::int64_t cost = kernel_.cost_of(needed);
    // Down a column, each element may take a Philox block of its own.
    for (const fuse::TermId id : needed) {
      if (kernel_.terms[id].kind == fuse::Term::Kind::random && lanes == 1)
        cost += target::instructions::unshared_random;
    }
    const std::int64_t affordable = most_instructions / (elements * cost);
    if (turns * elements <= most_held && turns <= std::max<std::int64_t>(affordable, 1)) return take_turns(0, turns);
    std::int64_t at_once = std::clamp<std::int64_t>(affordable, 1, 4);
    // No mask ends a block's share of a cluster's stage, so whole rounds must.
    while (is_dynamic && groups_.cluster > 1 && exact_turns % at_once != 0) --at_once;
    const std::int64_t rounds = is_dynamic ? core::ceil_div(exact_turns, at_once) : share / a_turn / at_once;
    has_loop_ |= rounds > 1;
    totals.loop({builder_.size(rounds), rounds, at_once},
                [&](const Index& round) { take_turns(round * at_once, at_once); });
    if (!is_dynamic) take_turns(rounds * at_once, turns - rounds * at_once);
  }

  /// Folds the values of so many neighbouring `threads` of a group, which are in one warp.
  void fold_by_shuffles(Partial& partial, int threads) const {
    for (int distance = threads / 2; distance > 0; distance /= 2) {
      const auto exchange = [&](Register value) { return shuffle_xor(value, distance * groups_.across); };
      partial.values = combine(partial.members, partial.values, map_members(partial.values, exchange));
    }
  }

  /// Replaces a partial result by the fold of so many, in order. `read` gives a value of one from its member's memory,
  /// and those start at `memories`.
  static void fold_from_memory(Partial& partial, const int* memories, int count,
                               core::FunctionRef<Register(int memory, int which, Type)> read) {
    for (int which = 0; which < count; ++which) {
      const int* memory = memories;
      const Tuple part = map_members(partial.values, [&](Register like) { return read(*memory++, which, like.type); });
      partial.values = which == 0 ? part : combine(partial.members, partial.values, part);
    }
  }

  /// Leaves the group's results in each of its threads.
  void fold_group(core::Vector<Partial>& partials) {
    const int threads_a_warp = std::min(groups_.size, warp_size / groups_.across);
    for (Partial& partial : partials) fold_by_shuffles(partial, threads_a_warp);
    const int warps = groups_.size / threads_a_warp;
    if (warps == 1) return;
    const auto place = [&](const Index& warp, Type type) {
      return (warp * groups_.across + thread_ % groups_.across) * type.lanes + lane(type.lanes);
    };
    core::Vector<int> memories;
    for (const Register value : values_of(partials)) {
      memories.push_back(builder_.scratch(value.type.dtype, groups_.threads() / threads_a_warp * value.type.lanes));
      builder_.store(memories.back(), place(thread_ / warp_size, value.type), value,
                     Mask().require_within(thread_in_group_ % threads_a_warp, 1));
    }
    builder_.barrier();
    const int readers = std::min(threads_a_warp, warps);
    const Index first = thread_ / warp_size / warps * warps + thread_in_group_ % readers;
    const int* own = memories.begin();
    for (Partial& partial : partials) {
      fold_from_memory(partial, own, warps / readers, [&](int memory, int which, Type type) {
        return builder_.load(memory, place(first + which * readers, type));
      });
      fold_by_shuffles(partial, readers);
      own += partial.values.size();
    }
  }

  static Tuple values_of(const core::Vector<Partial>& partials) {
    Tuple all;
    for (const Partial& partial : partials) all.insert(all.end(), partial.values.begin(), partial.values.end());
    return all;
  }

  /// Each block sends its results to all, and all fold them in the same order, so they agree to the last bit. Blocks
  /// read only their own shared memory, so any may end once it is past the barrier.
  void fold_cluster(core::Vector<Partial>& partials) {
    if (!std::exchange(have_peers_started_, true)) builder_.cluster_wait();
    const int groups = groups_.across * groups_.down;
    const auto place = [&](const Index& rank, Type type) {
      return (rank * groups + group_in_block()) * type.lanes + lane(type.lanes);
    };
    core::Vector<int> inboxes;
    for (const Register value : values_of(partials)) {
      inboxes.push_back(builder_.scratch(in_words(value.type.dtype), groups_.cluster * groups * value.type.lanes));
    }
    builder_.when(Mask().require_within(thread_in_group_, groups_.cluster), [&] {
      const int* inbox = inboxes.begin();
      for (const Register value : values_of(partials))
        builder_.store_to_peer(*inbox++, thread_in_group_, place(rank_, value.type), value);
    });
    builder_.cluster_arrive();
    builder_.cluster_wait();
    const int* own = inboxes.begin();
    for (Partial& partial : partials) {
      fold_from_memory(partial, own, groups_.cluster, [&](int inbox, int rank, Type type) {
        return cast(builder_.load(inbox, place(rank, type)), type.dtype);
      });
      own += partial.values.size();
    }
  }

  Evaluator evaluator_;
  Builder& builder_ = evaluator_.builder;
  const fuse::Kernel& kernel_ = evaluator_.kernel;
  const ReductionGroups groups_;
  Index thread_;
  Index thread_in_group_;  // in the block's part of the group
  Index rank_;             // of the block in its cluster
  bool has_loop_ = false;
  bool has_blocks_ = false;
  bool have_peers_started_ = false;
};

SMELT_INLINE Launch schedule_reduce(const fuse::Kernel& kernel, const Target& target, const Config& config) {
  return GroupWriter(kernel, target, reduction_groups_for(kernel, target, config_as<ReduceConfig>(config))).write();
}

}  // namespace smelt::schedule::gpu
