// Runs each fuzzer's target without libFuzzer: over its seeds, and over a few mutations of them.
#include <random>

#include "fuzz/cache.hpp"
#include "fuzz/cases.hpp"
#include "fuzz/npy.hpp"
#include "fuzz/object.hpp"
#include "fuzz/onnx.hpp"
#include "fuzz/safetensors.hpp"
#include "support/catch.hpp"

namespace {

class ByteChanger final : public fuzz::Engine {
 public:
  std::size_t below(std::size_t limit) override { return random_() % limit; }
  std::string mutated(std::string bytes) override {
    if (!bytes.empty()) bytes[below(bytes.size())] = static_cast<char>(below(256));
    return bytes;
  }

 private:
  std::mt19937 random_;
};

}  // namespace

TEST_CASE("each reader accepts its seeds, and accepts or refuses their mutations") {
  using Named = std::pair<std::string, fuzz::Target>;
  const auto& [name, target] =
      GENERATE(Named{"cache", fuzz::cache::target}, Named{"cases", fuzz::cases::target},
               Named{"npy", fuzz::npy::target}, Named{"object", fuzz::object::target},
               Named{"onnx", fuzz::onnx::target}, Named{"safetensors", fuzz::safetensors::target});
  INFO("the target " << name);
  CHECK_FALSE(target.dictionary().empty());
  const fuzz::Strings seeds = target.seeds();
  for (std::size_t number = 0; number < seeds.size(); ++number) {
    INFO("seed " << number);
    CHECK_NOTHROW(target.read(seeds[number]));
  }

  ByteChanger engine;
  constexpr int mutations = 500;
  int accepted = 0;
  for (int time = 0; time < mutations; ++time) {
    const std::string& seed = seeds[time % seeds.size()];
    accepted += fuzz::accepts(target, target.mutate != nullptr ? target.mutate(seed, engine) : engine.mutated(seed));
  }
  CHECK(accepted > 0);
  CHECK(accepted < mutations);
}

TEST_CASE("each ONNX operator has a seed") {
  std::string all;
  for (const std::string& seed : fuzz::onnx::seeds()) all += seed;
  for (const std::string& name : smelt::onnx_operators()) {
    INFO(name << " needs a line in tests/fuzz/onnx_samples.hpp");
    CHECK(all.find(onnx_writer::field(4, name.substr(name.rfind('.') + 1))) != std::string::npos);
  }
}
