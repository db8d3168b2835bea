#include "preprocess.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <smelt/ops/creation.hpp>

namespace classify {
namespace {

// From the model's config.json.
constexpr std::int64_t crop_size = 224;
constexpr double crop_pct = 0.95;
constexpr std::array mean{0.485F, 0.456F, 0.406F};
constexpr std::array deviation{0.229F, 0.224F, 0.225F};

/// Keys' cubic with a = -1/2. It is zero beyond 2.
double bicubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// One resized pixel as a weighted sum of source pixels, from `first` on.
struct Filter {
  std::int64_t first = 0;
  std::vector<double> weights;
};

/// The filters for the central `crop_size` pixels of an axis that is resized from `source` to `target` pixels.
std::vector<Filter> central_filters(std::int64_t source, std::int64_t target) {
  const double scale = static_cast<double>(source) / target;
  const double stretch = std::max(scale, 1.0);  // A wider filter keeps a shrunken image from aliasing.
  const double margin = std::nearbyint((target - crop_size) / 2.0);  // Ties go to even, as in Python.
  std::vector<Filter> filters(crop_size);
  for (std::int64_t pixel = 0; pixel < crop_size; ++pixel) {
    auto& [first, weights] = filters[pixel];
    const double centre = (margin + pixel + 0.5) * scale;
    first = std::max<std::int64_t>(std::llround(centre - 2 * stretch), 0);
    const std::int64_t end = std::min<std::int64_t>(std::llround(centre + 2 * stretch), source);
    for (std::int64_t x = first; x < end; ++x) weights.push_back(bicubic((x + 0.5 - centre) / stretch));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    // Pillow keeps 22 bits of each weight.
    for (double& weight : weights) weight = std::round(weight / total * 0x1p22) / 0x1p22;
  }
  return filters;
}

/// Filters each row and makes it a column, so that two passes resize both axes. Like Pillow, each rounds to bytes.
Image filter_and_transpose(const Image& image, const std::vector<Filter>& filters) {
  Image result{.width = image.height, .height = std::ssize(filters), .samples = {}};
  for (const auto& [first, weights] : filters) {
    for (std::int64_t y = 0; y < image.height; ++y) {
      for (int channel = 0; channel < Image::channels; ++channel) {
        double sum = 0;
        for (std::int64_t tap = 0; tap < std::ssize(weights); ++tap) {
          sum += weights[tap] * image.at(y, first + tap, channel);
        }
        result.samples.push_back(static_cast<std::uint8_t>(std::clamp(std::round(sum), 0.0, 255.0)));
      }
    }
  }
  return result;
}

/// Scales the image until the crop covers `crop_pct` of its shorter side, and keeps the centre.
Image resize_and_crop(const Image& image) {
  constexpr auto resized_side = static_cast<std::int64_t>(crop_size / crop_pct);
  const std::int64_t shorter_side = std::min(image.width, image.height);
  const auto filters = [&](std::int64_t side) { return central_filters(side, side * resized_side / shorter_side); };
  return filter_and_transpose(filter_and_transpose(image, filters(image.width)), filters(image.height));
}

}  // namespace

smelt::Tensor<float> preprocess(const Image& image) {
  const Image crop = resize_and_crop(image);
  std::vector<float> planes;
  for (int channel = 0; channel < Image::channels; ++channel) {
    for (std::int64_t y = 0; y < crop_size; ++y) {
      for (std::int64_t x = 0; x < crop_size; ++x) {
        planes.push_back((crop.at(y, x, channel) / 255.0F - mean[channel]) / deviation[channel]);
      }
    }
  }
  return smelt::tensor({1, Image::channels, crop_size, crop_size}, planes, {.device = smelt::Device::cpu()});
}

}  // namespace classify
