#include "driver/pinned.hpp"

#include <algorithm>
#include <cstring>

#include "driver/streams.hpp"

namespace ptxsim {
namespace {

struct Watch {
  U64 stream;
  U64 count;
  Touch touch;
  std::vector<std::byte> contents;
};

struct Pinned {
  std::map<U64, std::vector<std::byte>> allocations;  ///< By the aligned address that the client has.
  std::vector<Watch> watches;
};

constexpr U64 page_bytes = 4096;

Pinned& pinned() {
  static auto* const instance = new Pinned;
  return *instance;
}

U64 address_of(const void* host) { return reinterpret_cast<std::uintptr_t>(host); }

void watch(const void* host, std::size_t bytes, const Stream& stream, const Touch& touch) {
  const auto* const first = static_cast<const std::byte*>(host);
  pinned().watches.push_back({stream.id, stream.clock[stream.id], touch, {first, first + bytes}});
}

template <class Predicate>
void end_watches(const Predicate& has_ended) {
  std::optional<U64> changed;
  std::erase_if(pinned().watches, [&](const Watch& each) {
    if (!has_ended(each)) return false;
    auto* const host = reinterpret_cast<std::byte*>(each.touch.begin);
    if (each.touch.is_write) {
      std::ranges::copy(each.contents, host);
    } else if (std::memcmp(host, each.contents.data(), each.contents.size()) != 0) {
      changed = each.touch.begin;
    }
    return true;
  });
  if (changed) fail(CUDA_ERROR_ILLEGAL_STATE, "the host changed the pinned memory at {:#x} during its copy", *changed);
}

}  // namespace

std::optional<Touch> pinned_touch(const void* host, std::size_t bytes, bool is_write) {
  const U64 begin = address_of(host);
  const auto after = pinned().allocations.upper_bound(begin);
  if (after == pinned().allocations.begin()) return std::nullopt;
  const auto& [start, storage] = *std::prev(after);
  const U64 end = start + storage.size() - page_bytes;
  if (begin >= end) return std::nullopt;
  if (bytes > end - begin) fail(CUDA_ERROR_INVALID_VALUE, "the {} bytes at {:#x} are only partly pinned", bytes, begin);
  return Touch{start, begin, begin + bytes, is_write};
}

void hand_over(const void* host, std::size_t bytes) {
  const U64 begin = address_of(host);
  end_watches([&](const Watch& each) { return each.touch.begin < begin + bytes && begin < each.touch.end; });
}

void watch_upload(const void* host, std::size_t bytes, const Stream& stream) {
  if (const auto touch = pinned_touch(host, bytes, false)) watch(host, bytes, stream, *touch);
}

void watch_download(void* host, std::size_t bytes, const Stream& stream) {
  const auto touch = pinned_touch(host, bytes, true);
  if (!touch) return;
  watch(host, bytes, stream, *touch);
  std::fill_n(static_cast<std::byte*>(host), bytes, poison);
}

void host_waits_for(const Clock& clock) {
  driver().host.join(clock);
  end_watches([](const Watch& each) { return driver().host[each.stream] >= each.count; });
}

CUresult cuMemHostAlloc(void** pointer, std::size_t bytes, unsigned flags) {
  return guarded([&] {
    current();
    not_null(pointer);
    if (bytes == 0) fail(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
    if (flags > CU_MEMHOSTALLOC_PORTABLE) fail(CUDA_ERROR_NOT_SUPPORTED, "only the portable flag is simulated");
    if (bytes > U64{16} << 30) fail(CUDA_ERROR_OUT_OF_MEMORY, "{} bytes cannot be pinned", bytes);
    refuse_if_unsafe("cuMemHostAlloc");
    std::vector<std::byte> storage(bytes + page_bytes, poison);
    const U64 start = round_up(address_of(storage.data()), page_bytes);
    pinned().allocations.emplace(start, std::move(storage));
    *pointer = reinterpret_cast<void*>(start);
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return guarded([&] {
    current();
    refuse_if_unsafe("cuMemFreeHost");
    const U64 start = address_of(pointer);
    if (!pinned().allocations.contains(start)) {
      fail(CUDA_ERROR_INVALID_VALUE, "{:#x} is not the start of a pinned allocation", start);
    }
    if (std::ranges::any_of(pinned().watches, [&](const Watch& each) { return each.touch.allocation == start; })) {
      fail(CUDA_ERROR_ILLEGAL_STATE, "the pinned memory at {:#x} is freed during its copy", start);
    }
    pinned().allocations.erase(start);
    driver().history.forget(start);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr pointer) {
  return guarded([&] {
    settings();
    const bool is_pinned = pinned_touch(reinterpret_cast<const void*>(pointer), 1, false).has_value();
    for (unsigned i = 0; i < count; ++i) {
      if (not_null(attributes)[i] != CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
        fail(CUDA_ERROR_NOT_SUPPORTED, "only a pointer's memory type is simulated");
      }
      unsigned& type = *static_cast<unsigned*>(not_null(not_null(values)[i]));
      type = 0;
      if (is_pinned) type = CU_MEMORYTYPE_HOST;
      if (is_device_address(pointer)) type = CU_MEMORYTYPE_DEVICE;
    }
  });
}

}  // namespace ptxsim
