#include "check/request.hpp"

#include <algorithm>

#include "error.hpp"

namespace ptxsim {
namespace {

bool may_read_unwritten(const Request& request) {
  const std::ptrdiff_t distance = request.region.unwritten - request.region.data;
  U64 any = 0;
  with_width(request.bytes, [&](auto width) {
    for_each_lane(request.lanes, [&](int lane) {
      // A short read may end with the allocation, so it is left to the slow path.
      std::array<U64, 2> marks{request.length(lane) != width ? 1U : 0U};
      if (marks[0] == 0) std::memcpy(marks.data(), request.pointers[lane] + distance, width);
      any |= marks[0] | marks[1];
    });
  });
  return any != 0;
}

}  // namespace

bool Request::clashes(int lane, Access earlier, U64 earlier_offset, U32 earlier_bytes) const {
  if (access != Access::store || earlier != Access::store) return true;
  const U64 start = std::max(offset(lane), earlier_offset);
  const std::byte* const value = (*values)[lane].data() + (start - offset(lane));
  return std::memcmp(region.data + start, value, std::min(bytes, earlier_bytes)) != 0;
}

void Request::fault(int lane, CUresult code, std::string_view problem) const {
  warp.fault(
      step, owner(lane), code,
      fmt::format("the {}-byte {} {} at {:#x} {}", bytes, name_of(space), name_of(access), address(lane), problem));
}

void require_written(const Request& request) {
  const std::byte* const unwritten = request.region.unwritten;
  if (unwritten == nullptr) return;
  if (!may_read_unwritten(request)) return;
  for_each_lane(request.lanes, [&](int lane) {
    for (U32 index = 0; index < request.length(lane); ++index) {
      if (unwritten[request.offset(lane) + index] == std::byte{0}) continue;
      request.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
                    fmt::format("reads unwritten memory at {:#x}", request.address(lane) + index));
    }
  });
}

}  // namespace ptxsim
