// Eigen's Tensor module on a thread pool, for chains of norms, softmax, and 2-D windows without groups. Its patches
// need channels last, which values keep from one window to the next.
#include <deque>
#include <functional>
#include <limits>
#include <numeric>
#include <span>
#include <string_view>
#include <unsupported/Eigen/CXX11/Tensor>
#include <vector>

#include "guarded.hpp"
#include "layer.hpp"

namespace {

using Eigen::Index;
using One = Eigen::type2index<1>;
template <int rank>
using View = Eigen::TensorMap<Eigen::Tensor<float, rank, Eigen::RowMajor>>;

constexpr float infinity = std::numeric_limits<float>::infinity();
// Eigen has faster code for axes and ones that it knows when it is compiled.
constexpr Eigen::IndexList<One> second_axis;

Index product(const std::int64_t* extents, std::int64_t count) {
  return std::accumulate(extents, extents + count, Index{1}, std::multiplies());
}

/// Repeats a vector down the rows of a matrix.
auto down(const auto& vector, Index rows, Index columns) {
  Eigen::IndexList<One, Index> shape;
  Eigen::IndexList<Index, One> times;
  shape.set(1, columns);
  times.set(0, rows);
  return vector.reshape(shape).broadcast(times);
}

/// Repeats each element of a vector across its row of a matrix.
auto across(const auto& vector, Index rows, Index columns) {
  Eigen::IndexList<Index, One> shape;
  Eigen::IndexList<One, Index> times;
  shape.set(0, rows);
  times.set(1, columns);
  return vector.reshape(shape).broadcast(times);
}

/// Applies the activation, if it is one that reads its operand once.
auto clamped(const auto& x, std::string_view activation) {
  return x.cwiseMax(activation.starts_with("relu") ? 0 : -infinity).cwiseMin(activation == "relu6" ? 6 : infinity);
}

/// A function that gives the windows of an image with channels last.
auto patches(const Layer& layer, float* x, float fill) {
  const std::int64_t* const shape = layer.source_shape;
  return [&layer, fill, image = View<4>(x, shape[0], shape[2], shape[3], shape[1])] {
    return image.extract_image_patches(layer.kernel[1], layer.kernel[0], layer.stride[1], layer.stride[0],
                                       layer.dilation[1], layer.dilation[0], 1, 1, layer.padding[1], layer.padding[1],
                                       layer.padding[0], layer.padding[0], fill);
  };
}

class Chain {
 public:
  Chain(std::span<const Layer> layers, float* x, float* output, int threads)
      : layers_(layers.begin(), layers.end()), pool_(threads), device_(&pool_, threads) {
    bool has_channels_last = false;
    for (const Layer& layer : layers_) {
      const std::string_view kind = layer.kind;
      const bool is_window = kind == "convolution" || kind.ends_with("pool");
      if (layer.residual != 0 || layer.source != &layer - layers_.data()) decline("a graph with branches");
      if (kind == "transposed_convolution" || (is_window && (layer.rank != 4 || layer.groups > 1))) decline(layer.kind);
      if (is_window != has_channels_last) {
        x = add_transpose(layer.source_shape, is_window, x, allocate(product(layer.source_shape, 4)));
      }
      has_channels_last = is_window;
      float* const y = &layer == &layers_.back() && !is_window ? output : allocate(product(layer.shape, layer.rank));
      if (kind == "convolution") add_convolution(layer, x, y);
      if (kind.ends_with("pool")) add_pooling(layer, x, y);
      if (kind == "softmax") add_softmax(layer, x, y);
      if (kind == "layer_norm") add_layer_norm(layer, x, y);
      if (kind == "batch_norm" || kind == "group_norm") add_channel_norm(layer, x, y);
      add_smooth_activation(layer, y);
      x = y;
    }
    if (has_channels_last) add_transpose(layers_.back().shape, false, x, output);
  }

  void run() const {
    for (const auto& step : steps_) step();
  }

