// A tensor's elements that are read from their file whenever they are needed.
#pragma once

#include <sys/mman.h>

#include "smelt/core/array.hpp"
#include "smelt/core/mutex.hpp"
#include "smelt/io/input_file.hpp"

namespace smelt::io {

class PagedElements final : public core::Paged {
 public:
  /// A contiguous array on the host, whose bytes lie at `offset` just as they will in memory.
  static core::Array array_in(std::shared_ptr<const InputFile> file, std::uint64_t offset, DType dtype,
                              const Shape& shape) {
    const auto elements = std::make_shared<PagedElements>(std::move(file), offset, shape.numel() * size_of(dtype));
    core::Array array;
    array.data = static_cast<std::byte*>(elements->pages_);
    array.dtype = dtype;
    array.shape = shape;
    array.strides = core::contiguous_strides(shape);
    array.paged = elements;
    return array;
  }

  PagedElements(std::shared_ptr<const InputFile> file, std::uint64_t offset, std::size_t bytes)
      : file_(std::move(file)),
        offset_(offset),
        bytes_(bytes),
        pages_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (pages_ == MAP_FAILED) file_->fail("there is no memory for {} bytes: {}", bytes, last_system_error());
    madvise(pages_, bytes, MADV_HUGEPAGE);
  }
  PagedElements(const PagedElements&) = delete;
  PagedElements& operator=(const PagedElements&) = delete;
  ~PagedElements() override { munmap(pages_, bytes_); }

  void pin() override {
    const std::lock_guard lock(mutex());
    if (pins_ == 0) {
      file_->read(offset_, bytes_, pages_);
      if (file_->has_changed()) file_->fail("it has changed since it was loaded, and its weights had stayed on disk");
    }
    ++pins_;
  }

  void unpin() noexcept override {
    const std::lock_guard lock(mutex());
    if (--pins_ == 0) madvise(pages_, bytes_, MADV_DONTNEED);
  }

 private:
  static core::Mutex& mutex() {
    static auto* const shared = new core::Mutex;
    return *shared;
  }

  std::shared_ptr<const InputFile> file_;
  std::uint64_t offset_;
  std::size_t bytes_;
  void* pages_;
  int pins_ = 0;
};

}  // namespace smelt::io
