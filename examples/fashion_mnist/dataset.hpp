#pragma once

#include <cstdint>
#include <smelt/smelt.hpp>
#include <span>
#include <string>
#include <vector>

namespace fashion {

struct Batch {
  smelt::Tensor<std::uint8_t> images;  ///< [batch, 1, 28, 28]
  smelt::Tensor<std::int64_t> labels;  ///< [batch]
};

/// Labelled images in host memory.
class Dataset {
 public:
  /// Reads one part, "train" or "t10k", from a folder of gzipped IDX files.
  Dataset(const std::string& folder, const std::string& part);

  std::int64_t size() const { return std::ssize(labels_); }
  /// All the positions, in an order that depends on the seed alone.
  std::vector<std::int64_t> shuffled(std::uint64_t seed) const;
  Batch batch(std::span<const std::int64_t> positions, smelt::Device device) const;

 private:
  std::vector<std::uint8_t> pixels_;
  std::vector<std::uint8_t> labels_;
};

}  // namespace fashion
