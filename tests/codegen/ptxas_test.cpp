// Every GPU kernel that the other tests left in the cache, compiled for each architecture and assembled by ptxas.
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <smelt/codegen/llvm.hpp>
#include <smelt/core/files.hpp>
#include <smelt/runtime/kernel_cache.hpp>
#include <smelt/smelt.hpp>
#include <sstream>
#include <thread>

#include "support/catch.hpp"

namespace sm = smelt;

namespace {

/// The LLVM IR in the keys of the cache's entries, after their line of options.
std::vector<std::string> cached_gpu_modules(const std::string& cache) {
  std::set<std::string> modules;
  for (const auto& file : std::filesystem::directory_iterator(cache + "/kernels")) {
    const std::string entry = sm::core::read_file(file.path()).value();
    std::string word;
    std::size_t key_size = 0;
    std::istringstream(entry) >> word >> word >> key_size;
    const std::string key = entry.substr(entry.find('\n') + 1, key_size);
    if (key.starts_with("; nvptx64")) modules.insert(key.substr(key.find('\n') + 1));
  }
  return {modules.begin(), modules.end()};
}

/// What ptxas says if it refuses the PTX.
std::string complaint(const std::string& ptxas, const std::string& ptx, const std::string& architecture,
                      const std::string& path) {
  std::ofstream(path + ".ptx") << ptx;
  const std::string command =
      fmt::format("'{0}' -arch={1} --warning-as-error '{2}.ptx' -o '{2}.cubin' 2>'{2}.log'", ptxas, architecture, path);
  return std::system(command.c_str()) == 0 ? "" : "refused: " + sm::core::read_file(path + ".log").value_or("") + ptx;
}

}  // namespace

TEST_CASE("ptxas accepts every tested kernel for sm_75, sm_80 and sm_90") {
  const auto ptxas = sm::core::environment("SMELT_TEST_PTXAS");
  if (!ptxas) {
    WARN("Skipped: ptxas was not found");
    return;
  }
  const std::string cache = sm::core::environment("SMELT_CACHE_DIR").value();
  REQUIRE_THAT(complaint(*ptxas, "not PTX", "sm_80", cache + "/planted"), mentions("refused"));
  // So that there is a kernel when this test runs alone.
  sm::emit_ptx(sm::softmax(sm::matmul(sm::ones<float>({8, 8}), sm::ones<float>({8, 8})), 1), "sm_80");

  const std::vector<std::string> modules = cached_gpu_modules(cache);
  REQUIRE(modules.size() >= 2);
  std::vector<std::string> complaints(modules.size());
  std::atomic<std::size_t> next = 0;
  const auto assemble = [&](const std::string& path) {
    for (std::size_t i = next++; i < modules.size(); i = next++) {
      for (const char* architecture : {"sm_75", "sm_80", "sm_90"}) {
        const std::string ptx = sm::codegen::compile_module(modules[i], sm::runtime::gpu_target(architecture));
        complaints[i] += complaint(*ptxas, ptx, architecture, path);
      }
    }
  };
  std::vector<std::thread> workers(std::max(std::thread::hardware_concurrency(), 1U));
  for (std::size_t i = 0; i < workers.size(); ++i) {
    workers[i] = std::thread(assemble, fmt::format("{}/worker{}", cache, i));
  }
  for (std::thread& worker : workers) worker.join();
  for (const std::string& text : complaints) {
    INFO(text);
    CHECK(text.empty());
  }
}
