// Names what a photo shows, with ResNet-18.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <smelt/io/npy.hpp>
#include <smelt/io/safetensors.hpp>

#include "hub.hpp"
#include "preprocess.hpp"
#include "resnet18.hpp"

namespace classify {
namespace {

/// An empty string is an option that was not given.
struct Options {
  std::string image;
  std::string input;
  std::string weights;
  std::string labels;
  std::string device;
  std::string dtype = "f32";
  std::string save_input;
  std::string save_logits;
  bool explain = false;
};

using Labels = std::vector<std::string>;

Labels read_labels(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw sm::Error(fmt::format("cannot read '{}': {}", path, std::strerror(errno)));
  try {
    const auto config = nlohmann::json::parse(file);
    const auto& names = config.at("id2label");
    Labels labels(names.size());
    for (std::size_t id = 0; id < labels.size(); ++id) names.at(std::to_string(id)).get_to(labels[id]);
    return labels;
  } catch (const std::exception& error) {
    throw sm::Error(fmt::format("cannot read '{}' as JSON with class names under id2label: {}", path, error.what()));
  }
}

sm::TensorDict read_weights(const std::string& path) {
  return sm::load_safetensors(path, {.device = sm::Device::cpu()});
}

sm::Tensor<float> read_input(const std::string& path) {
  auto input = sm::load_npy<float>(path, {.device = sm::Device::cpu()});
  if (input.rank() != 4 || input.shape()[0] != 1 || input.shape()[1] != 3 || input.numel() == 0) {
    throw sm::Error(fmt::format("'{}' has the shape {}, not [1, 3, height, width]", path, input.shape()));
  }
  return input;
}

void print_top_five(const std::vector<float>& probabilities, const Labels& labels) {
  if (labels.size() != probabilities.size()) {
    throw sm::Error(
        fmt::format("the model has {} classes, but there are {} labels", probabilities.size(), labels.size()));
  }
  if (std::ranges::any_of(probabilities, [](float probability) { return std::isnan(probability); })) {
    throw sm::Error("the result is not a number: the input or the weights hold NaN or infinity");
  }
  std::vector<std::size_t> ranking(labels.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::sort(ranking, std::greater(), [&](std::size_t id) { return probabilities[id]; });
  ranking.resize(std::min<std::size_t>(ranking.size(), 5));
  for (const std::size_t id : ranking) fmt::print("{:6.2f}%  {}\n", 100 * probabilities[id], labels[id]);
}

void run(const Options& options) {
  const sm::Device device = options.device.empty() ? sm::Device::best() : sm::Device::parse(options.device);
  const auto input =
      (options.input.empty() ? preprocess(load_image(options.image)) : read_input(options.input)).to(device);
  if (!options.save_input.empty()) sm::save_npy(options.save_input, input);
  const auto labels = options.labels.empty() ? load_from_hub("microsoft/resnet-50", "config.json", read_labels)
                                             : read_labels(options.labels);
  const auto weights = options.weights.empty()
                           ? load_from_hub("timm/resnet18.a1_in1k", "model.safetensors", read_weights)
                           : read_weights(options.weights);

  fmt::print(stderr, "Running ResNet-18 in {} on {}\n", options.dtype, device);
  const auto network = options.dtype == "f16" ? sm::compile(ResNet18<sm::Float16>(weights, device), input)
                                              : sm::compile(ResNet18<float>(weights, device), input);
  const sm::Tensor<float> logits = network(input);

  if (options.explain) fmt::print("{}\n\n", sm::explain(network));
  if (!options.save_logits.empty()) sm::save_npy(options.save_logits, logits);
  print_top_five(sm::eval(sm::softmax(logits, 1)).to_vector(), labels);
}

/// An empty string for a device's name, or else what is wrong with it.
std::string check_device(const std::string& name) {
  try {
    sm::Device::parse(name);
    return {};
  } catch (const sm::Error& error) {
    return error.what();
  }
}

void declare_options(CLI::App& app, Options& options) {
  const auto add_file = [](CLI::App& group, const char* name, std::string& path, const char* help) {
    group.add_option(name, path, help)->type_name("FILE");
  };
  CLI::App& source = *app.add_option_group("Input")->require_option(1);
  add_file(source, "image", options.image, "A JPEG or PNG");
  add_file(source, "--input", options.input, "A preprocessed f32 tensor [1, 3, height, width], as .npy");
  add_file(app, "--weights", options.weights, "A safetensors file, in place of timm/resnet18.a1_in1k's");
  add_file(app, "--labels", options.labels, "A config.json with id2label, in place of microsoft/resnet-50's");
  add_file(app, "--save-input", options.save_input, "Write the preprocessed tensor as .npy");
  add_file(app, "--save-logits", options.save_logits, "Write the logits as .npy");
  app.add_option("--device", options.device,
                 "cpu, cuda or cuda:N; by default SMELT_DEVICE, or a GPU where there is one")
      ->check(check_device);
  app.add_option("--dtype", options.dtype, "f32, the default, or f16, which uses a GPU's tensor cores")
      ->check(CLI::IsMember({"f32", "f16"}));
  app.add_flag("--explain", options.explain, "Also print the kernels that the network became");
  app.footer(
      "Without --weights and --labels, the files are downloaded once from huggingface.co, or from HF_ENDPOINT,\n"
      "into smelt-models/ in the XDG cache folder.");
}

}  // namespace
}  // namespace classify

int main(int argc, char** argv) {
  CLI::App app("Prints the five most likely ImageNet classes of a photo, by ResNet-18.", "classify");
  classify::Options options;
  classify::declare_options(app, options);
  try {
    app.parse(argc, argv);
    classify::run(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "classify: {}\n", error.what());
    return 1;
  }
}
