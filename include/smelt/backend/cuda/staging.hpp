// Copies between a GPU and host memory. A large copy of pageable memory goes in pieces through a ring of pinned
// buffers, so the host copies one piece while the GPU transfers another. The driver is given the others whole.
#pragma once

#include <algorithm>
#include <cstring>

#include "smelt/backend/backend.hpp"
#include "smelt/backend/cpu/backend.hpp"
#include "smelt/backend/cpu/thread_pool.hpp"
#include "smelt/backend/cuda/pinned_memory.hpp"

namespace smelt::backend::cuda {

/// The context must be current and relaxed. A copy is complete only once the stream has been waited for.
class Staging {
 public:
  explicit Staging(const Context& context) : context_(context), api_(context.api) {}

  void upload(std::byte* device, const std::byte* host, std::size_t bytes, Stream stream) {
    const Lease lease = lease_for(host, bytes);
    if (lease == nullptr) return queue_upload(device, host, bytes, stream);
    const Pieces pieces(bytes);
    for (std::size_t piece = 0; piece < pieces.count; ++piece) {
      std::byte* const buffer = await_buffer(piece);
      copy_on_host(buffer, host + pieces.start(piece), pieces.size(piece));
      queue_upload(device + pieces.start(piece), buffer, pieces.size(piece), stream);
      mark_buffer(piece, stream);
    }
  }

  void download(std::byte* host, const std::byte* device, std::size_t bytes, Stream stream) {
    const Lease lease = lease_for(host, bytes);
    if (lease == nullptr) return queue_download(host, device, bytes, stream);
    const Pieces pieces(bytes);
    for (std::size_t piece = 0; piece < pieces.count + buffer_count; ++piece) {
      std::byte* const buffer = await_buffer(piece);
      if (piece >= buffer_count) {
        copy_on_host(host + pieces.start(piece - buffer_count), buffer, pieces.size(piece - buffer_count));
      }
      if (piece >= pieces.count) continue;
      queue_download(buffer, device + pieces.start(piece), pieces.size(piece), stream);
      mark_buffer(piece, stream);
    }
  }

  void queue_upload(std::byte* device, const std::byte* host, std::size_t bytes, Stream stream) const {
    api_.check(api_.cuMemcpyHtoDAsync_v2(address(device), host, bytes, stream), "copying to the device");
  }

  void queue_download(std::byte* host, const std::byte* device, std::size_t bytes, Stream stream) const {
    api_.check(api_.cuMemcpyDtoHAsync_v2(host, address(device), bytes, stream), "copying from the device");
  }

 private:
  static constexpr std::size_t buffer_count = 4;
  static constexpr std::size_t buffer_bytes = 4 << 20;
  static constexpr std::size_t least_staged_bytes = 1 << 20;

  struct Pieces {
    explicit Pieces(std::size_t bytes)
        : total(bytes),
          step(std::min(buffer_bytes, std::bit_floor(total / buffer_count))),
          count((total - 1) / step + 1) {}

    std::size_t start(std::size_t piece) const { return piece * step; }
    std::size_t size(std::size_t piece) const { return std::min(step, total - start(piece)); }

    std::size_t total;
    std::size_t step;
    std::size_t count;
  };

  struct EndLease {
    void operator()(Staging* staging) const { staging->is_leased_ = false; }
  };
  using Lease = std::unique_ptr<Staging, EndLease>;

  /// Null if the ring would not help or cannot be had. A thread does not queue for it behind another's stream.
  Lease lease_for(const std::byte* host, std::size_t bytes) {
    if (bytes < least_staged_bytes || !is_pageable(host) || is_leased_.exchange(true)) return nullptr;
    Lease lease(this);
    for (void*& event : events_) {
      if (event == nullptr) api_.check(api_.cuEventCreate(&event, Driver::event_without_timing), "creating an event");
    }
    if (ring_ == nullptr) ring_ = static_cast<std::byte*>(allocate_pinned(context_, buffer_count * buffer_bytes));
    if (ring_ == nullptr) lease.reset();
    return lease;
  }

  /// The application may have pinned memory that it wraps. For memory that the driver does not know, the type is 0.
  bool is_pageable(const std::byte* host) const {
    int attribute = Driver::pointer_memory_type;
    unsigned type = 0;
    void* answer = &type;
    return api_.cuPointerGetAttributes(1, &attribute, &answer, address(host)) != 0 || type == 0;
  }

  std::byte* await_buffer(std::size_t piece) const {
    api_.check(api_.cuEventSynchronize(events_[piece % buffer_count]), "waiting for a transfer");
    return ring_ + piece % buffer_count * buffer_bytes;
  }

  void mark_buffer(std::size_t piece, Stream stream) const {
    api_.check(api_.cuEventRecord(events_[piece % buffer_count], stream), "recording an event");
  }

  /// One core copies more slowly than the bus transfers.
  static void copy_on_host(std::byte* destination, const std::byte* source, std::size_t bytes) {
    constexpr std::size_t share = 256 << 10;
    const auto copy_shares = [&](std::int64_t first, std::int64_t end, int /*participant*/) {
      std::memcpy(destination + first * share, source + first * share, std::min(end * share, bytes) - first * share);
    };
    if (bytes <= share) return copy_shares(0, 1, 0);
    cpu::ThreadPool::instance(cpu::host_backend().description().processors)
        .run(static_cast<std::int64_t>((bytes - 1) / share + 1), copy_shares);
  }

  const Context& context_;
  const Driver& api_;
  std::atomic<bool> is_leased_ = false;
  std::byte* ring_ = nullptr;  // it stays for the life of the process
  void* events_[buffer_count] = {};
};

}  // namespace smelt::backend::cuda
