// Sets the elements of a new, contiguous array on a GPU: with the driver's fills and copies where they serve, and
// otherwise with a kernel of builtin_ptx.hpp. Each function gives false if the host should do the work instead.
#pragma once

#include <cstring>

#include "smelt/backend/backend.hpp"
#include "smelt/backend/cuda/builtin_ptx.hpp"
#include "smelt/backend/cuda/fence.hpp"
#include "smelt/backend/cuda/stream_order.hpp"
#include "smelt/core/settings.hpp"

namespace smelt::backend::cuda {

class Builtins {
 public:
  Builtins(Backend& backend, const Context& context, StreamOrder& order)
      : backend_(backend), context_(context), api_(context.api), order_(order) {}

  bool fill(const core::Array& array, const void* element) {
    const auto size = static_cast<std::size_t>(size_of(array.dtype));
    const std::size_t count = array.shape.numel();
    std::uint64_t pattern = 0;
    for (std::size_t at = 0; at < sizeof pattern; at += size) {
      std::memcpy(reinterpret_cast<std::byte*>(&pattern) + at, element, size);
    }
    if (std::rotl(pattern, 32) != pattern) {
      const auto write = [](const std::string& name) { return BuiltinPtx::fill(name); };
      return count >= fewest_for_a_kernel && launch(kernel("smelt_fill", write), array, count, {pattern});
    }
    queue(array, {}, [&](Stream stream) {
      const std::uint64_t to = address(array.data);
      const std::size_t bytes = count * size;
      api_.check(size == 1   ? api_.cuMemsetD8Async(to, static_cast<std::uint8_t>(pattern), bytes, stream)
                 : size == 2 ? api_.cuMemsetD16Async(to, static_cast<std::uint16_t>(pattern), bytes / 2, stream)
                             : api_.cuMemsetD32Async(to, static_cast<std::uint32_t>(pattern), bytes / 4, stream),
                 "filling a tensor");
    });
    return true;
  }

  bool draw(const core::Array& array, core::Distribution distribution, std::uint64_t seed) {
    const std::size_t count = array.shape.numel();
    if (count < fewest_for_a_kernel) return false;
    const char* const function = distribution == core::Distribution::normal ? "randn" : "rand";
    const auto write = [&](const std::string& name) { return BuiltinPtx::draw(name, distribution, array.dtype); };
    return launch(kernel(core::format("smelt_{}_{}", function, array.dtype), write), array, count, {seed});
  }

  bool pack(const core::Array& destination, const core::Array& source) {
    core::Vector<Axis> axes = byte_axes(source);
    if (copy_rows(destination, source, axes)) return true;
    // The widest word to which every access is aligned.
    std::uint64_t offsets = 16 | address(source.data) | address(destination.data) | axes[0].extent;
    for (std::size_t axis = 1; axis < axes.size(); ++axis) offsets |= axes[axis].stride;
    const int word_bytes = 1 << std::countr_zero(offsets);
    axes[0] = {axes[0].extent / word_bytes, word_bytes};
    if (axes[0].extent == 1 && axes.size() > 1) axes.erase(axes.begin());

    core::Vector<std::uint64_t> arguments{address(source.data)};
    for (const Axis& axis : axes) {
      arguments.push_back(axis.extent);
      arguments.push_back(axis.stride);
    }
    const auto rank = static_cast<int>(axes.size());
    const auto write = [&](const std::string& name) { return BuiltinPtx::pack(name, rank, word_bytes); };
    return launch(kernel(core::format("smelt_pack_{}d_b{}", rank, 8 * word_bytes), write), destination,
                  source.shape.numel() * size_of(source.dtype) / word_bytes, arguments, use_of(source, false));
  }

 private:
  /// The host makes fewer elements than this in far less time than the driver takes to compile a kernel.
  static constexpr std::size_t fewest_for_a_kernel = 4096;

  struct Axis {
    std::int64_t extent;
    std::int64_t stride;
  };

