#include "check/cluster_races.hpp"

#include "error.hpp"
#include "execute/cluster.hpp"

namespace ptxsim {

void ClusterRaces::start_block() {
  ++generation_;
  last_visit_.reset();
}

void ClusterRaces::check_life(const Request& request, int lane) {
  const ClusterProgress& progress = request.warp.block().progress_of(request.site(lane).thread());
  const auto refuse = [&](std::string_view state) {
    request.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
                  fmt::format("is in block {}, which {}", describe(owner_.place_of(0).block), state));
  };
  if (progress.waits == 0) refuse("may not have started: no barrier.cluster.wait comes before it");
  if (owner_.is_finished()) refuse("has exited");
  if (!last_visit_ || last_visit_->phase < progress.arrivals()) {
    last_visit_ = {&request.warp, &request.step, lane, progress.arrivals()};
  }
}

void ClusterRaces::end_block() const {
  if (!last_visit_) return;
  for (U32 thread = 0; thread < owner_.thread_count(); ++thread) {
    if (owner_.progress_of(thread).waits > last_visit_->phase) return;
  }
  last_visit_->warp->fault(*last_visit_->step, last_visit_->lane, CUDA_ERROR_LAUNCH_FAILED,
                           fmt::format("block {} exits without waiting for this access to its shared memory",
                                       describe(owner_.place_of(0).block)));
}

void ClusterRaces::check_order(const Request& request, int lane, U64 offset, const Record& earlier) const {
  if (earlier.generation != generation_ || !conflict(request.access, earlier.access)) return;
  Block& block = request.warp.block();
  Block& other = block.cluster().blocks()[earlier.rank];
  const Site site = request.site(lane);
  if (&other == &block) {
    if (&block == &owner_ || block.shared_races()->order().precedes(earlier.time, earlier.site, site)) return;
  }
  const std::vector<bool>& releases = other.progress_of(earlier.site.thread()).releases;
  for (U32 phase = earlier.phase; phase < block.progress_of(site.thread()).waits && phase < releases.size(); ++phase) {
    if (releases[phase]) return;
  }
  if (!request.clashes(lane, earlier.access, offset, 1)) return;
  const Place place = other.place_of(earlier.site.thread());
  request.fault(lane, CUDA_ERROR_LAUNCH_FAILED,
                fmt::format("races with the {} of block {}, thread {} at line {}", name_of(earlier.access),
                            describe(place.block), describe(place.thread), earlier.site.line()));
}

void ClusterRaces::observe(const Request& request) {
  Block& block = request.warp.block();
  const bool is_load = request.access == Access::load;
  const ThreadOrder::Time now = block.shared_races()->order().tick();
  for_each_lane(request.lanes, [&](int lane) {
    if (&block != &owner_) check_life(request, lane);
    const Site site = request.site(lane);
    const Record record{
        generation_,   block.progress_of(site.thread()).arrivals(), now, site, static_cast<U8>(block.rank()),
        request.access};
    for (U64 offset = request.offset(lane); offset < request.offset(lane) + request.length(lane); ++offset) {
      for (const Record& earlier : changes_[offset]) check_order(request, lane, offset, earlier);
      for (const Record& earlier : loads_[offset]) check_order(request, lane, offset, earlier);
      Cell& cell = (is_load ? loads_ : changes_)[offset];
      if (cell[0].rank != record.rank) cell[1] = cell[0];
      cell[0] = record;
    }
    // The next lane compares its value with this one's.
    if (&block != &owner_ && request.access == Access::store) request.store(lane);
  });
}

}  // namespace ptxsim