 private:
  float* allocate(Index count) { return blocks_.emplace_back(count).data(); }
  View<1> new_vector(Index count) { return {allocate(count), count}; }
  static View<1> parameter(const float* values, Index count) { return {const_cast<float*>(values), count}; }

  /// An expression refers to its views, so `expression` makes it anew from those that it holds.
  template <int rank>
  void add(View<rank> target, auto expression) {
    steps_.emplace_back([=, this]() mutable { target.device(device_) = expression(); });
  }

  float* add_transpose(const std::int64_t* shape, bool puts_channels_last, float* x, float* y) {
    const Index pixels = shape[2] * shape[3];
    const View<3> from(x, shape[0], puts_channels_last ? shape[1] : pixels, puts_channels_last ? pixels : shape[1]);
    add(View<3>(y, shape[0], from.dimension(2), from.dimension(1)),
        [=] { return from.shuffle(Eigen::array<int, 3>{0, 2, 1}); });
    return y;
  }

  void add_convolution(const Layer& layer, float* x, float* y) {
    const Index inputs = layer.source_shape[1], outputs = layer.shape[1], taps = product(layer.kernel, 2);
    const Index rows = product(layer.shape, 4) / outputs;
    View<3> packed(allocate(taps * inputs * outputs), taps, inputs, outputs);
    packed = View<3>(const_cast<float*>(layer.weight), outputs, inputs, taps).shuffle(Eigen::array<int, 3>{2, 1, 0});
    const View<2> weight(packed.data(), taps * inputs, outputs), result(y, rows, outputs);
    const View<1> bias = parameter(layer.bias, outputs);
    constexpr Eigen::array<Eigen::IndexPair<Index>, 1> inner = {Eigen::IndexPair<Index>(1, 0)};
    if (taps * product(layer.stride, 2) == 1 && layer.padding[0] + layer.padding[1] == 0) {
      add(result, [=, pixels = View<2>(x, rows, inputs)] { return pixels.contract(weight, inner); });
    } else {
      add(result, [=, windows = patches(layer, x, 0)] {
        return windows().reshape(Eigen::array<Index, 2>{rows, taps * inputs}).contract(weight, inner);
      });
    }
    add(result, [=] { return clamped(result + down(bias, rows, outputs), layer.activation); });
  }

  void add_pooling(const Layer& layer, float* x, float* y) {
    const Index channels = layer.shape[1];
    const Eigen::array<Index, 3> shape = {product(layer.shape, 4) / channels, product(layer.kernel, 2), channels};
    const View<2> result(y, shape[0], channels);
    if (std::string_view(layer.kind) == "max_pool") {
      add(result,
          [=, windows = patches(layer, x, -infinity)] { return windows().reshape(shape).maximum(second_axis); });
    } else {
      add(result, [=, windows = patches(layer, x, 0)] { return windows().reshape(shape).mean(second_axis); });
    }
    if (std::string_view(layer.activation).starts_with("relu")) decline("pooling into ReLU");
  }

  void add_softmax(const Layer& layer, float* x, float* y) {
    const Index batch = layer.shape[0], channels = layer.shape[1], pixels = product(layer.shape + 2, layer.rank - 2);
    const View<3> source(x, batch, channels, pixels), result(y, batch, channels, pixels);
    const View<2> folded(allocate(batch * pixels), batch, pixels);
    const auto spread = [=] {
      return folded.reshape(Eigen::array<Index, 3>{batch, 1, pixels}).broadcast(Eigen::array<Index, 3>{1, channels, 1});
    };
    add(folded, [=] { return source.maximum(second_axis); });
    add(result, [=] { return (source - spread()).exp(); });
    add(folded, [=] { return result.sum(second_axis).inverse(); });
    add(result, [=] { return result * spread(); });
  }

