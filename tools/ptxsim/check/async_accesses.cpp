#include "check/async_accesses.hpp"

#include "error.hpp"
#include "execute/block.hpp"

namespace ptxsim {
namespace {

std::string_view name_of(Engine engine) {
  if (engine.is_wgmma()) return "wgmma";
  return engine.index < Engine::tensor_loads_on(0).index ? "TMA store" : "TMA load";
}

}  // namespace

void AsyncRequest::fault(U32 chunk, CUresult code, std::string_view problem) const {
  warp.fault(step, lane, code,
             fmt::format("the {}'s {} of shared memory at {:#x} {}", name_of(engine),
                         access == Access::load ? "read" : "write", chunk, problem));
}

std::string describe(const Warp& warp, Site site) {
  return fmt::format("thread {} at line {}", describe(warp.block().place_of(site.thread()).thread), site.line());
}

std::string AsyncAccesses::describe_conflict(const Warp& warp, const Operation& earlier) {
  return fmt::format("comes before the wait for the {} of {}", name_of(earlier.engine), describe(warp, earlier.site));
}

inline const AsyncAccesses::Operation* AsyncAccesses::find_unfinished(U64 address, Access access, int warp,
                                                                      const ThreadOrder& order) const {
  const auto is_unfinished = [&](const Operation& earlier) {
    return !order.has_completed(earlier.time, earlier.engine, warp);
  };
  const U64 index = address / chunk_bytes;
  if (!writes_.empty() && is_unfinished(writes_[index])) return &writes_[index];
  if (access == Access::load) return nullptr;
  for (const Reader& earlier : readers_) {
    if (is_unfinished(earlier.reads[index])) return &earlier.reads[index];
  }
  return nullptr;
}

void AsyncAccesses::check(const Request& request, const ThreadOrder& order) const {
  if (writes_.empty() && readers_.empty()) return;
  for_each_lane(request.lanes, [&](int lane) {
    if (const Operation* earlier = find_unfinished(request.offset(lane), request.access, request.warp.index(), order)) {
      request.fault(lane, CUDA_ERROR_LAUNCH_FAILED, describe_conflict(request.warp, *earlier));
    }
  });
}

void AsyncAccesses::check(const AsyncRequest& request, const ThreadOrder& order) const {
  for (const U32 chunk : request.chunks) {
    if (const Operation* earlier = find_unfinished(chunk, request.access, request.warp.index(), order)) {
      request.fault(chunk, CUDA_ERROR_LAUNCH_FAILED, describe_conflict(request.warp, *earlier));
    }
  }
}

void AsyncAccesses::record(const AsyncRequest& request, Time now) {
  std::vector<Operation>* latest = &writes_;
  if (request.access == Access::load) {
    Reader& own = reader(request.engine);
    own.lanes[request.lane].latest_read = now;
    latest = &own.reads;
  }
  latest->resize(chunk_count_);
  const Operation operation{now, request.site(), request.engine};
  for (const U32 chunk : request.chunks) (*latest)[chunk / chunk_bytes] = operation;
}

AsyncAccesses::Reader& AsyncAccesses::reader(Engine engine) {
  const auto known = std::ranges::find(readers_, engine, &Reader::engine);
  if (known != readers_.end()) return *known;
  readers_.push_back({engine, std::vector<Operation>(chunk_count_), std::vector<Groups>(warp_size)});
  return readers_.back();
}

void AsyncAccesses::commit_group(Engine engine, int lane) {
  Groups& groups = reader(engine).lanes[lane];
  groups.committed.push_back(groups.latest_read);
}

AsyncAccesses::Time AsyncAccesses::await_groups(Engine engine, int lane, U32 groups_left) {
  std::deque<Time>& committed = reader(engine).lanes[lane].committed;
  Time completed = 0;
  for (; committed.size() > groups_left; committed.pop_front()) completed = committed.front();
  return completed;
}

void AsyncAccesses::forget_groups() {
  for (Reader& earlier : readers_) {
    for (Groups& groups : earlier.lanes) groups.committed.clear();
  }
}

}  // namespace ptxsim
