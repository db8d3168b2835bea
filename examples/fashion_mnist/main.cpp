// Trains a small convolutional network on Fashion-MNIST.
#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "training.hpp"

namespace {

void declare_flags(CLI::App& app, fashion::Options& options) {
  const CLI::Range positive(1, 1'000'000'000);
  app.add_option("--device", options.device,
                 "cpu, cuda or cuda:N; by default SMELT_DEVICE, or a GPU where there is one");
  app.add_option("--stop-after", options.stop_after, "Save and stop after this step")->check(positive);
  app.add_flag("--resume", options.resume, "Go on from the checkpoint");
  app.add_flag("--explain", options.explain, "Also print the kernels of a step");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", options.data, "The folder with the four IDX files");
  app.add_option("--checkpoint", options.checkpoint, "The file that is saved to, and resumed from");
  app.add_option("--save-every", options.save_every, "Steps between saves")->check(positive);
  app.add_option("--epochs", options.epochs, "Passes over the images")->check(positive);
  app.add_option("--batch", options.batch, "Images in a step")->check(positive);
  app.add_option("--rate", options.rate, "The highest learning rate")->check(CLI::PositiveNumber);
  app.add_option("--seed", options.seed, "For the first weights, the shuffling and the dropout");
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Trains a CNN on Fashion-MNIST, and prints its test accuracy after each epoch.", "fashion_mnist");
  fashion::Options options;
  declare_flags(app, options);
  try {
    app.parse(argc, argv);
    fashion::train(options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "fashion_mnist: {}\n", error.what());
    return 1;
  }
}
