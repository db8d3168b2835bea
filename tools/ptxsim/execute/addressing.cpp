#include "execute/addressing.hpp"

#include "error.hpp"
#include "execute/cluster.hpp"

namespace ptxsim {
namespace {

Space actual_space(const Step& step, U64 address) {
  return step.space == Space::generic ? space_of(address) : step.space;
}

bool permits(Space space, Access access) {
  if (access == Access::load || space == Space::global || space == Space::shared) return true;
  return access == Access::store && space == Space::local;
}

void aim(Request& request, Mask lanes, U64 address) {
  request.lanes = lanes;
  request.space = actual_space(request.step, address);
  request.peer = nullptr;
  Block& block = request.warp.block();
  request.region = block.region_near(request.step.space, address, request.warp);
  if (request.space != Space::shared || !request.step.spans_cluster) return;
  const U64 window = (address - request.region.address) >> Cluster::offset_bits;
  if (window == 0 || window > block.cluster().blocks().size()) return;
  Block& owner = block.cluster().blocks()[window - 1];
  request.region = owner.region_near(request.step.space, address, request.warp);
  request.region.address += window << Cluster::offset_bits;
  if (&owner != &block) request.peer = &owner;
}

/// The usual case, for the whole warp at once: every lane is aligned and in the region of the first. It works on
/// 32-bit offsets from the start of that region, so that it vectorises.
bool locate_together(Request& request, Mask active) {
  Warp& warp = request.warp;
  const Step& step = request.step;
  const U32 bytes = request.bytes;
  const int leader = first_lane(active);
  const U64 address = request.address(leader);
  aim(request, active, address);
  const Region& region = request.region;
  if (!region.contains(address, bytes) || !permits(request.space, request.access)) return false;
  if (region.size >> 31 != 0) return false;

  // Lanes whose registers agree in the high half lie as far apart as the low halves do.
  const Lanes& low = warp[step.operands[0]];
  const Lanes& high = warp[step.operands[0] + (step.has_short_address ? 0 : 1)];
  const U32 high_mask = step.has_short_address ? 0 : ~U32{0};
  const U32 leader_low = low[leader];
  const U32 leader_high = high[leader];
  const auto leader_offset = static_cast<U32>(address - region.address);
  const auto last_offset = static_cast<U32>(region.size - bytes);
  Lanes offsets;
  Mask strays = 0;
#pragma omp simd reduction(| : strays)
  for (int lane = 0; lane < warp_size; ++lane) {
    const U32 offset = leader_offset + (low[lane] - leader_low);
    const bool has_wrapped = (low[lane] < leader_low) != (offset < leader_offset);
    const U32 flaws = ((high[lane] ^ leader_high) & high_mask) | (offset & (bytes - 1)) | U32{offset > last_offset} |
                      U32{has_wrapped};
    strays |= flaws != 0 ? lane_bits[lane] : 0;
    offsets[lane] = offset;
  }
  if ((strays & active) != 0) return false;

  LanePointers& pointers = request.pointers;
  const auto start = reinterpret_cast<std::uintptr_t>(region.data);
  for (int lane = 0; lane < warp_size; ++lane) pointers[lane] = reinterpret_cast<std::byte*>(start + offsets[lane]);
  if (region.lane_stride != 0) for_each_lane(active, [&](int lane) { pointers[lane] += lane * region.lane_stride; });
  return true;
}

/// The same for the pieces of a bulk copy.
bool locate_pieces_together(Request& request, Mask active) {
  aim(request, active, request.address(0));
  if (request.space == Space::local || !permits(request.space, request.access)) return false;
  for (int lane = 0; lane < std::popcount(active); ++lane) {
    const U64 address = request.address(lane);
    if ((address & (request.bytes - 1)) != 0 || !request.region.contains(address, request.length(lane))) return false;
    request.pointers[lane] = request.region.at(address);
  }
  return true;
}

std::string describe_bounds(Space space, U64 address, const Region& region) {
  if (space != Space::global) return fmt::format("is outside the {} bytes of that space", region.size);
  if (!is_device_address(address)) return "is not in device memory";
  if (region.data == nullptr) return "is in no allocation";
  return fmt::format("is in no allocation; the one before has {} bytes at {:#x}", region.size, region.address);
}

void locate_lane(Request& request, int lane) {
  const U64 address = request.address(lane);
  aim(request, lane_bits[lane], address);
  const Region& region = request.region;
  if (!permits(request.space, request.access)) {
    request.fault(lane, CUDA_ERROR_INVALID_ADDRESS_SPACE, "is not allowed in that space");
  }
  if (address % request.bytes != 0) request.fault(lane, CUDA_ERROR_MISALIGNED_ADDRESS, "is misaligned");
  if (!region.contains(address, request.length(lane))) {
    request.fault(lane, CUDA_ERROR_ILLEGAL_ADDRESS, describe_bounds(request.space, address, region));
  }
  request.pointers[lane] = region.at(address) + lane * region.lane_stride;
}

void count(const Request& request, Mask active) {
  Counter* const counter = request.warp.block().counter();
  if (counter == nullptr || request.step.space == Space::parameter) return;
  Counter::Addresses addresses;
  Mask global = 0;
  Mask shared = 0;
  U64 moved = 0;
  for_each_lane(active, [&](int lane) {
    addresses[lane] = request.address(lane);
    const Space space = actual_space(request.step, addresses[lane]);
    if (space == Space::shared) shared |= lane_bits[lane];
    if (space != Space::global) return;
    global |= lane_bits[lane];
    moved += request.length(lane);
  });
  if (global != 0) counter->access_global(request.access, request.bytes, moved, global, addresses);
  if (shared != 0) counter->access_shared(request.step, request.bytes, shared, addresses);
}

void note_touch(const Request& request) {
  if (request.space != Space::global) return;
  U64 begin = request.region.size;
  U64 end = 0;
  for_each_lane(request.lanes, [&](int lane) {
    begin = std::min(begin, request.offset(lane));
    end = std::max(end, request.offset(lane) + request.length(lane));
  });
  const U64 start = request.region.address;
  request.warp.block().touches().add({start, start + begin, start + end, request.access != Access::load});
}

void check_and_store_in_peer(const Request& request) {
  request.peer->cluster_races()->observe(request);
  if (request.access == Access::store) return request.peer->shared_races()->note_written(request);
  require_written(request);
}

/// The race checks carry out a store themselves, since they compare the new values with the old.
void check_and_store(const Request& request) {
  Block& block = request.warp.block();
  if (request.space == Space::shared && block.shared_races() != nullptr) {
    if (request.peer != nullptr) return check_and_store_in_peer(request);
    if (ClusterRaces* races = block.cluster_races()) races->observe(request);
    return block.shared_races()->observe(request);
  }
  const bool is_store = request.access == Access::store;
  note_touch(request);
  if (!is_store && block.is_checked()) require_written(request);
  if (request.space == Space::global && block.global_races() != nullptr) {
    block.global_races()->observe(request);
  } else if (is_store) {
    for_each_lane(request.lanes, [&](int lane) { request.store(lane); });
  }
}

void serve(Request&& request, Mask active) {
  count(request, active);
  const bool is_bulk = request.addresses != nullptr;
  if (is_bulk ? locate_pieces_together(request, active) : locate_together(request, active))
    return check_and_store(request);

  request.pointers.fill(nullptr);
  // A bad address is the likelier cause, so it is reported before anything that the other lanes do.
  for_each_lane(active, [&](int lane) { locate_lane(request, lane); });
  for_each_lane(active, [&](int lane) {
    aim(request, lane_bits[lane], request.address(lane));
    check_and_store(request);
  });
}

}  // namespace

void locate(Warp& warp, const Step& step, Mask active, Access access, U32 bytes, LanePointers& pointers) {
  serve({warp, step, access, bytes, pointers}, active);
}

void locate_prefixes(Warp& warp, const Step& step, Mask active, U32 bytes, const Lanes& lengths,
                     LanePointers& pointers) {
  serve({warp, step, Access::load, bytes, pointers, nullptr, &lengths}, active);
}

void store_lanes(Warp& warp, const Step& step, Mask active, U32 bytes, const LaneValues& values) {
  LanePointers pointers;
  serve({warp, step, Access::store, bytes, pointers, &values}, active);
}

std::byte* locate_chunks(const AsyncRequest& request) {
  Block& block = request.warp.block();
  const Region shared = block.region_near(Space::shared, 0, request.warp);
  for (const U32 chunk : request.chunks) {
    if (!shared.contains(chunk, chunk_bytes)) {
      request.fault(chunk, CUDA_ERROR_ILLEGAL_ADDRESS, describe_bounds(Space::shared, chunk, shared));
    }
    if (request.access == Access::store) shared.overwrite(chunk, chunk_bytes);
  }
  if (SharedRaces* races = block.shared_races()) races->observe(request);
  return shared.data;
}

void move_pieces(Warp& warp, const Step& step, int lane, Access access, U32 bytes, std::span<const Piece> pieces,
                 std::byte* buffer) {
  Counter::Addresses addresses;
  Lanes lengths;
  LaneValues values;
  LanePointers pointers;
  while (!pieces.empty()) {
    const std::size_t batch = std::min<std::size_t>(pieces.size(), warp_size);
    for (std::size_t index = 0; index < batch; ++index) {
      addresses[index] = pieces[index].address;
      lengths[index] = pieces[index].length;
      if (access == Access::store) std::memcpy(&values[index], buffer + pieces[index].offset, bytes);
    }
    serve({warp, step, access, bytes, pointers, &values, &lengths, &addresses, lane}, all_lanes >> (warp_size - batch));
    for (std::size_t index = 0; index < batch && access == Access::load; ++index) {
      std::memcpy(buffer + pieces[index].offset, pointers[index], lengths[index]);
    }
    pieces = pieces.subspan(batch);
  }
}

}  // namespace ptxsim
