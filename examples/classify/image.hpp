#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace classify {

/// Rows of RGB pixels, from the top.
struct Image {
  static constexpr int channels = 3;

  std::int64_t width = 0;
  std::int64_t height = 0;
  std::vector<std::uint8_t> samples;

  std::uint8_t at(std::int64_t y, std::int64_t x, int channel) const {
    return samples[(y * width + x) * channels + channel];
  }
};

/// Decodes a JPEG or PNG. Grey becomes RGB and alpha is dropped, as in Pillow's `convert("RGB")`.
Image load_image(const std::string& path);

}  // namespace classify
