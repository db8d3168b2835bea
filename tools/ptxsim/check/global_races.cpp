#include "check/global_races.hpp"

#include "error.hpp"
#include "execute/cluster.hpp"

namespace ptxsim {

GlobalRaces::Histories& GlobalRaces::prepare(const Request& request) {
  Histories*& known = known_[request.region.address];
  if (known != nullptr && ((*known)[index_of(request.access)].widths & request.bytes) != 0) return *known;
  const std::scoped_lock lock(ledger_.mutex);
  known = &ledger_.allocations[request.region.address];
  History& history = (*known)[index_of(request.access)];
  if ((history.widths & request.bytes) == 0) {
    // Of a large allocation, calloc leaves the pages that are never touched unmapped.
    auto& cells = history.cells[std::countr_zero(request.bytes)];
    cells.reset(static_cast<Cell*>(std::calloc(request.region.size / request.bytes + 1, sizeof(Cell))));
    if (!cells) throw std::bad_alloc();
    history.widths |= request.bytes;
  }
  return *known;
}

inline void GlobalRaces::check_lane(const Request& request, int lane, U32 block, Access kind, const History& history,
                                    U32 widths) {
  for_each_overlap(request, lane, widths, [&](int level, U64 index) {
    const Cell earlier = std::atomic_ref(history.cells[level].get()[index]).load(std::memory_order_acquire);
    if (earlier.block == 0 || earlier.block == block) return;
    if (!request.clashes(lane, kind, index << level, 1U << level)) return;
    // A cell does not say on which side of the cluster's barrier its access was.
    const Block& own = request.warp.block();
    if (own.progress_of(request.site(lane).thread()).waits > 0 && own.cluster().has_block(earlier.block - 1)) return;
    const Place place = request.warp.block().place_of(earlier.site.thread());
    const Dim3 other = place.grid_shape.position_of(earlier.block - 1);
    request.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
                  fmt::format("races with the {} of block {}, thread {} at line {}", name_of(kind), describe(other),
                              describe(place.thread), earlier.site.line()));
  });
}

void GlobalRaces::observe(const Request& request) {
  Histories& histories = prepare(request);
  const auto block = static_cast<U32>(request.warp.block().index() + 1);
  for (const Access kind : all_accesses) {
    const History& history = histories[index_of(kind)];
    const U32 widths = conflict(request.access, kind) ? history.widths.load() : 0;
    if (widths == 0) continue;
    for_each_lane(request.lanes, [&](int lane) { check_lane(request, lane, block, kind, history, widths); });
  }
  const int level = std::countr_zero(request.bytes);
  Cell* const cells = histories[index_of(request.access)].cells[level].get();
  for_each_lane(request.lanes, [&](int lane) {
    // The value goes first, for whoever sees the cell compares with it.
    if (request.access == Access::store) request.store(lane);
    const std::atomic_ref cell(cells[request.offset(lane) >> level]);
    if (cell.load(std::memory_order_relaxed).block != 0 || request.length(lane) != request.bytes) return;
    cell.store({block, request.site(lane)}, std::memory_order_release);
  });
}

}  // namespace ptxsim
