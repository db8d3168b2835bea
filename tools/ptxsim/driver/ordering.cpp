#include "driver/ordering.hpp"

#include <algorithm>

#include "error.hpp"

namespace ptxsim {

U64 Clock::operator[](U64 stream) const {
  const auto found = counts_.find(stream);
  return found == counts_.end() ? 0 : found->second;
}

void Clock::join(const Clock& other) {
  for (const auto& [stream, count] : other.counts_) counts_[stream] = std::max(counts_[stream], count);
}

bool Clock::covers(const Clock& other) const {
  return std::ranges::all_of(other.counts_, [&](const auto& entry) { return (*this)[entry.first] >= entry.second; });
}

void History::add(const Touch& touch, const std::string& what, U64 stream, const Clock& clock) {
  const auto verb = [](const Touch& each) { return each.is_write ? "write" : "read"; };
  const auto has_finished = [&](const Entry& entry) { return clock[entry.stream] >= entry.count; };
  std::vector<Entry>& entries = accesses_[touch.allocation];
  for (const Entry& entry : entries) {
    const U64 first = std::max(touch.begin, entry.touch.begin);
    const bool overlaps = first < std::min(touch.end, entry.touch.end);
    if (!overlaps || !(touch.is_write || entry.touch.is_write) || has_finished(entry)) continue;
    fail(CUDA_ERROR_ILLEGAL_STATE, "the {} at {:#x} by {} on stream {} is not ordered after the {} by {} on stream {}",
         verb(touch), first, what, stream, verb(entry.touch), entry.what, entry.stream);
  }
  // Whatever would race with one of these races with the new access too.
  std::erase_if(entries, [&](const Entry& entry) {
    return touch.begin <= entry.touch.begin && entry.touch.end <= touch.end && has_finished(entry) &&
           (touch.is_write || !entry.touch.is_write);
  });
  entries.push_back({touch, what, stream, clock[stream]});
}

}  // namespace ptxsim
