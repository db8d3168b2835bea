#pragma once

#include <cstdint>
#include <string>

namespace fashion {

struct Options {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string checkpoint = "fashion_mnist.safetensors";
  std::string device;  // empty for the best one
  std::int64_t epochs = 3;
  std::int64_t batch = 128;
  double rate = 2e-3;
  std::uint64_t seed = 0;
  std::int64_t save_every = 100;
  std::int64_t stop_after = INT64_MAX;
  bool resume = false;
  bool explain = false;
};

void train(const Options& options);

}  // namespace fashion
