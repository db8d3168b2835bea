// The names that each page's fragments use without declaring them. Each fragment gets a new context.
#pragma once

#include <algorithm>
#include <smelt/any.hpp>
#include <smelt/interop/eigen.hpp>
#include <smelt/interop/image.hpp>
#include <smelt/interop/span.hpp>
#include <smelt/io/checkpoint.hpp>
#include <smelt/io/npy.hpp>
#include <smelt/nn.hpp>

#include "support/onnx_writer.hpp"
#include "support/own_cache.hpp"

namespace smelt::mpi {}

namespace manual {

namespace sm = smelt;
namespace nn = smelt::nn;
namespace mpi = smelt::mpi;

using Floats = sm::Tensor<float>;
using Integers = sm::Tensor<std::int64_t>;

inline Floats floats(const sm::Shape& shape) { return sm::rand<float>(shape); }

template <std::size_t size>
struct PageName {
  constexpr PageName(const char (&name)[size]) { std::copy_n(name, size, letters); }
  char letters[size] = {};
};

template <PageName page>
struct Context {};

template <>
struct Context<"guide"> {
  Floats x = floats({4, 4}), weight = floats({4, 4}), a = floats({3, 4}), b = floats({3, 4});
  std::vector<Floats> weights{weight, weight};
  float gain = 2;

  // These are for a fragment that is not run, and stand for the CUDA runtime's.
  sm::Device gpu = sm::Device::cuda();
  sm::Stream stream = nullptr;
  float* device_pointer = nullptr;
  struct Graph* graph = nullptr;
  enum CaptureMode { cudaStreamCaptureModeGlobal };
  static int cudaStreamBeginCapture(sm::Stream, CaptureMode);
  static int cudaStreamEndCapture(sm::Stream, Graph**);
};

template <>
struct Context<"operators"> {
  Floats x = floats({5, 2, 3}), mean = floats({2}), var = floats({2}), weight = floats({2}), bias = floats({2});
  sm::RecurrentWeights<float> forward{floats({8, 3}), floats({8, 2})}, backward = forward;
  Integers lengths = sm::tensor<std::int64_t>({2}, {5, 3});
};

template <>
struct Context<"gradients"> {
  Floats x = floats({1, 2, 4, 4}), w = floats({2, 2, 3, 3}), y = x, gain = floats({}), calls = floats({});
};

template <>
struct Context<"modules"> {
  Floats images = floats({2, 8, 4, 4});
  Integers labels = sm::zeros<std::int64_t>({2});
  nn::Linear<> model{4, 2};
};

template <>
struct Context<"training"> {
  struct Net : nn::Linear<> {
    explicit Net(const auto&...) : nn::Linear<>(4, 2) {}
  };

  Floats images = floats({3, 4});
  Integers labels = sm::zeros<std::int64_t>({3});
  Net model;
  nn::SGD<> optimizer{model.parameters()};
  sm::Lazy<float> loss = sm::cross_entropy(model(images), labels);
};

template <>
struct Context<"sequences"> {
  Floats w = floats({4, 4}), h0 = floats({2, 4}), xs = floats({3, 2, 4}), memory = xs, x = floats({1, 2, 4});
  nn::Transformer<> model{4, 2, 1, 1, {.dim_feedforward = 4, .dropout = 0}};
  int steps = 2;

  nn::GRUCell<> cell{4, 4};
  nn::Embedding<> embedding_fn{5, 4};
  nn::Linear<> output_fn{4, 5};
  Floats initial_state = h0;
  std::int64_t start_token = 0, end_token = 1, beam_size = 2;
};

template <>
struct Context<"migration"> {
  /// The names and shapes are those that Paddle 3.3 gives the page's network.
  Context() {
    sm::TensorDict weights;
    for (const char* name : {"conv.bias", "bn.weight", "bn.bias", "bn._mean", "bn._variance"})
      weights.set(name, floats({4}));
    weights.set("conv.weight", floats({4, 1, 3, 3}));
    weights.set("fc.weight", floats({64, 10}));
    weights.set("fc.bias", floats({10}));
    sm::save_safetensors("paddle.safetensors", weights);
  }

  Floats images = floats({2, 1, 8, 8});
};

template <>
struct Context<"files"> {
  Context() {
    sm::save_npy("x.npy", floats({3}));
    sm::TensorDict weights;
    weights.set("fc.bias", floats({3}));
    sm::save_safetensors("model.safetensors", weights);
  }
};

template <>
struct Context<"onnx"> {
  Context() {
    using namespace onnx_writer;
    std::ofstream("resnet50.onnx") << model(input("x", f32, {"n", "m"}) + node("Relu", {"x"}, {"y"}) + output("y"));
  }

  sm::Tensor<std::uint8_t> image = sm::zeros<std::uint8_t>({1, 4});
};

template <>
struct Context<"interop"> {
  Floats t = floats({2, 3});
  sm::Lazy<float> e = t + 1;
  std::vector<std::uint8_t> frame = std::vector<std::uint8_t>(480 * 2688);
  std::uint8_t* pixels = frame.data();
};

template <>
struct Context<"cache"> : OwnCache {
  Floats images = floats({2, 4});
  nn::Linear<> network{4, 2};
};

}  // namespace manual
