#include "execute/addressing.hpp"

#include "error.hpp"
#include "execute/block.hpp"

namespace ptxsim {
namespace {

U64 address_in(const Warp& warp, const Step& step, int lane) {
  const Lanes* base = &warp[step.operands[0]];
  if (step.has_short_address) return static_cast<U32>(base[0][lane] + step.immediate);
  return (U64{base[1][lane]} << 32 | base[0][lane]) + step.immediate;
}

Space actual_space(const Step& step, U64 address) {
  return step.space == Space::generic ? space_of(address) : step.space;
}

bool permits(Space space, Access access) {
  if (access == Access::load || space == Space::global || space == Space::shared) return true;
  return access == Access::store && space == Space::local;
}

/// The usual case, for the whole warp at once: every lane is aligned and in the region of the first. It works on
/// 32-bit offsets from the start of that region, so that it vectorises.
bool locate_together(Warp& warp, const Step& step, Mask active, Access access, U32 bytes, LanePointers& pointers) {
  const int leader = first_lane(active);
  const U64 address = address_in(warp, step, leader);
  const Region region = warp.block().region_near(step.space, address, warp);
  if (!region.contains(address, bytes) || !permits(actual_space(step, address), access)) return false;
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

  const auto start = reinterpret_cast<std::uintptr_t>(region.data);
  for (int lane = 0; lane < warp_size; ++lane) pointers[lane] = reinterpret_cast<std::byte*>(start + offsets[lane]);
  if (region.lane_stride != 0) for_each_lane(active, [&](int lane) { pointers[lane] += lane * region.lane_stride; });
  return true;
}

std::string describe_bounds(Space space, U64 address, const Region& region) {
  if (space != Space::global) return fmt::format("is outside the {} bytes of that space", region.size);
  if (!is_device_address(address)) return "is not in device memory";
  if (region.data == nullptr) return "is in no allocation";
  return fmt::format("is in no allocation; the one before has {} bytes at {:#x}", region.size, region.address);
}

std::byte* locate_lane(Warp& warp, const Step& step, int lane, Access access, U32 bytes) {
  const U64 address = address_in(warp, step, lane);
  const Space space = actual_space(step, address);
  const Region region = warp.block().region_near(step.space, address, warp);
  const auto fault = [&](CUresult code, std::string_view problem) {
    static constexpr std::array verbs = {"load", "store", "atomic"};
    warp.fault(step, lane, code,
               fmt::format("the {}-byte {} {} at {:#x} {}", bytes, name_of(space), verbs[static_cast<int>(access)],
                           address, problem));
  };
  if (!permits(space, access)) fault(CUDA_ERROR_INVALID_ADDRESS_SPACE, "is not allowed in that space");
  if (address % bytes != 0) fault(CUDA_ERROR_MISALIGNED_ADDRESS, "is misaligned");
  if (!region.contains(address, bytes)) fault(CUDA_ERROR_ILLEGAL_ADDRESS, describe_bounds(space, address, region));
  return region.at(address) + lane * region.lane_stride;
}

}  // namespace

void locate(Warp& warp, const Step& step, Mask active, Access access, U32 bytes, LanePointers& pointers) {
  if (locate_together(warp, step, active, access, bytes, pointers)) return;
  for_each_lane(active, [&](int lane) { pointers[lane] = locate_lane(warp, step, lane, access, bytes); });
}

}  // namespace ptxsim
