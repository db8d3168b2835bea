// Takes a camera's u8 frame through resizing, normalising, a convolution and a pooling, from the application's memory
// into the application's memory.
#include <fmt/ranges.h>

#include <algorithm>
#include <smelt/interop/image.hpp>
#include <smelt/interop/span.hpp>

namespace sm = smelt;

namespace {

/// As a capture API gives it: BGRA pixels, in rows with a gap after each.
struct Frame {
  static constexpr std::int64_t height = 480;
  static constexpr std::int64_t width = 640;
  static constexpr std::int64_t pitch = 4 * width + 128;

  /// A black frame with a square of one channel's colour.
  Frame(int channel, std::int64_t top, std::int64_t left) {
    for (std::int64_t y = top; y < top + 80; ++y) {
      for (std::int64_t x = left; x < left + 80; ++x) bytes[y * pitch + 4 * x + channel] = 255;
    }
  }

  std::vector<std::uint8_t> bytes = std::vector<std::uint8_t>(height * pitch);
};

/// [1, 3, height, width], read-only. Leaving out alpha and turning BGR into RGB changes only the strides.
sm::Tensor<std::uint8_t> rgb_of(const Frame& frame) {
  const auto bgra = sm::wrap_image(
      frame.bytes.data(), {.height = Frame::height, .width = Frame::width, .channels = 4, .pitch = Frame::pitch});
  return bgra.slice(0, {.start = 2, .step = -1}).unsqueeze(0);
}

sm::Constant<float> constant_of(const sm::Shape& shape, const std::vector<float>& values) {
  return sm::constant(sm::wrap(std::span(values), shape));
}

/// Scores how red and how blue each cell of a 6 by 8 grid is.
sm::Lazy<float> score_cells(const sm::Lazy<std::uint8_t>& rgb) {
  std::vector<float> taps;
  for (const float gain : {1.0F, -0.5F, -0.5F, -0.5F, -0.5F, 1.0F}) taps.insert(taps.end(), 9, gain / 9);
  const auto weight = constant_of({2, 3, 3, 3}, taps);
  const auto mean = constant_of({3, 1, 1}, {0.485F, 0.456F, 0.406F});
  const auto deviation = constant_of({3, 1, 1}, {0.229F, 0.224F, 0.225F});

  const auto small = sm::interpolate(sm::cast<float>(rgb), {.size = {96, 128}, .mode = sm::InterpolateMode::bilinear});
  const auto normalised = (small / 255 - mean) / deviation;
  return sm::avg_pool2d(sm::conv2d(normalised, weight, {.padding = 1}), {.kernel = 16});
}

void watch() {
  constexpr int blue = 0;
  constexpr int red = 2;
  const Frame frames[] = {{red, 160, 400}, {blue, 320, 80}};
  std::vector<float> scores(2 * 6 * 8);

  const auto plan = sm::compile(score_cells, rgb_of(frames[0]));
  const auto output = sm::wrap(std::span(scores), {1, 2, 6, 8});
  for (const sm::KernelInfo& kernel : sm::explain(plan).kernels) {
    fmt::print("kernel: {} -> {}\n", fmt::join(kernel.operators, " + "), kernel.shape);
  }
  for (const Frame& frame : frames) {
    plan.run(rgb_of(frame), output);
    const auto best = std::ranges::max_element(scores) - scores.begin();
    fmt::print("{} in row {}, column {}: {:.2f}\n", best < 6 * 8 ? "red" : "blue", best / 8 % 6, best % 8,
               scores[best]);
  }
}

}  // namespace

int main() {
  try {
    watch();
  } catch (const sm::Error& error) {
    fmt::print(stderr, "camera_frame: {}\n", error.what());
    return 1;
  }
}
