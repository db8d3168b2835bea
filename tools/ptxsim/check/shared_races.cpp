#include "check/shared_races.hpp"

#include <algorithm>

#include "error.hpp"
#include "execute/block.hpp"

namespace ptxsim {
namespace {

// Four flags for each byte. A barrier clears the first two.
constexpr U64 loaded = 0x1111111111111111;
constexpr U64 changed = loaded << 1;
constexpr U64 in_flight = loaded << 2;
constexpr U64 unwritten = loaded << 3;

/// All the flags of these bytes, within their word.
U64 flags_of(U32 offset, U32 bytes) { return ~U64{0} >> (64 - 4 * bytes) << 4 * (offset % widest_access); }

}  // namespace

SharedRaces::Load::Load(const Request& request, Time now)
    : lanes(request.lanes), bytes(request.bytes), time(now), first_site(request.site(0)) {
  const auto start = reinterpret_cast<std::uintptr_t>(request.region.data);
#pragma omp simd
  for (int lane = 0; lane < warp_size; ++lane) {
    offsets[lane] = reinterpret_cast<std::uintptr_t>(request.pointers[lane]) - start;
  }
}

SharedRaces::SharedRaces(U64 bytes, std::size_t warps)
    : bytes_(bytes), order_(warps), async_(bytes), flags_(bytes / widest_access + 1), queues_(warps) {}

// The clock runs on from block to block, which spares clearing the cells until it nears its end.
void SharedRaces::start_block() {
  if (order_.now() >> 31 != 0) *this = SharedRaces(bytes_, queues_.size());
  settle();
  order_.start_block();
  async_.forget_groups();
  std::ranges::fill(flags_, unwritten);
  for (Queue& queue : queues_) queue.copies.clear();
}

void SharedRaces::settle() {
  order_.join_block();
  loads_.clear();
  U64* const flags = flags_.data();
  const std::size_t words = flags_.size();
#pragma omp simd
  for (std::size_t index = 0; index < words; ++index) flags[index] &= ~(loaded | changed);
}

void SharedRaces::check_copies(const Request& request, int lane) const {
  const U64 offset = request.offset(lane);
  for (const Queue& queue : queues_) {
    for (const Copy& copy : queue.copies) {
      for_each_lane(copy.lanes, [&](int copier) {
        const U32 start = copy.offsets[copier];
        if (start >= offset + request.bytes || offset >= start + copy.bytes) return;
        const Site site = copy.first_site.plus(copier);
        const bool is_duplicate = request.step.is_asynchronous && site.thread() != request.site(lane).thread() &&
                                  !request.clashes(lane, Access::store, start, copy.bytes);
        if (is_duplicate) return;
        request.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
                      fmt::format("comes before the wait for the cp.async of {}", describe(request.warp, site)));
      });
    }
  }
}

void SharedRaces::check_lane(const Request& request, int lane) {
  const U64 offset = request.offset(lane);
  if ((flags_[offset / widest_access] & flags_of(offset, request.bytes) & in_flight) != 0) check_copies(request, lane);
  if (request.access != Access::load) enter_loads();
  const Site site = request.site(lane);
  for (const Access kind : all_accesses) {
    if (!conflict(request.access, kind)) continue;
    const History& history = histories_[index_of(kind)];
    U32 widths = 0;
    for (int level = 0; level < access_widths; ++level)
      widths |= U32{history.latest[level] > order_.settled()} << level;
    for_each_overlap(request, lane, widths, [&](int level, U64 index) {
      const Cell& cell = history.cells[level][index];
      if (cell.latest.time <= order_.settled()) return;
      for (const Record& earlier : {cell.latest, cell.other}) {
        if (order_.precedes(earlier.time, earlier.site, site)) continue;
        if (!request.clashes(lane, kind, index << level, 1U << level)) continue;
        request.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
                      fmt::format("races with the {} of {}", name_of(kind), describe(request.warp, earlier.site)));
      }
    });
  }
}

SharedRaces::Cell* SharedRaces::cells_to_update(Access access, U32 bytes, Time time) {
  const int level = std::countr_zero(bytes);
  History& history = histories_[index_of(access)];
  history.latest[level] = time;
  history.cells[level].resize((bytes_ >> level) + 1);
  return history.cells[level].data();
}

inline void SharedRaces::remember(Cell& cell, Record record) const {
  const Time settled = order_.settled();
  if (cell.latest.time > settled && cell.latest.site.thread() != record.site.thread() &&
      (cell.other.time <= settled || cell.other.site.warp() == record.site.warp())) {
    cell.other = cell.latest;
  }
  cell.latest = record;
}

void SharedRaces::enter_loads() {
  for (const Load& load : loads_) {
    Cell* const cells = cells_to_update(Access::load, load.bytes, load.time);
    for_each_lane(load.lanes, [&](int lane) {
      remember(cells[load.offsets[lane] >> std::countr_zero(load.bytes)], {load.time, load.first_site.plus(lane)});
    });
  }
  loads_.clear();
}

void SharedRaces::load(const Request& request) {
  constexpr std::size_t most_loads = 4096;
  if (loads_.size() == most_loads) enter_loads();
  const Lanes& offsets = loads_.emplace_back(request, order_.tick()).offsets;
  U64* const flags = flags_.data();
  U64 found = 0;
  with_width(request.bytes, [&](auto width) {
    for_each_lane(request.lanes, [&](int lane) {
      const U32 offset = offsets[lane];
      const U64 own = flags_of(width == widest_access ? 0 : offset, width);
      U64& word = flags[offset / widest_access];
      found |= word & own;
      word |= own & loaded;
    });
  });
  if ((found & unwritten) != 0) require_written(request);
  if ((found & (changed | in_flight)) != 0) for_each_lane(request.lanes, [&](int lane) { check_lane(request, lane); });
}

