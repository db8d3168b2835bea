#include "training.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <smelt/io/checkpoint.hpp>

#include "cnn.hpp"
#include "dataset.hpp"
#include "progress_bar.hpp"

namespace fashion {
namespace {

using Images = sm::Lazy<std::uint8_t>;
using Labels = sm::Lazy<std::int64_t>;

sm::Lazy<float> standardized(const Images& images) { return (sm::cast<float>(images) / 255 - 0.286) / 0.353; }

/// It rises over the first twentieth of the steps, and falls along a cosine.
nn::LRScheduler schedule_for(std::int64_t steps, double peak) {
  const std::int64_t warmup = steps / 20;
  return nn::LinearWarmup(nn::CosineAnnealingLR(peak, steps - warmup), warmup);
}

double accuracy(const Cnn& model, const Dataset& data, std::int64_t batch, sm::Device device) {
  const std::vector<std::int64_t> order = data.shuffled(0);
  std::int64_t correct = 0;
  model.eval();
  for (std::int64_t first = 0; first < data.size(); first += batch) {
    const auto [images, labels] =
        data.batch(std::span(order).subspan(first, std::min(batch, data.size() - first)), device);
    correct += sm::eval(sm::sum(sm::cast<std::int64_t>(sm::argmax(model(standardized(images)), 1) == labels))).item();
  }
  model.train();
  return static_cast<double>(correct) / static_cast<double>(data.size());
}

/// The options that decide which batch and which rate a step gets. Resuming with others would be another run.
std::string recipe_of(const Options& options) {
  return fmt::format("--epochs {} --batch {} --rate {} --seed {}", options.epochs, options.batch, options.rate,
                     options.seed);
}

void save(const Options& options, const Cnn& model, const nn::Optimizer<float>& optimizer, std::int64_t step) {
  sm::save_checkpoint(options.checkpoint, model, optimizer,
                      {{"step", std::to_string(step)}, {"recipe", recipe_of(options)}});
}

/// Gives the number of steps that were taken.
std::int64_t resume(const Options& options, const Cnn& model, const nn::Optimizer<float>& optimizer) {
  auto metadata = sm::load_checkpoint(options.checkpoint, model, optimizer);
  if (metadata["recipe"] != recipe_of(options)) {
    throw sm::Error(fmt::format("'{}' is of a run with other options: {}", options.checkpoint, metadata["recipe"]));
  }
  fmt::print(stderr, "Resuming after step {}\n", metadata["step"]);
  return std::stoll(metadata["step"]);
}

}  // namespace

void train(const Options& options) {
  const sm::Device device = options.device.empty() ? sm::Device::best() : sm::Device::parse(options.device);
  const Dataset training(options.data, "train");
  const Dataset test(options.data, "t10k");
  const std::int64_t epoch_steps = training.size() / options.batch;
  if (epoch_steps == 0) throw sm::Error(fmt::format("a batch is more than all {} images", training.size()));
  const std::int64_t steps = options.epochs * epoch_steps;
  const std::int64_t last = std::min(steps, options.stop_after);

  sm::manual_seed(options.seed);
  const Cnn model;
  model.to(device);
  const nn::AdamW optimizer(model.parameters());
  const nn::LRScheduler schedule = schedule_for(steps, options.rate);
  std::int64_t step = options.resume ? resume(options, model, optimizer) : 0;
  if (!options.resume && access(options.checkpoint.c_str(), F_OK) == 0) {
    fmt::print(stderr, "The first save will replace '{}'; --resume goes on from it instead\n", options.checkpoint);
  }

  // The forward pass, the backward pass and the updates are one plan.
  fmt::print(stderr, "Compiling a step for {}\n", device);
  const Batch example = training.batch(std::vector<std::int64_t>(options.batch), device);
  const auto take_step = sm::compile(
      [&](const Images& images, const Labels& labels, const sm::Lazy<float>& rate) {
        return optimizer.step(sm::cross_entropy(model(standardized(images)), labels), rate);
      },
      example.images, example.labels, 0.0F);
  if (options.explain) fmt::print("{}\n\n", sm::explain(take_step));

  const auto run_epoch = [&](std::int64_t epoch) {
    const std::int64_t first = epoch * epoch_steps;
    const std::vector<std::int64_t> order = training.shuffled(options.seed + epoch);
    ProgressBar bar(fmt::format("epoch {}/{}", epoch + 1, options.epochs), step - first, epoch_steps);
    while (step < std::min(first + epoch_steps, last)) {
      const auto [images, labels] =
          training.batch(std::span(order).subspan((step - first) * options.batch, options.batch), device);
      const float loss = take_step(images, labels, static_cast<float>(schedule.rate_at(step))).item();
      if (!std::isfinite(loss)) throw sm::Error(fmt::format("the loss is {}: try a lower --rate", loss));
      bar.show(++step - first, loss);
      if (step % options.save_every == 0 || step == last) save(options, model, optimizer, step);
    }
  };
  do {
    run_epoch(step / epoch_steps);
    fmt::print("step {}/{}: test accuracy {:.2f}%\n", step, steps, 100 * accuracy(model, test, options.batch, device));
    std::fflush(stdout);
  } while (step < last);
}

}  // namespace fashion
