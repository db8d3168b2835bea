// Branches, barriers, and the instructions through which the lanes of a warp exchange values.
#include <atomic>

#include "execute/block.hpp"
#include "instructions/families.hpp"

namespace ptxsim {
namespace {

using enum Type;

void branch(Decoder& decoder) {
  decoder.accept("uni");
  const std::size_t label = decoder.label(decoder.operand(0).name);
  decoder.emit(Flow::branch).immediate = static_cast<S64>(label);
}

void report_bad_index(Warp& warp, const Step& step, Mask active) {
  warp.fault(step, first_lane(active), CUDA_ERROR_ILLEGAL_INSTRUCTION, "the index is beyond the branch table");
}

/// Becomes one conditional branch for each entry of the table.
void indexed_branch(Decoder& decoder) {
  decoder.expect("idx");
  decoder.accept("uni");
  if (decoder.is_guarded()) decoder.refuse("a guard is not supported");
  const Row index = decoder.source(0, u32);
  U64 entry = 0;
  for (const std::string_view label : decoder.branch_table(1)) {
    const Row is_chosen = are_equal(decoder, index, decoder.constant(entry++));
    Step& step = decoder.emit(Flow::branch);
    step.guard = is_chosen;
    step.immediate = static_cast<S64>(decoder.label(label));
  }
  decoder.emit(report_bad_index, {});
  decoder.emit(Flow::exit);
}

void end_thread(Decoder& decoder) {
  decoder.accept("uni");
  decoder.emit(Flow::exit);
}

void report_trap(Warp& warp, const Step& step, Mask active) {
  warp.fault(step, first_lane(active), CUDA_ERROR_LAUNCH_FAILED, "trap");
}

void trap(Decoder& decoder) { decoder.emit(report_trap, {}); }

/// Operands: the member mask, the barrier's number and its thread count.
void arrive_at_barrier(Warp& warp, const Step& step, Mask active) {
  const int lane = first_lane(active);
  const Warp::Barrier named{warp[step.operands[1]][lane], warp[step.operands[2]][lane]};
  warp.require_valid(named, step, lane);
  if (named.threads == 0) warp.fault(step, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "bar.arrive needs a thread count");
  warp.block().arrive(warp.index(), named);
}

void barrier(Decoder& decoder) {
  if (decoder.spelling().starts_with("barrier.") && decoder.accept("cluster")) return cluster_barrier(decoder);
  const bool waits = decoder.choose({"sync", "arrive"}) == 0;
  if (waits && decoder.accept("warp")) {
    decoder.emit(Flow::warp_sync, {decoder.source(0, b32)});
    return;
  }
  decoder.accept("cta");
  const bool is_aligned = decoder.accept("aligned") || decoder.spelling().starts_with("bar.");
  if (!waits) {
    decoder.emit(Flow::warp_sync, {decoder.constant(all_lanes), decoder.source(0, u32), decoder.source(1, u32)})
        .handler = arrive_at_barrier;
    return;
  }
  const Row threads = decoder.operand_count() > 1 ? decoder.source(1, u32) : decoder.constant(0);
  decoder.emit(Flow::barrier, {decoder.source(0, u32), threads}).is_aligned = is_aligned;
}

void fence_async_proxy(Warp& warp, const Step& /*step*/, Mask active) {
  if (SharedRaces* races = warp.block().shared_races()) races->order().fence_proxy(warp.index(), active);
}

void proxy_fence(Decoder& decoder) {
  decoder.require_hopper(80);
  decoder.expect("async");
  if (decoder.accept({"global", "shared::cta", "shared::cluster"}) == 0) return emit_hint(decoder);
  decoder.emit(fence_async_proxy, {});
}

void fence(Decoder& decoder) {
  if (decoder.accept("proxy")) return proxy_fence(decoder);
  if (decoder.accept("mbarrier_init")) {
    decoder.require_hopper(80);
    decoder.expect("release");
    decoder.expect("cluster");
    return emit_hint(decoder);
  }
  decoder.accept({"sc", "acq_rel", "acquire", "release"});
  decoder.choose({"cta", "gl", "gpu", "sys"});
  emit_fence(decoder);
}

/// A launch starts only once the one before it has ended.
void control_dependent_launch(Decoder& decoder) {
  decoder.require_hopper(78);
  decoder.choose({"wait", "launch_dependents"});
  emit_hint(decoder);
}

enum class Shuffle { up, down, butterfly, index };

/// Operands: the member mask, d, p, a, b and c. A value from a lane that takes no part is undefined, and here a NaN.
template <Shuffle Mode>
void shuffle_lanes(Warp& warp, const Step& step, Mask active) {
  const Lanes values = warp[step.operands[3]];
  for_each_lane(active, [&](int lane) {
    const int operand = static_cast<int>(warp[step.operands[4]][lane] & 31);
    const U32 control = warp[step.operands[5]][lane];
    const int segment_mask = static_cast<int>(control >> 8 & 31);
    const int segment_start = lane & segment_mask;
    const int bound = segment_start | (static_cast<int>(control & 31) & ~segment_mask);

    int source = segment_start | (operand & ~segment_mask);
    if (Mode == Shuffle::up) source = lane - operand;
    if (Mode == Shuffle::down) source = lane + operand;
    if (Mode == Shuffle::butterfly) source = lane ^ operand;
    const bool is_in_range = Mode == Shuffle::up ? source >= bound : source <= bound;
    if (!is_in_range) source = lane;

    const Mask members = active & warp[step.operands[0]][lane];
    warp[step.operands[1]][lane] = has_lane(members, source) ? values[source] : ~U32{0};
    warp[step.operands[2]][lane] = is_in_range ? 1 : 0;
  });
}

void shuffle(Decoder& decoder) {
  static constexpr std::array<Handler, 4> handlers = {shuffle_lanes<Shuffle::up>, shuffle_lanes<Shuffle::down>,
                                                      shuffle_lanes<Shuffle::butterfly>, shuffle_lanes<Shuffle::index>};
  decoder.expect("sync");
  const Handler handler = handlers[decoder.choose({"up", "down", "bfly", "idx"})];
  const Type type = decoder.type({b32});
  const Decoder::Operand& destination = decoder.operand(0);
  const bool has_predicate = destination.kind == Decoder::Operand::Kind::pair;
  const Row value = decoder.destination(has_predicate ? destination.elements[0] : destination, type);
  const Row in_range = has_predicate ? decoder.destination(destination.elements[1], pred) : decoder.temporary();
  Step& step = decoder.emit(Flow::warp_sync, {decoder.source(4, b32), value, in_range, decoder.source(1, type),
                                              decoder.source(2, b32), decoder.source(3, b32)});
  step.handler = handler;
}

enum class Vote { all, any, uniform, ballot };

/// Operands: the member mask, d and a.
template <Vote Mode>
void count_votes(Warp& warp, const Step& step, Mask active) {
  const Mask in_favour = true_lanes(warp[step.operands[2]]);
  for_each_lane(active, [&](int lane) {
    const Mask voters = active & warp[step.operands[0]][lane];
    const Mask ballot = in_favour & voters;
    U32& result = warp[step.operands[1]][lane];
    if (Mode == Vote::all) result = ballot == voters;
    if (Mode == Vote::any) result = ballot != 0;
    if (Mode == Vote::uniform) result = ballot == voters || ballot == 0;
    if (Mode == Vote::ballot) result = ballot;
  });
}

void vote(Decoder& decoder) {
  static constexpr std::array<Handler, 4> handlers = {count_votes<Vote::all>, count_votes<Vote::any>,
                                                      count_votes<Vote::uniform>, count_votes<Vote::ballot>};
  decoder.expect("sync");
  const int mode = decoder.choose({"all", "any", "uni", "ballot"});
  const Type type = decoder.type({static_cast<Vote>(mode) == Vote::ballot ? b32 : pred});
  Step& step = decoder.emit(Flow::warp_sync, {decoder.source(2, b32), decoder.destination(decoder.operand(0), type),
                                              decoder.source(1, pred)});
  step.handler = handlers[mode];
}

/// Operands: the member mask, d and p. The leader is the lowest lane.
void elect_leader(Warp& warp, const Step& step, Mask active) {
  for_each_lane(active, [&](int lane) {
    const int leader = first_lane(active & warp[step.operands[0]][lane]);
    warp[step.operands[1]][lane] = leader;
    warp[step.operands[2]][lane] = lane == leader ? 1 : 0;
  });
}

void elect(Decoder& decoder) {
  decoder.require_hopper(80);
  decoder.expect("sync");
  const Decoder::Operand& results = decoder.operand(0);
  if (results.kind != Decoder::Operand::Kind::pair) decoder.refuse("expected a register and a predicate, as in d|p");
  Step& step = decoder.emit(Flow::warp_sync, {decoder.source(1, b32), decoder.destination(results.elements[0], b32),
                                              decoder.destination(results.elements[1], pred)});
  step.handler = elect_leader;
}

void write_active_mask(Warp& warp, const Step& step, Mask active) {
  for_each_lane(active, [&](int lane) { warp[step.operands[0]][lane] = active; });
}

void active_mask(Decoder& decoder) { decoder.apply(write_active_mask, decoder.type({b32}), {}); }

}  // namespace

void emit_fence(Decoder& decoder) {
  decoder.emit([](Warp&, const Step&, Mask) { std::atomic_thread_fence(std::memory_order_seq_cst); }, {}).is_fence =
      true;
}

void emit_hint(Decoder& decoder) {
  decoder.emit([](Warp&, const Step&, Mask) {}, {});
}

std::span<const Opcode> control_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({
      {"bra", branch},
      {"brx", indexed_branch},
      {"ret", end_thread},
      {"exit", end_thread},
      {"trap", trap},
      {"bar", barrier},
      {"barrier", barrier},
      {"membar", fence},
      {"fence", fence},
      {"griddepcontrol", control_dependent_launch},
      {"elect", elect},
      {"shfl", shuffle},
      {"vote", vote},
      {"activemask", active_mask},
  });
  return opcodes;
}

}  // namespace ptxsim
