// Smelt's side of training.py, behind a C interface. Each function returns null, or an error's message.
#include <smelt/io/safetensors.hpp>
#include <smelt/nn.hpp>

#include "fashion_mnist/cnn.hpp"
#include "guarded.hpp"

namespace training {

namespace sm = smelt;
namespace nn = smelt::nn;

using Activations = sm::Lazy<float>;
using Norm = nn::BatchNorm2d<float>;

nn::Conv2d<float> conv(std::int64_t inputs, std::int64_t outputs, std::int64_t kernel, std::int64_t stride = 1) {
  return {inputs, outputs, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}};
}

struct BasicBlock : nn::Module {
  BasicBlock(std::int64_t inputs, std::int64_t outputs)
      : conv1(add("conv1", conv(inputs, outputs, 3, outputs / inputs))),
        bn1(add("bn1", Norm(outputs))),
        conv2(add("conv2", conv(outputs, outputs, 3))),
        bn2(add("bn2", Norm(outputs))),
        downsample(add("downsample", inputs == outputs
                                         ? nn::Sequential<float>()
                                         : nn::Sequential<float>(conv(inputs, outputs, 1, 2), Norm(outputs)))) {}

  Activations operator()(const Activations& x) const {
    return sm::relu(bn2(conv2(sm::relu(bn1(conv1(x))))) + downsample(x));
  }

  nn::Conv2d<float> conv1;
  Norm bn1;
  nn::Conv2d<float> conv2;
  Norm bn2;
  nn::Sequential<float> downsample;
};

nn::Sequential<float> stage(std::int64_t inputs, std::int64_t outputs) {
  return nn::Sequential<float>(BasicBlock(inputs, outputs), BasicBlock(outputs, outputs));
}

struct ResNet18 : nn::Module {
  Activations operator()(const Activations& images) const {
    const Activations x = sm::max_pool2d(sm::relu(bn1(conv1(images))), {.kernel = 3, .stride = 2, .padding = 1});
    return fc(sm::mean(layer4(layer3(layer2(layer1(x)))), {2, 3}));
  }

  nn::Conv2d<float> conv1 = add("conv1", conv(3, 64, 7, 2));
  Norm bn1 = add("bn1", Norm(64));
  nn::Sequential<float> layer1 = add("layer1", stage(64, 64));
  nn::Sequential<float> layer2 = add("layer2", stage(64, 128));
  nn::Sequential<float> layer3 = add("layer3", stage(128, 256));
  nn::Sequential<float> layer4 = add("layer4", stage(256, 512));
  nn::Linear<float> fc = add("fc", nn::Linear<float>(512, 1000));
};

std::vector<std::function<float(float)>> steps;

template <class Model>
void prepare(const Model& model, const sm::Shape& input, std::int64_t classes, sm::Precision precision,
             const std::string& path) {
  const auto images = sm::randn<float>(input);
  const auto labels = sm::empty<std::int64_t>({input[0]});
  for (std::int64_t i = 0; i < input[0]; ++i) labels.data()[i] = 37 * i % classes;
  if (!path.empty()) {
    sm::TensorDict tensors = model.state_dict();
    tensors.set("x", images);
    tensors.set("labels", labels);
    sm::save_safetensors(path, tensors);
  }

  const nn::SGD optimizer(model.parameters(), {.momentum = 0.9});
  const auto plan = sm::compile(
      precision,
      [&](const Activations& x, const sm::Lazy<std::int64_t>& y, const sm::Lazy<float>& rate) {
        return optimizer.step(sm::cross_entropy(model(x), y), rate);
      },
      images, labels, 0.0F);
  if (std::getenv("SMELT_BENCH_EXPLAIN") != nullptr) {
    fmt::print(stderr, "{}\n{} bytes of workspace\n", sm::explain(plan), plan.workspace_bytes());
  }
  steps.push_back([=](float rate) { return plan(images, labels, rate).item(); });
}

}  // namespace training

extern "C" {

/// Compiles a step for an input of four extents, from the same weights and data each time, and gives its number. Unless
/// `path` is empty, it gets the weights, "x" and "labels".
const char* prepare_training(const char* name, const std::int64_t* extents, int classes, const char* precision_name,
                             const char* path, int* step) {
  return guarded([&] {
    const smelt::Shape input = std::vector(extents, extents + 4);
    const smelt::Precision precision = smelt::parse_precision(precision_name);
    smelt::manual_seed(0);
    *step = static_cast<int>(training::steps.size());
    if (std::string_view(name) == "cnn") return training::prepare(fashion::Cnn(), input, classes, precision, path);
    if (std::string_view(name) == "resnet18") {
      return training::prepare(training::ResNet18(), input, classes, precision, path);
    }
    throw smelt::Error(fmt::format("there is no model {}", name));
  });
}

const char* train(int step, float rate, float* loss) {
  return guarded([&] { *loss = training::steps.at(static_cast<std::size_t>(step))(rate); });
}

const char* count_compilations(std::int64_t* plans, std::int64_t* kernels) {
  const smelt::Stats stats = smelt::stats();
  *plans = stats.plans_built;
  *kernels = stats.kernels_compiled + stats.kernels_loaded;
  return nullptr;
}
}
