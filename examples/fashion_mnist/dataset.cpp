#include "dataset.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

namespace fashion {
namespace {

constexpr std::int64_t side = 28;
constexpr std::int64_t image_bytes = side * side;

std::vector<std::uint8_t> decompress(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), &gzclose);
  if (file == nullptr) {
    throw smelt::Error(fmt::format("cannot read '{}': {}; install Debian's dataset-fashion-mnist, or give --data", path,
                                   std::strerror(errno)));
  }
  std::vector<std::uint8_t> bytes;
  std::uint8_t block[1 << 16];
  for (int count = 0; (count = gzread(file.get(), block, sizeof block)) > 0;) {
    bytes.insert(bytes.end(), block, block + count);
  }
  int status = Z_OK;
  const char* const cause = gzerror(file.get(), &status);
  if (status != Z_OK) throw smelt::Error(fmt::format("cannot read {}", cause));
  return bytes;
}

/// An IDX file of bytes has two zeros, 8 for the type, the rank, the extents as big-endian words, and the elements.
std::vector<std::uint8_t> read_items(const std::string& path, const smelt::Shape& item) {
  std::vector<std::uint8_t> bytes = decompress(path);
  const std::int64_t header_bytes = 4 * (2 + item.rank());
  std::vector<std::int64_t> words{0x801 + item.rank(), (std::ssize(bytes) - header_bytes) / item.numel()};
  words.insert(words.end(), item.begin(), item.end());
  std::vector<std::uint8_t> header;
  for (const std::int64_t word : words) {
    for (const int shift : {24, 16, 8, 0}) header.push_back(static_cast<std::uint8_t>(word >> shift));
  }
  if (words[1] < 1 || !std::equal(header.begin(), header.end(), bytes.begin())) {
    throw smelt::Error(fmt::format("'{}' is not a whole IDX file with items of {} bytes", path, item.numel()));
  }
  bytes.erase(bytes.begin(), bytes.begin() + header_bytes);
  return bytes;
}

}  // namespace

Dataset::Dataset(const std::string& folder, const std::string& part)
    : pixels_(read_items(fmt::format("{}/{}-images-idx3-ubyte.gz", folder, part), {side, side})),
      labels_(read_items(fmt::format("{}/{}-labels-idx1-ubyte.gz", folder, part), {})) {
  if (const std::int64_t images = std::ssize(pixels_) / image_bytes; images != size()) {
    throw smelt::Error(fmt::format("'{}' has {} {} images, but {} labels", folder, images, part, size()));
  }
}

std::vector<std::int64_t> Dataset::shuffled(std::uint64_t seed) const {
  std::vector<std::int64_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
  return order;
}

Batch Dataset::batch(std::span<const std::int64_t> positions, smelt::Device device) const {
  const std::int64_t count = std::ssize(positions);
  const auto images = smelt::empty<std::uint8_t>({count, 1, side, side}, {.device = smelt::Device::cpu()});
  const auto labels = smelt::empty<std::int64_t>({count}, {.device = smelt::Device::cpu()});
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(images.data() + i * image_bytes, &pixels_[positions[i] * image_bytes], image_bytes);
    labels.data()[i] = labels_[positions[i]];
  }
  return {images.to(device), labels.to(device)};
}

}  // namespace fashion
