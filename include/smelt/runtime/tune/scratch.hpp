// Memory on which the tuner runs a kernel, so that it never touches the user's.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "smelt/backend/devices.hpp"
#include "smelt/core/half.hpp"
#include "smelt/runtime/tune/stopwatch.hpp"

namespace smelt::runtime {

class Scratch {
 public:
  /// Points the kernel's parameters at buffers of made-up values.
  Scratch(fuse::Kernel& kernel, Device device) : backend_(backend::backend_of(device)) {
    kernel.is_gated = false;
    const int signed_position = signed_parameter(kernel);
    for (fuse::Parameter& parameter : kernel.parameters) {
      const std::int64_t size = size_of(parameter.dtype);
      const std::int64_t below = core::round_up(-parameter.offsets.low * size, core::buffer_alignment);
      parameter.buffer = static_cast<int>(regions_.size());
      regions_.push_back({core::allocate_array(parameter.dtype, {below / size + parameter.offsets.high + 1}, device),
                          parameter.buffer == signed_position});
      pointers_.push_back(regions_.back().array->data + below);
    }
    for (const fuse::Store& store : kernel.stages.back().stores) regions_[store.parameter].is_written = true;
    for (const fuse::Term& term : kernel.terms) {
      tolerance_ = std::max(tolerance_, tolerance_of(term.dtype));
      if (term.reads_memory()) regions_[term.parameter].is_read = true;
      if (term.kind != fuse::Term::Kind::scalar) continue;
      if (term.scalar >= std::ssize(scalars_)) scalars_.resize(term.scalar + 1);
      scalars_[term.scalar] = core::Number::of(term.dtype, core::is_float(term.dtype) ? 0.5 : 1.0);
    }
    for (const Region& region : regions_) {
      if (!region.is_written) fill(region);
    }
  }

  std::span<std::byte* const> pointers() const { return pointers_; }

  /// Whether a run's outputs are, up to rounding, those of the first run that was checked. With `mixes_neighbours`,
  /// the rounding is that of Winograd's algorithm.
  bool check(const Executable& executable, bool mixes_neighbours = false) {
    for (const Region& region : regions_) {
      if (region.is_written) fill(region);
    }
    executable.run(pointers_, scalars_);
    bool agrees = true;
    for (Region& region : regions_) {
      if (!region.is_written) continue;
      const bool is_first = region.expected == nullptr;
      core::ArrayHandle& copy = is_first ? region.expected : region.actual;
      if (copy == nullptr) copy = core::allocate_array(region.array->dtype, region.array->shape, Device::cpu());
      backend_.inspect(copy->data, *region.array, region.bytes());
      if (!is_first && !has_expected_values(region, mixes_neighbours)) agrees = false;
    }
    return agrees;
  }

  Executable::Stopwatch stopwatch(const Executable& executable, int runs) const {
    return {executable, pointers_, scalars_, runs};
  }

  /// The seconds that one run takes. Values that are updated in place start afresh, lest they decay.
  double time(Executable::Stopwatch& stopwatch) const {
    for (const Region& region : regions_) {
      if (region.is_written && region.is_read) fill(region);
    }
    return stopwatch.seconds();
  }

 private:
  struct Region {
    core::ArrayHandle array = nullptr;
    bool is_signed = false;
    bool is_read = false;
    bool is_written = false;
    core::ArrayHandle expected = nullptr;  // on the host
    core::ArrayHandle actual = nullptr;

    std::int64_t bytes() const { return array->shape[0] * size_of(array->dtype); }
  };

  /// The main input has both signs, so that sums do not saturate an activation, unless a root or a logarithm might be
  /// taken of it. The others are positive, as a variance must be.
  static int signed_parameter(const fuse::Kernel& kernel) {
    using graph::MapOp;
    const core::Vector<fuse::TermId> needed = kernel.needed_by(kernel.stages[0]);
    for (const fuse::TermId id : needed) {
      const MapOp op = kernel.terms[id].op;
      if (op == MapOp::sqrt || op == MapOp::log || op == MapOp::pow) return -1;
    }
    const fuse::Term* load = kernel.largest_load(needed);
    return load != nullptr ? load->parameter : -1;
  }

