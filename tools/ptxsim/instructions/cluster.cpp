// Thread block clusters: their barrier, and addresses in another block's shared memory.
#include "execute/cluster.hpp"

#include "error.hpp"
#include "instructions/families.hpp"
#include "instructions/lanewise.hpp"

namespace ptxsim {
namespace {

using enum Type;

/// The immediate says whether the arrival releases.
void arrive_at_cluster(Warp& warp, const Step& step, Mask active) {
  for_each_lane(active, [&](int lane) {
    const ClusterProgress& progress = warp.block().progress_of(warp.index() * warp_size + lane);
    if (progress.arrivals() == progress.waits) return;
    warp.fault(step, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION, "it arrives at the cluster's barrier twice without a wait");
  });
  warp.block().arrive_at_cluster(warp.index(), active, step.immediate != 0);
}

void try_cluster_wait(Warp& warp, const Step& step, Mask active) {
  const Mask passing = warp.block().pass_cluster_barrier(warp.index(), active);
  for_each_lane(active, [&](int lane) { warp[step.operands[0]][lane] = has_lane(passing, lane) ? 1 : 0; });
}

/// Operands: d, an address, and a rank.
template <class Address>
void map_to_block(Warp& warp, const Step& step, Mask active) {
  constexpr Address rank_bits = Address{0xff} << Cluster::offset_bits;
  for_each_lane(active, [&](int lane) {
    const U32 rank = warp[step.operands[2]][lane];
    const U64 blocks = warp.block().kernel().cluster_shape.volume();
    if (rank >= blocks) {
      warp.fault(step, lane, CUDA_ERROR_ILLEGAL_ADDRESS, fmt::format("a cluster of {} has no rank {}", blocks, rank));
    }
    const auto address = read_lane<Address>(&warp[step.operands[1]], lane);
    write_lane(&warp[step.operands[0]], lane, (address & ~rank_bits) | Address{rank + 1} << Cluster::offset_bits);
  });
}

void map_address(Decoder& decoder) {
  decoder.require_hopper(78);
  const Type type = decoder.accept("shared::cluster") ? decoder.type({u32, u64}) : decoder.type({u64});
  decoder.apply(type == u32 ? map_to_block<U32> : map_to_block<U64>, type, {type, u32});
}

}  // namespace

void cluster_barrier(Decoder& decoder) {
  decoder.require_hopper(78);
  const bool waits = decoder.choose({"wait", "arrive"}) == 0;
  const bool is_relaxed = !waits && decoder.accept("relaxed");
  if (is_relaxed || decoder.accept(waits ? "acquire" : "release")) decoder.require_version(80);
  if (decoder.accept("aligned")) {
    decoder.emit(Flow::warp_sync, {decoder.constant(all_lanes)}).handler = [](Warp&, const Step&, Mask) {};
  }
  if (waits) {
    decoder.emit(Flow::cluster_wait, {decoder.temporary()}).handler = try_cluster_wait;
  } else {
    decoder.emit(arrive_at_cluster, {}).immediate = is_relaxed ? 0 : 1;
  }
}

std::span<const Opcode> cluster_opcodes() {
  static constexpr auto opcodes = std::to_array<Opcode>({{"mapa", map_address}});
  return opcodes;
}

}  // namespace ptxsim
