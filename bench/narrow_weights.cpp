// How fast a chain of linear layers reads weights that are far larger than the caches, with a few rows of activations,
// beside a plain sum of as many bytes. The arguments are part of a format's name, and the layers' width.
#include <chrono>
#include <functional>
#include <smelt/smelt.hpp>

#include "support/packed_weights.hpp"

namespace sm = smelt;

namespace {

using Activations = sm::Lazy<float>;
using Layer = std::function<Activations(const Activations&)>;

constexpr std::int64_t total_bytes = 192 << 20;

/// Makes the tensors of square layers, and counts their bytes.
struct Weights {
  template <class T>
  sm::Lazy<T> add(const sm::Shape& shape, float value) {
    const auto tensor = sm::full<T>(shape, static_cast<T>(value));
    bytes += shape.numel() * static_cast<std::int64_t>(sizeof(T));
    return are_constant ? sm::Lazy(sm::constant(tensor)) : sm::Lazy(tensor);
  }

  Layer weight_only(int bits, std::int64_t group) {
    const auto weight = add<std::int8_t>({width * bits / 8, width}, 17);
    const auto scale = add<float>(group < 0 ? sm::Shape{width} : sm::Shape{width / group, width}, step());
    return [=](const Activations& x) { return sm::weight_only_linear(x, weight, scale, {bits, group}); };
  }

  Layer nbits(int bits, std::int64_t group) {
    const auto weight =
        sm::ops::make_expr(ExpandFields{bits, group}, add<std::uint8_t>({width, width * bits / 8}, 17),
                           add<float>({width, width / group}, step()), add<std::uint8_t>({width, width / group}, 0));
    return [=](const Activations& x) { return sm::linear(x, weight); };
  }

  template <class T>
  Layer floats(bool is_transposed) {
    const Activations weight = sm::cast<float>(add<T>({width, width}, step()));
    return [=](const Activations& x) {
      return is_transposed ? Activations(sm::matmul(x, weight)) : sm::linear(x, weight);
    };
  }

  /// It keeps the activations far from subnormal numbers, which are slow.
  float step() const { return 1 / static_cast<float>(width); }

  std::int64_t width = 0;
  bool are_constant = false;
  std::int64_t bytes = 0;
};

struct Format {
  std::string_view name;
  std::function<Layer(Weights&)> make;
};

std::vector<Format> all_formats() {
  return {{"int4, groups of 32", [](Weights& all) { return all.weight_only(4, 32); }},
          {"int4, groups of 128", [](Weights& all) { return all.weight_only(4, 128); }},
          {"int8, groups of 32", [](Weights& all) { return all.weight_only(8, 32); }},
          {"int8, by rows", [](Weights& all) { return all.weight_only(8, -1); }},
          {"MatMulNBits 4, groups of 32, zero points", [](Weights& all) { return all.nbits(4, 32); }},
          {"f16", [](Weights& all) { return all.floats<sm::Float16>(false); }},
          {"bf16", [](Weights& all) { return all.floats<sm::BFloat16>(false); }},
          {"bf16, as [in, out]", [](Weights& all) { return all.floats<sm::BFloat16>(true); }}};
}

/// The best of some runs.
double gigabytes_a_second(std::int64_t bytes, const std::function<void()>& run) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int turn = 0; turn < 12; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    run();
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return static_cast<double>(bytes) / best.count() / 1e9;
}

void print_row(const Format& format, Weights weights, const sm::Tensor<float>& plain) {
  std::vector<Layer> layers;
  while (weights.bytes < total_bytes) layers.push_back(format.make(weights));
  const auto chain = [&](Activations x) {
    for (const Layer& layer : layers) x = sm::tanh(layer(x));
    return x;
  };
  fmt::print("| {} | {} | {:.1f} |", format.name, weights.are_constant ? "yes" : "no",
             gigabytes_a_second(total_bytes, [&] { sm::eval(sm::sum(plain)); }));
  for (const std::int64_t rows : {1, 2, 4, 8}) {
    const auto x = sm::rand<float>({rows, weights.width});
    const auto plan = sm::compile(chain, x);
    fmt::print(" {:.1f} |", gigabytes_a_second(weights.bytes, [&] { plan(x); }));
  }
  fmt::print("\n");
}

}  // namespace

int main(int count, char** arguments) try {
  const std::string_view wanted = count > 1 ? arguments[1] : "";
  const std::int64_t width = count > 2 ? std::stoll(arguments[2]) : 2048;
  if (width < 128 || width % 128 != 0) throw sm::Error("the width must be a positive multiple of 128");
  const auto plain = sm::full<float>({total_bytes / 4}, 1);
  fmt::print("GB/s of weights, scales and zero points, in layers of {0} by {0}.\n\n", width);
  fmt::print("| Weights | Constant | Plain sum | 1 row | 2 rows | 4 rows | 8 rows |\n|---|---|---|---|---|---|---|\n");
  for (const Format& format : all_formats()) {
    if (format.name.find(wanted) == std::string_view::npos) continue;
    for (const bool are_constant : {true, false}) print_row(format, {width, are_constant}, plain);
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