  static double tolerance_of(DType type) {
    return type == DType::bf16 ? 0x1p-6 : type == DType::f16 ? 0x1p-9 : type == DType::f32 ? 0x1p-14 : 0x1p-36;
  }

  template <class T>
  static void put(std::byte* place, T value) {
    std::memcpy(place, &value, sizeof value);
  }

  /// The test inputs are exactly representable: floats are multiples of 1/16, whose sums are mostly exact in any order.
  /// Integers are small, as positions usually are; one that is out of range is skipped, and sets a flag that is scratch
  /// too.
  static void make_up(std::byte* place, const Region& region, std::uint64_t random) {
    const auto count = static_cast<std::int64_t>(random % 8 + 1);
    const float value = static_cast<float>(region.is_signed && (random & 8) != 0 ? -count : count) / 16;
    switch (const DType type = region.array->dtype) {
      case DType::f32: return put(place, value);
      case DType::f64: return put(place, double{value});
      case DType::f16: return put(place, Float16(value));
      case DType::bf16: return put(place, BFloat16(value));
      case DType::boolean: return put(place, count > 4);
      default: std::memcpy(place, &count, size_of(type));
    }
  }

  /// A prime number of elements is made up, so that no stride is a multiple of it, and then doubled on the device.
  void fill(const Region& region) const {
    constexpr std::int64_t period = 4099;
    const std::int64_t size = size_of(region.array->dtype);
    std::int64_t filled = std::min(period * size, region.bytes());
    const core::Buffer pattern(Device::cpu(), filled);
    std::uint64_t random = &region - regions_.data();
    for (std::int64_t at = 0; at < filled; at += size) {
      random = core::hash_combine(random, at + 1);
      make_up(pattern.data() + at, region, random);
    }
    backend_.upload(*region.array, pattern.data(), filled);
    for (core::Array rest = *region.array; filled < region.bytes(); filled *= 2) {
      rest.data = region.array->data + filled;
      backend_.copy(rest, *region.array, std::min(filled, region.bytes() - filled));
    }
  }

  static double element(const core::Array& array, std::int64_t position) {
    switch (array.dtype) {
      case DType::f16: return reinterpret_cast<const Float16*>(array.data)[position];
      case DType::bf16: return reinterpret_cast<const BFloat16*>(array.data)[position];
      case DType::f32: return reinterpret_cast<const float*>(array.data)[position];
      default: return reinterpret_cast<const double*>(array.data)[position];
    }
  }

  /// A sum that cancels is no more exact than its neighbours, so the tolerance goes by the largest element nearby.
  bool has_expected_values(const Region& region, bool mixes_neighbours) const {
    const std::int64_t nearby = mixes_neighbours ? region.expected->shape[0] : 1024;
    const core::Array& expected = *region.expected;
    const std::int64_t size = size_of(expected.dtype);
    for (std::int64_t first = 0; first < expected.shape[0]; first += nearby) {
      const std::int64_t end = std::min(first + nearby, expected.shape[0]);
      if (std::memcmp(expected.data + first * size, region.actual->data + first * size, (end - first) * size) == 0)
        continue;
      if (!core::is_float(expected.dtype)) return false;
      double largest = 0;
      double worst = 0;
      for (std::int64_t position = first; position < end; ++position) {
        const double wanted = element(expected, position);
        const double got = element(*region.actual, position);
        if (std::isfinite(wanted)) largest = std::max(largest, std::abs(wanted));
        if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
        if (!std::isfinite(got - wanted)) return false;
        worst = std::max(worst, std::abs(got - wanted));
      }
      if (worst > tolerance_ * largest) return false;
    }
    return true;
  }

  backend::Backend& backend_;
  core::Vector<Region> regions_;
  core::Vector<std::byte*> pointers_;
  core::Vector<core::Number> scalars_;
  double tolerance_ = 0;
};

}  // namespace smelt::runtime