  /// Gives each row's mean and inverse deviation.
  std::pair<View<1>, View<1>> add_moments(const View<2>& x, float epsilon) {
    const Index rows = x.dimension(0), columns = x.dimension(1);
    const View<1> mean = new_vector(rows), factor = new_vector(rows);
    add(mean, [=] { return x.mean(second_axis); });
    add(factor, [=] { return ((x - across(mean, rows, columns)).square().mean(second_axis) + epsilon).rsqrt(); });
    return {mean, factor};
  }

  void add_layer_norm(const Layer& layer, float* x, float* y) {
    const Index rows = product(layer.shape, layer.rank - 1), columns = layer.shape[layer.rank - 1];
    const View<2> source(x, rows, columns);
    const View<1> weight = parameter(layer.weight, columns), bias = parameter(layer.bias, columns);
    add(View<2>(y, rows, columns), [=, moments = add_moments(source, layer.epsilon)] {
      const auto normal = (source - across(moments.first, rows, columns)) * across(moments.second, rows, columns);
      return clamped(normal * down(weight, rows, columns) + down(bias, rows, columns), layer.activation);
    });
  }

  /// Finds a scale and a shift for each plane, and applies them.
  void add_channel_norm(const Layer& layer, float* x, float* y) {
    const Index batch = layer.shape[0], channels = layer.shape[1], pixels = product(layer.shape + 2, layer.rank - 2);
    const Index planes = batch * channels, groups = batch * layer.groups;
    const View<1> weight = parameter(layer.weight, channels), bias = parameter(layer.bias, channels);
    const bool is_batch_norm = std::string_view(layer.kind) == "batch_norm";
    if (is_batch_norm && pixels == 1) {
      return add(View<2>(y, batch, channels), [=, source = View<2>(x, batch, channels)] {
        return clamped(source * down(weight, batch, channels) + down(bias, batch, channels), layer.activation);
      });
    }
    View<1> scale = new_vector(planes), shift = new_vector(planes);
    for (Index plane = 0; plane < planes; ++plane)
      scale(plane) = weight(plane % channels), shift(plane) = bias(plane % channels);
    if (!is_batch_norm) {
      const auto moments = add_moments(View<2>(x, groups, planes / groups * pixels), layer.epsilon);
      steps_.emplace_back([=]() mutable {
        for (Index plane = 0; plane < planes; ++plane) {
          scale(plane) = weight(plane % channels) * moments.second(plane / (planes / groups));
          shift(plane) = bias(plane % channels) - scale(plane) * moments.first(plane / (planes / groups));
        }
      });
    }
    add(View<2>(y, planes, pixels), [=, source = View<2>(x, planes, pixels)] {
      return clamped(source * across(scale, planes, pixels) + across(shift, planes, pixels), layer.activation);
    });
  }

  void add_smooth_activation(const Layer& layer, float* y) {
    const std::string_view activation = layer.activation;
    const View<1> x(y, product(layer.shape, layer.rank));
    if (activation == "silu") add(x, [=] { return x * x.sigmoid(); });
    if (activation == "gelu") add(x, [=] { return x * 0.5F * ((x * static_cast<float>(M_SQRT1_2)).erf() + 1.0F); });
  }

  const std::vector<Layer> layers_;
  Eigen::ThreadPool pool_;
  Eigen::ThreadPoolDevice device_;
  std::deque<Eigen::Tensor<float, 1>> blocks_;
  std::vector<std::function<void()>> steps_;
};

}  // namespace

extern "C" {

/// What the layers point to must outlive the handle.
const char* eigen_prepare(const Layer* layers, int count, float* input, float* output, int threads, void** handle) {
  return guarded([&] { *handle = new Chain(std::span(layers, count), input, output, threads); });
}

const char* eigen_run(void* handle) {
  return guarded([&] { static_cast<Chain*>(handle)->run(); });
}

const char* eigen_release(void* handle) {
  return guarded([&] { delete static_cast<Chain*>(handle); });
}

const char* eigen_version(int* major, int* minor) {
  *major = EIGEN_WORLD_VERSION;
  *minor = EIGEN_MAJOR_VERSION;
  return nullptr;
}
}
