// oneDNN, called directly: weights are reordered once, activations and residual sums are post-ops, and values keep
// their layout from layer to layer.
#include <algorithm>
#include <functional>
#include <oneapi/dnnl/dnnl.hpp>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "guarded.hpp"
#include "layer.hpp"

namespace {

using dnnl::algorithm;
using dnnl::memory;
using Arguments = std::unordered_map<int, memory>;
using Tag = memory::format_tag;

constexpr auto f32 = memory::data_type::f32;
constexpr auto inference = dnnl::prop_kind::forward_inference;

memory::dims list(const std::int64_t* values, std::int64_t count) { return {values, values + count}; }

memory::desc contiguous(const memory::dims& shape) {
  memory::dims strides(shape.size(), 1);
  for (std::size_t axis = shape.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return {shape, f32, strides};
}

struct Window {
  explicit Window(const Layer& layer)
      : kernel(list(layer.kernel, layer.rank - 2)),
        stride(list(layer.stride, layer.rank - 2)),
        padding(list(layer.padding, layer.rank - 2)),
        gaps(list(layer.dilation, layer.rank - 2)) {
    for (auto& gap : gaps) --gap;
  }

  memory::dims kernel, stride, padding, gaps;
};

struct Activation {
  explicit Activation(std::string_view name) {
    if (name == "relu") kind = algorithm::eltwise_relu;
    if (name == "relu6") kind = algorithm::eltwise_clip, beta = 6;
    if (name == "silu") kind = algorithm::eltwise_swish, alpha = 1;
    if (name == "gelu") kind = algorithm::eltwise_gelu_erf;
  }

  algorithm kind = algorithm::undef;
  float alpha = 0;
  float beta = 0;
};

bool is_reference(const dnnl::primitive_desc& primitive) {
  return std::string_view(primitive.impl_info_str()).starts_with("ref");
}

class Network {
 public:
  /// The layout of convolutions and pooling is "preferred", which oneDNN chooses, "blocked" or "plain".
  Network(std::span<const Layer> layers, const char* layout, float* input, float* output) : layout_(layout) {
    values_.emplace_back(contiguous(list(layers[0].source_shape, layers[0].rank)), engine_, input);
    output_ = memory(contiguous(list(layers.back().shape, layers.back().rank)), engine_, output);
    for (const Layer& layer : layers) {
      is_last_ = &layer == &layers.back();
      values_.push_back(add_layer(layer, values_[layer.source]));
      if (layer.is_last_reader != 0) release(values_[layer.source]);
    }
    if (values_.back().get_data_handle() != output) add_reorder(values_.back(), output_);
  }

  void run() {
    for (const auto& [primitive, arguments] : steps_) primitive.execute(stream_, arguments);
    stream_.wait();
  }

 private:
  memory add_layer(const Layer& layer, const memory& source) {
    const std::string_view kind = layer.kind;
    if (kind == "convolution") return add_convolution<dnnl::convolution_forward>(layer, source);
    if (kind == "transposed_convolution") return add_convolution<dnnl::deconvolution_forward>(layer, source);
    if (kind == "max_pool") return add_pooling(layer, source, algorithm::pooling_max);
    if (kind == "average_pool") return add_pooling(layer, source, algorithm::pooling_avg_include_padding);
    if (kind == "softmax") return add_softmax(layer, source);
    return add_norm(layer, source);
  }

  template <class Primitive>
  memory add_convolution(const Layer& layer, const memory& source) {
    constexpr bool is_transposed = std::is_same_v<Primitive, dnnl::deconvolution_forward>;
    const Window window(layer);
    memory::dims shape = {layer.groups, layer.shape[1] / layer.groups, layer.source_shape[1] / layer.groups};
    if (is_transposed) std::swap(shape[1], shape[2]);
    shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
    memory::dims strides = contiguous(shape).get_strides();
    if (is_transposed) std::swap(shape[1], shape[2]), std::swap(strides[1], strides[2]);
    if (layer.groups == 1) shape.erase(shape.begin()), strides.erase(strides.begin());
    const memory weight({shape, f32, strides}, engine_, const_cast<float*>(layer.weight));
    const memory bias = vector(layer.bias, layer.shape[1]);

    // Its kernels for blocks read the few channels of an image as they are.
    const bool is_image = layout_ == "blocked" && layer.source_shape[1] < 4;
    const memory::desc from = is_image ? source.get_desc() : in_layout(layer.source_shape, layer.rank);
    const memory::desc to =
        layer.residual != 0 ? values_[layer.residual].get_desc() : in_layout(layer.shape, layer.rank);
    return add_step(layer, source, {{DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_BIAS, bias}}, [&](const auto& attributes) {
      return typename Primitive::primitive_desc(
          engine_, inference, is_transposed ? algorithm::deconvolution_direct : algorithm::convolution_auto, from,
          memory::desc(shape, f32, Tag::any), bias.get_desc(), to, window.stride, window.gaps, window.padding,
          window.padding, attributes, true);
    });
  }

  memory add_pooling(const Layer& layer, const memory& source, algorithm kind) {
    const Window window(layer);
    const memory::desc from = layout_ == "blocked" ? in_layout(layer.source_shape, layer.rank) : source.get_desc();
    const memory::desc to(list(layer.shape, layer.rank), f32, Tag::any);
    return add_step(layer, source, {}, [&](const auto& attributes) {
      return dnnl::pooling_forward::primitive_desc(engine_, inference, kind, from, to, window.stride, window.kernel,
                                                   window.gaps, window.padding, window.padding, attributes, true);
    });
  }

  memory add_softmax(const Layer& layer, const memory& source) {
    return add_step(layer, source, {}, [&](const auto& attributes) {
      return dnnl::softmax_forward::primitive_desc(engine_, inference, algorithm::softmax_accurate, source.get_desc(),
                                                   source.get_desc(), 1, attributes, true);
    });
  }

  memory add_norm(const Layer& layer, const memory& source) {
    using Flags = dnnl::normalization_flags;
    const std::string_view kind = layer.kind;
    const std::int64_t count = layer.shape[kind == "layer_norm" ? layer.rank - 1 : 1];
    Arguments arguments = {{DNNL_ARG_SCALE, vector(layer.weight, count)}, {DNNL_ARG_SHIFT, vector(layer.bias, count)}};
    if (kind == "batch_norm") {
      arguments[DNNL_ARG_MEAN] = vector(std::vector(count, 0.0F).data(), count);
      arguments[DNNL_ARG_VARIANCE] = vector(std::vector(count, 1.0F).data(), count);
    }
    const memory::desc layout = source.get_desc();
    const Flags flags = Flags::use_scale | Flags::use_shift;
    return add_step(layer, source, arguments, [&](const auto& attributes) -> dnnl::primitive_desc {
      if (kind == "batch_norm") {
        return dnnl::batch_normalization_forward::primitive_desc(engine_, inference, layout, layout, 0,
                                                                 flags | Flags::use_global_stats, attributes, true);
      }
      if (kind == "layer_norm") {
        return dnnl::layer_normalization_forward::primitive_desc(engine_, inference, layout, layout, layer.epsilon,
                                                                 flags, attributes, true);
      }
#if DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR >= 303
      return dnnl::group_normalization_forward::primitive_desc(engine_, inference, layout, layout, layer.groups,
                                                               layer.epsilon, flags, attributes, true);
#else
      return {};
#endif
    });
  }

  /// The activation is a step of its own only where no optimised kernel takes it as a post-op.
  memory add_step(const Layer& layer, const memory& source, Arguments arguments,
                  const std::function<dnnl::primitive_desc(const dnnl::primitive_attr&)>& find_kernel) {
    const Activation activation(layer.activation);
    const auto find = [&](bool activates) {
      dnnl::post_ops operations;
      if (layer.residual != 0) operations.append_sum();
      if (activates) operations.append_eltwise(activation.kind, activation.alpha, activation.beta);
      dnnl::primitive_attr attributes;
      attributes.set_post_ops(operations);
      return find_kernel(attributes);
    };
    const bool has_activation = activation.kind != algorithm::undef;
    dnnl::primitive_desc kernel = find(has_activation);
    const bool is_apart = has_activation && (!kernel || is_reference(kernel));
    if (is_apart) kernel = find(false);
    // Those are meant for checking results, and may take minutes.
    if (!kernel || is_reference(kernel)) decline(std::string("an optimised ") + layer.kind);

    if (arguments.contains(DNNL_ARG_WEIGHTS)) {
      memory packed(kernel.weights_desc(), engine_);
      dnnl::reorder(arguments[DNNL_ARG_WEIGHTS], packed).execute(stream_, arguments[DNNL_ARG_WEIGHTS], packed);
      arguments[DNNL_ARG_WEIGHTS] = packed;
    }
    const bool converts = kernel.src_desc() != source.get_desc();
    const memory converted = converts ? add_reorder(source, allocate(kernel.src_desc())) : source;
    const bool is_output = is_last_ && kernel.dst_desc() == output_.get_desc();
    memory result = layer.residual != 0 ? values_[layer.residual] : is_output ? output_ : allocate(kernel.dst_desc());
    arguments.insert({{DNNL_ARG_SRC, converted}, {DNNL_ARG_DST, result}});
    steps_.emplace_back(dnnl::primitive(kernel), arguments);
    if (converts) release(converted);
    if (is_apart) {
      const dnnl::eltwise_forward::primitive_desc in_place(engine_, inference, activation.kind, result.get_desc(),
                                                           result.get_desc(), activation.alpha, activation.beta);
      steps_.emplace_back(dnnl::primitive(in_place), Arguments{{DNNL_ARG_SRC, result}, {DNNL_ARG_DST, result}});
    }
    return result;
  }

  memory add_reorder(const memory& from, const memory& to) {
    steps_.emplace_back(dnnl::reorder(from, to), Arguments{{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
    return to;
  }

  memory::desc in_layout(const std::int64_t* extents, std::int64_t rank) const {
    const memory::dims shape = list(extents, rank);
    if (layout_ == "plain") return contiguous(shape);
    if (layout_ == "preferred") return {shape, f32, Tag::any};
    const int wide = static_cast<int>(dnnl::cpu_isa::avx512_core);
    const auto tags = (static_cast<int>(dnnl::get_effective_cpu_isa()) & wide) == wide
                          ? std::vector{Tag::nCw16c, Tag::nChw16c, Tag::nCdhw16c}
                          : std::vector{Tag::nCw8c, Tag::nChw8c, Tag::nCdhw8c};
    return {shape, f32, tags.at(rank - 3)};
  }

  memory vector(const float* values, std::int64_t count) const {
    memory copy(contiguous({count}), engine_);
    std::copy_n(values, count, static_cast<float*>(copy.get_data_handle()));
    return copy;
  }

  /// Takes the block that was released last, as that is likeliest to be in cache.
  memory allocate(const memory::desc& layout) {
    const auto fits = [&](const memory& block) { return block.get_desc().get_size() >= layout.get_size(); };
    if (const auto found = std::ranges::find_if(free_blocks_, fits); found != free_blocks_.end()) {
      used_blocks_.push_back(*found);
      free_blocks_.erase(found);
    } else {
      used_blocks_.emplace_back(layout, engine_);
    }
    return {layout, engine_, used_blocks_.back().get_data_handle()};
  }

  void release(const memory& value) {
    const auto holds = [&](const memory& block) { return block.get_data_handle() == value.get_data_handle(); };
    const auto found = std::ranges::find_if(used_blocks_, holds);
    if (found == used_blocks_.end()) return;
    free_blocks_.insert(free_blocks_.begin(), *found);
    used_blocks_.erase(found);
  }

  const std::string layout_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  memory output_;
  bool is_last_ = false;
  std::vector<memory> values_, used_blocks_, free_blocks_;
  std::vector<std::pair<dnnl::primitive, Arguments>> steps_;
};

}  // namespace

extern "C" {

/// It takes the number of threads from OMP_NUM_THREADS.
const char* onednn_prepare(const Layer* layers, int count, float* input, float* output, const char* layout,
                           void** handle) {
  return guarded([&] { *handle = new Network(std::span(layers, count), layout, input, output); });
}

const char* onednn_run(void* handle) {
  return guarded([&] { static_cast<Network*>(handle)->run(); });
}

const char* onednn_release(void* handle) {
  return guarded([&] { delete static_cast<Network*>(handle); });
}

const char* onednn_version(int* major, int* minor) {
  *major = dnnl::version()->major;
  *minor = dnnl::version()->minor;
  return nullptr;
}
}
