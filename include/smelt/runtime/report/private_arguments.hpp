// Addresses on which an executable can run again and again, and change nothing of the user's.
//
// Each stretch of memory that holds an output is copied whole, with all the arguments that overlap it. So the kernels
// meet the aliasing and the alignment that they were made for, and an update in place stays in place.
#pragma once

#include <algorithm>

#include "smelt/backend/devices.hpp"
#include "smelt/runtime/runtime.hpp"

namespace smelt::runtime {

class PrivateArguments {
 public:
  /// An argument that has no memory gets zeros. No output may be null.
  explicit PrivateArguments(const Arguments& arguments)
      : backend_(backend::backend_of(device_of(arguments))), addresses_(arguments.size(), nullptr) {
    core::Vector<backend::Use> reads;
    core::Vector<Stretch> stretches;
    for (std::size_t position = 0; position < arguments.size(); ++position) {
      const core::Array& array = *arguments[position];
      const auto [begin, end] = footprint(array);
      addresses_[position] = array.data;
      reads.push_back(backend::use_of(array, false));
      if (array.shape.numel() == 0 || array.constant_id != 0) continue;
      if (array.data == nullptr) {
        addresses_[position] = zeros(begin, end);
      } else {
        stretches.push_back({number_of(array.data) + begin, number_of(array.data) + end, position});
      }
    }
    // From here on, this stream is behind whatever others were writing.
    backend_.submit(reads, [](Stream) {});
    std::sort(stretches.begin(), stretches.end(), [](const Stretch& a, const Stretch& b) { return a.begin < b.begin; });
    for (const Stretch* first = stretches.begin(); first != stretches.end();) {
      std::uintptr_t end = first->end;
      const Stretch* last = first + 1;
      for (; last != stretches.end() && last->begin < end; ++last) end = std::max(end, last->end);
      copy_if_written({first, last}, end, arguments);
      first = last;
    }
  }

  std::span<std::byte* const> addresses() const { return addresses_; }

  /// Gives the copies of inputs their values. It comes before the first run, and undoes any later one.
  void reset() const {
    for (const Copy& copy : copies_) backend_.copy(copy.own, copy.original, copy.bytes);
  }

 private:
  struct Stretch {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    std::size_t position = 0;
  };

  struct Copy {
    core::Array own;
    core::Array original;
    std::size_t bytes = 0;
  };

  static std::uintptr_t number_of(const std::byte* address) { return reinterpret_cast<std::uintptr_t>(address); }

  /// It starts `offset` bytes past an aligned address.
  std::byte* allocate(std::uintptr_t offset, std::size_t bytes) {
    offset %= core::buffer_alignment;
    buffers_.push_back(std::make_shared<core::Buffer>(backend_, offset + bytes));
    return buffers_.back()->data() + offset;
  }

  std::byte* zeros(std::int64_t begin, std::int64_t end) {
    std::byte* const start = allocate(begin, end - begin);
    backend_.clear(start, end - begin);
    return start - begin;
  }

  void copy_if_written(std::span<const Stretch> overlapping, std::uintptr_t end, const Arguments& arguments) {
    std::size_t outputs = 0;
    for (const Stretch& stretch : overlapping) outputs += stretch.position >= arguments.inputs.size() ? 1 : 0;
    if (outputs == 0) return;
    const std::uintptr_t begin = overlapping[0].begin;
    Copy copy{.own = {}, .original = {}, .bytes = end - begin};
    copy.own.device = copy.original.device = arguments[overlapping[0].position]->device;
    copy.own.data = allocate(begin, copy.bytes);
    copy.original.data = reinterpret_cast<std::byte*>(begin);
    for (const Stretch& stretch : overlapping) {
      addresses_[stretch.position] = copy.own.data + (number_of(addresses_[stretch.position]) - begin);
    }
    if (outputs < overlapping.size()) copies_.push_back(std::move(copy));
  }

  backend::Backend& backend_;
  core::Vector<std::byte*> addresses_;
  core::Vector<std::shared_ptr<core::Buffer>> buffers_;
  core::Vector<Copy> copies_;  // those that hold an input
};

}  // namespace smelt::runtime
