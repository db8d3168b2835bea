#include "execute/memory.hpp"

#include <algorithm>
#include <cstring>

#include "error.hpp"

namespace ptxsim {
namespace {

constexpr U64 capacity = U64{16} << 30;
constexpr U64 allocation_alignment = 256;

// Wide enough that an overrun is unlikely to land in the next allocation.
constexpr U64 gap_between_allocations = U64{1} << 20;

}  // namespace

std::byte* Region::overwrite(U64 start, U64 bytes) const {
  std::memset(unwritten + (start - address), 0, bytes);
  return at(start);
}

void Region::copy_from(U64 start, const Region& source, U64 source_start, U64 bytes) const {
  std::memmove(at(start), source.at(source_start), bytes);
  std::memmove(unwritten + (start - address), source.unwritten + (source_start - source.address), bytes);
}

void Storage::forget() { std::ranges::fill(bytes_, poison); }

Region GlobalMemory::allocate(U64 bytes) {
  if (bytes > capacity - bytes_in_use_) {
    fail(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes were asked for, but {} are free", bytes, capacity - bytes_in_use_);
  }
  const U64 address = next_address_;
  allocations_.try_emplace(address, bytes);
  next_address_ += round_up(2 * bytes + gap_between_allocations, allocation_alignment);
  bytes_in_use_ += bytes;
  return nearest(address);
}

bool GlobalMemory::release(U64 address) {
  const auto allocation = allocations_.extract(address);
  if (allocation) bytes_in_use_ -= allocation.mapped().size();
  return !allocation.empty();
}

void GlobalMemory::release_all() {
  allocations_.clear();
  bytes_in_use_ = 0;
}

Region GlobalMemory::nearest(U64 address) {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return {};
  auto& [start, storage] = *std::prev(after);
  return storage.region(start);
}

}  // namespace ptxsim
