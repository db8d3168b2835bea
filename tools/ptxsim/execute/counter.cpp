#include "execute/counter.hpp"

#include <algorithm>
#include <functional>

#include "execute/warp.hpp"

namespace ptxsim {
namespace {

constexpr U64 sector_bytes = 32;
constexpr U32 bank_bytes = 4;
constexpr U32 bank_count = 32;

/// Moves the distinct values to the front and returns how many there are.
std::size_t keep_distinct(std::span<U64> values) {
  std::ranges::sort(values);
  return std::ranges::unique(values).begin() - values.begin();
}

/// The distinct aligned pieces of `unit` bytes that the lanes touch, as indices in `storage`.
std::span<const U64> pieces_touched(U64 unit, Mask lanes, const Counter::Addresses& addresses,
                                    Counter::Addresses& storage) {
  const int shift = std::countr_zero(unit);
  std::size_t count = 0;
  for_each_lane(lanes, [&](int lane) {
    const U64 piece = addresses[lane] >> shift;
    if (count == 0 || piece != storage[count - 1]) storage[count++] = piece;
  });
  return {storage.data(), keep_distinct({storage.data(), count})};
}

template <class Numbers>
void add_each(Numbers& totals, const Numbers& more) {
  std::ranges::transform(totals, more, totals.begin(), std::plus{});
}

void add(Traffic& total, const Traffic& more) {
  total.distinct_sectors += more.distinct_sectors;
  total.requested_sectors += more.requested_sectors;
  add_each(total.bytes, more.bytes);
}

}  // namespace

Counts& Counts::operator+=(const Counts& other) {
  blocks += other.blocks;
  add(loads, other.loads);
  add(stores, other.stores);
  add_each(path_starts, other.path_starts);
  add_each(bank_conflicts, other.bank_conflicts);
  return *this;
}

void Counter::Sectors::add(std::span<const U64> sectors) {
  constexpr std::size_t slack = 1 << 16;
  sectors_.insert(sectors_.end(), sectors.begin(), sectors.end());
  if (sectors_.size() > 2 * distinct_ + slack) sectors_.resize(distinct_ = keep_distinct(sectors_));
}

U64 Counter::Sectors::take_count() {
  const U64 count = keep_distinct(sectors_);
  sectors_.clear();
  distinct_ = 0;
  return count;
}

// An access is aligned to its width, so it lies in one sector.
void Counter::access_global(Access access, U32 bytes, U64 moved, Mask active, const Addresses& addresses) {
  Addresses storage;
  const auto sectors = pieces_touched(sector_bytes, active, addresses, storage);
  const auto count = [&](Traffic& traffic, Sectors& seen) {
    traffic.requested_sectors += sectors.size();
    traffic.bytes[std::countr_zero(bytes)] += moved;
    seen.add(sectors);
  };
  if (access != Access::store) count(counts_.loads, read_);
  if (access != Access::load) count(counts_.stores, written_);
}

// A wavefront serves one word from each bank, to any number of lanes. Wide accesses go a half or a quarter of the
// warp at a time, and being aligned, two of them share either all their banks or none.
void Counter::access_shared(const Step& step, U32 bytes, Mask active, const Addresses& addresses) {
  const U32 unit = std::max(bytes, bank_bytes);
  const U32 units_per_wavefront = bank_count * bank_bytes / unit;
  const Mask first_group = all_lanes >> (warp_size - units_per_wavefront);
  for (U32 first = 0; first < warp_size; first += units_per_wavefront) {
    Addresses storage;
    std::array<U8, bank_count> demands{};
    U8 wavefronts = 1;
    for (const U64 piece : pieces_touched(unit, active & first_group << first, addresses, storage)) {
      wavefronts = std::max(wavefronts, ++demands[piece & (units_per_wavefront - 1)]);
    }
    counts_.bank_conflicts[&step - steps_] += wavefronts - 1;
  }
}

void Counter::end_block() {
  ++counts_.blocks;
  counts_.loads.distinct_sectors += read_.take_count();
  counts_.stores.distinct_sectors += written_.take_count();
}

}  // namespace ptxsim
