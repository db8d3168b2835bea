// libFuzzer's entry points. `PROGRAM --prepare FOLDER` writes the target's seeds and dictionary, and fuzzes nothing.
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "fuzz/target.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace {

class LibFuzzer final : public fuzz::Engine {
 public:
  explicit LibFuzzer(unsigned seed) : state_(seed) {}

  std::size_t below(std::size_t limit) override { return rand_r(&state_) % limit; }

  std::string mutated(std::string bytes) override {
    constexpr std::size_t most_growth = 40;
    const std::size_t size = bytes.size();
    bytes.resize(size + most_growth);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
    return bytes;
  }

 private:
  unsigned state_;
};

void prepare(const std::string& folder) {
  const auto write = [&](const std::string& name, const std::string& contents) {
    std::ofstream file(folder + "/" + name, std::ios::binary);
    fuzz::expect((file << contents << std::flush).good(), "FOLDER and FOLDER/corpus can be written to");
  };
  int number = 0;
  for (const std::string& seed : fuzz::chosen_target().seeds()) write("corpus/seed-" + std::to_string(number++), seed);
  std::string lines;
  for (const std::string& word : fuzz::chosen_target().dictionary()) {
    lines += '"';
    for (const unsigned char byte : word) lines += smelt::core::format("\\x{:02x}", byte);
    lines += "\"\n";
  }
  write("dictionary", lines);
}

}  // namespace

extern "C" const char* __ubsan_default_options() { return "halt_on_error=1:print_stacktrace=1"; }

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  if (*count != 3 || (*arguments)[1] != std::string_view("--prepare")) return 0;
  prepare((*arguments)[2]);
  std::exit(0);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::accepts(fuzz::chosen_target(), {reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most, unsigned seed) {
  LibFuzzer engine(seed);
  const auto mutate = fuzz::chosen_target().mutate;
  if (mutate == nullptr || engine.below(16) == 0) return LLVMFuzzerMutate(data, size, most);
  char* const text = reinterpret_cast<char*>(data);
  return mutate({text, size}, engine).copy(text, most);
}