void SharedRaces::change(const Request& request) {
  const Time now = order_.tick();
  Cell* const cells = cells_to_update(request.access, request.bytes, now);
  const int level = std::countr_zero(request.bytes);
  Queue& queue = queues_[request.warp.index()];
  Copy* const copy = request.step.is_asynchronous
                         ? &queue.copies.emplace_back(Copy{{}, queue.open_groups, 0, request.bytes, request.site(0)})
                         : nullptr;
  const Site first_site = request.site(0);
  for_each_lane(request.lanes, [&](int lane) {
    const U32 offset = request.offset(lane);
    const U64 own = flags_of(offset, request.bytes);
    U64& word = flags_[offset / widest_access];
    if ((word & own & ~unwritten) != 0) check_lane(request, lane);
    word = (word & ~(own & unwritten)) | (own & (copy != nullptr ? in_flight : changed));
    if (copy != nullptr) {
      copy->offsets[lane] = offset;
      copy->lanes |= lane_bits[lane];
    } else {
      remember(cells[offset >> level], {now, first_site.plus(lane)});
    }
    if (request.access == Access::store) request.store(lane);
  });
}

void SharedRaces::observe(const Request& request) {
  async_.check(request, order_);
  if (request.access == Access::load) return load(request);
  if (request.access == Access::atomic) require_written(request);
  change(request);
}

void SharedRaces::note_written(const Request& request) {
  for_each_lane(request.lanes, [&](int lane) {
    const U32 offset = request.offset(lane);
    flags_[offset / widest_access] &= ~(flags_of(offset, request.bytes) & unwritten);
  });
}

void SharedRaces::check_flags(const AsyncRequest& request, U32 chunk) const {
  for (const Queue& queue : queues_) {
    for (const Copy& copy : queue.copies) {
      for_each_lane(copy.lanes, [&](int copier) {
        if (copy.offsets[copier] / chunk_bytes != chunk / chunk_bytes) return;
        request.fault(
            chunk, CUDA_ERROR_LAUNCH_FAILED,
            "comes before the wait for the cp.async of " + describe(request.warp, copy.first_site.plus(copier)));
      });
    }
  }
  if (request.access == Access::load && (flags_[chunk / chunk_bytes] & unwritten) != 0) {
    request.fault(chunk, CUDA_ERROR_LAUNCH_FAILED, "reads unwritten memory");
  }
}

// A read needs a proxy fence after each store, however many barriers have followed, unless TMA has overwritten it.
void SharedRaces::check_cells(const AsyncRequest& request, Access kind, int level) const {
  const History& history = histories_[index_of(kind)];
  const bool is_read = request.access == Access::load;
  const Time oldest = is_read ? order_.started() : order_.settled();
  if (history.latest[level] <= oldest) return;
  const Site site = request.site();
  for (const U32 chunk : request.chunks) {
    const Time since = std::max(oldest, async_.time_of_write(chunk));
    if (history.latest[level] <= since) continue;
    for (const Cell& cell : std::span(history.cells[level]).subspan(chunk >> level, chunk_bytes >> level)) {
      if (cell.latest.time <= since) continue;
      const bool lacks_fence = is_read && !order_.is_fenced(cell.latest.time, cell.latest.site, request.warp.index());
      for (const Record& earlier : {cell.latest, cell.other}) {
        if (order_.precedes(earlier.time, earlier.site, site)) continue;
        request.fault(chunk, CUDA_ERROR_LAUNCH_FAILED,
                      fmt::format("races with the {} of {}", name_of(kind), describe(request.warp, earlier.site)));
      }
      if (!lacks_fence) continue;
      request.fault(chunk, CUDA_ERROR_LAUNCH_FAILED,
                    fmt::format("needs a fence.proxy.async after the {} of {}", name_of(kind),
                                describe(request.warp, cell.latest.site)));
    }
  }
}

void SharedRaces::observe(const AsyncRequest& request) {
  const bool is_read = request.access == Access::load;
  async_.check(request, order_);
  for (const U32 chunk : request.chunks) {
    U64& word = flags_[chunk / chunk_bytes];
    if (!is_read) word &= ~unwritten;
    if ((word & (in_flight | unwritten)) != 0) check_flags(request, chunk);
  }
  if (!is_read) enter_loads();
  for (const Access kind : all_accesses) {
    if (!conflict(request.access, kind)) continue;
    for (int level = 0; level < access_widths; ++level) check_cells(request, kind, level);
  }
  async_.record(request, order_.tick());
}

void SharedRaces::commit_copies(int warp, Mask lanes) {
  for_each_lane(lanes, [&](int lane) { ++queues_[warp].open_groups[lane]; });
}

// To other threads, a copy is a store that its thread makes at the wait.
void SharedRaces::await_copies(int warp, Mask lanes, std::optional<U32> groups_left) {
  Queue& queue = queues_[warp];
  const Time now = order_.tick();
  for (Copy& copy : queue.copies) {
    Cell* const cells = cells_to_update(Access::store, copy.bytes, now);
    const int level = std::countr_zero(copy.bytes);
    for_each_lane(copy.lanes & lanes, [&](int lane) {
      if (groups_left && queue.open_groups[lane] - copy.groups[lane] <= *groups_left) return;
      const U32 offset = copy.offsets[lane];
      const U64 own = flags_of(offset, copy.bytes);
      U64& word = flags_[offset / widest_access];
      word = (word & ~(own & in_flight)) | (own & changed);
      remember(cells[offset >> level], {now, copy.first_site.plus(lane)});
      copy.lanes &= ~lane_bits[lane];
    });
  }
  std::erase_if(queue.copies, [](const Copy& copy) { return copy.lanes == 0; });
}

}  // namespace ptxsim