  struct Kernel {
    std::string name;
    Entry entry;
  };

  /// The array as one of bytes, innermost axis first and with neighbours merged. The first has a stride of 1.
  static core::Vector<Axis> byte_axes(const core::Array& array) {
    core::Vector<Axis> axes;
    axes.push_back({size_of(array.dtype), 1});
    for (int axis = array.shape.rank() - 1; axis >= 0; --axis) {
      if (array.shape[axis] == 1) continue;
      const std::int64_t stride = array.strides[axis] * size_of(array.dtype);
      if (stride == axes.back().extent * axes.back().stride) {
        axes.back().extent *= array.shape[axis];
      } else {
        axes.push_back({array.shape[axis], stride});
      }
    }
    return axes;
  }

  /// Within a device, cuMemcpy2DAsync may refuse pitches unlike those of cuMemAllocPitch, so it is given no others.
  bool copy_rows(const core::Array& destination, const core::Array& source, const core::Vector<Axis>& axes) {
    constexpr std::int64_t pitch_alignment = 512;
    if (axes.size() != 2) return false;
    const std::int64_t width = axes[0].extent;
    const std::int64_t pitch = axes[1].stride;
    if (pitch < width || pitch >= INT32_MAX || (width | pitch | address(source.data)) % pitch_alignment != 0) {
      return false;
    }
    const Driver::Copy2D copy{{.device = address(source.data), .pitch = static_cast<std::size_t>(pitch)},
                              {.device = address(destination.data), .pitch = static_cast<std::size_t>(width)},
                              static_cast<std::size_t>(width),
                              static_cast<std::size_t>(axes[1].extent)};
    int status = 0;
    queue(destination, use_of(source, false), [&](Stream stream) { status = api_.cuMemcpy2DAsync_v2(&copy, stream); });
    if (status == Driver::error_invalid_value) return false;
    api_.check(status, "copying on the device");
    return true;
  }

  /// Null if the driver cannot load it. A kernel stays for the life of the process, as graphs that launch it may.
  Entry kernel(const std::string& name, core::FunctionRef<std::string(const std::string&)> write) {
    const std::lock_guard lock(mutex_);
    for (const Kernel& known : kernels_) {
      if (known.name == name) return known.entry;
    }
    backend_.refuse_capture("load the kernel for a new kind of fill or copy");
    try {
      kernels_.push_back({name, backend_.load(write(name), name).entry});
      return kernels_.back().entry;
    } catch (const Error& error) {
      core::log(core::LogLevel::info, "going through the host: {}", error.what());
      return nullptr;
    }
  }

  bool launch(Entry entry, const core::Array& result, std::uint64_t words, const core::Vector<std::uint64_t>& rest,
              Use source = {}) {
    if (entry == nullptr) return false;
    core::Vector<std::uint64_t> arguments{address(result.data), words};
    for (const std::uint64_t argument : rest) arguments.push_back(argument);
    const Grid grid{core::ceil_div(static_cast<std::int64_t>(words), builtin_threads), builtin_threads};
    backend_.prepare(entry, grid);
    queue(result, source,
          [&](Stream stream) { backend_.launch(entry, grid, {arguments.begin(), arguments.size()}, stream); });
    return true;
  }

  /// The fence is for what Smelt's order of streams cannot see: the application's use of `data()`, and its graphs.
  void queue(const core::Array& result, Use source, core::FunctionRef<void(Stream)> work) {
    const StreamOrder::Turn turn(order_);
    turn.use(std::array{source, use_of(result, true)});
    if (turn.is_captured()) return work(turn.stream());
    EventFence::of(*result.owner->block()).extend(context_, turn.stream(), [&] { work(turn.stream()); });
  }

  Backend& backend_;
  const Context& context_;
  const Driver& api_;
  StreamOrder& order_;
  core::Mutex mutex_;
  core::Vector<Kernel> kernels_;
};

}  // namespace smelt::backend::cuda
