// A model's own file, of which only what is parsed is ever in memory. Weights are read straight to where they stay.
#pragma once

#include <sys/mman.h>

#include <vector>

#include "smelt/io/input_file.hpp"

namespace smelt::io::onnx {

class ModelFile;

/// A run of a file's bytes, which need not have been read yet.
struct Bytes {
  const ModelFile* file = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  bool empty() const { return size == 0; }
  std::string_view read() const;
};

/// It reads pages into an image of the file as they are asked for. A mapping would do that too, but would end the
/// process if the file shrank.
class ModelFile : public InputFile {
 public:
  explicit ModelFile(const std::string& path) : InputFile(path) {
    if (size() == 0) fail("the file is empty");
    if (size() > INT32_MAX)
      fail("it has {} bytes, but protobuf allows 2 GiB; larger weights are external data", size());
    is_read_.resize(size() / page + 1);
    void* const pages =
        mmap(nullptr, size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) fail("{}", last_system_error());
    image_ = static_cast<char*>(pages);
    madvise(image_, size(), MADV_NOHUGEPAGE);
  }
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;
  ~ModelFile() { munmap(image_, size()); }

  Bytes all() const { return {this, 0, size()}; }

  /// Where the file's bytes are, once they have been fetched.
  const char* image() const { return image_; }

  void fetch(std::uint64_t offset, std::uint64_t count) const {
    for (std::uint64_t start = offset / page * page; start < std::min(offset + count, size()); start += page) {
      if (is_read_[start / page]) continue;
      read(start, std::min(page, size() - start), image_ + start);
      is_read_[start / page] = true;
    }
  }

 private:
  static constexpr std::uint64_t page = 1 << 14;

  char* image_ = nullptr;
  mutable std::vector<bool> is_read_;
};

inline std::string_view Bytes::read() const {
  if (empty()) return {};
  file->fetch(offset, size);
  return {file->image() + offset, size};
}

}  // namespace smelt::io::onnx
