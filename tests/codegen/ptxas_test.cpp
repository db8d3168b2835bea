// Every GPU kernel that the other tests left in the cache, assembled by ptxas.
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <smelt/core/files.hpp>
#include <smelt/core/settings.hpp>
#include <smelt/smelt.hpp>
#include <thread>

#include "support/cached_ptx.hpp"
#include "support/catch.hpp"

namespace sm = smelt;

namespace {

/// What ptxas says if it refuses the PTX, or spills a register.
std::string complaint(const std::string& ptxas, const std::string& ptx, const std::string& architecture,
                      const std::string& path) {
  std::ofstream(path + ".ptx") << ptx;
  const std::string command =
      fmt::format("'{0}' -arch={1} --warn-on-spills --warning-as-error '{2}.ptx' -o '{2}.cubin' 2>'{2}.log'", ptxas,
                  architecture, path);
  if (std::system(command.c_str()) == 0) return "";
  return fmt::format("refused for {}: {}{}", architecture, sm::core::read_file(path + ".log").value_or(""), ptx);
}

/// Each of the module's own names with `suffix` added. They are declared on the lines that start with a dot.
std::string renamed(const std::string& ptx, const std::string& suffix) {
  std::set<std::string> names;
  std::string result;
  std::string word;
  bool declares = false;
  for (const char c : ptx) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '%') {
      declares = declares || (c == '.' && word.empty() && result.ends_with('\n'));
      word += c;
      continue;
    }
    if (declares && !word.empty() && (c == '(' || c == '[')) names.insert(word);
    result += word;
    if (names.contains(word)) result += suffix;
    result += c;
    word.clear();
    declares = declares && c != '\n';
  }
  return result + word;
}

/// Starting ptxas costs about as much as a small kernel, so modules with one header are joined.
struct Batch {
  std::string architecture;
  std::string joined;
  std::vector<const std::string*> modules = {};
};

std::vector<Batch> batches_of(const std::vector<CachedPtx>& modules) {
  std::vector<Batch> batches;
  std::map<std::string, std::size_t> filling;
  for (const auto& [path, ptx] : modules) {
    const std::string own = ptx.substr(ptx.find(".target ") + 8, 5);
    const std::string header = ptx.substr(0, ptx.find('\n', ptx.find(".address_size")));
    std::vector architectures{own};
    const bool is_sampled = ptx.size() % 8 == 0 || ptx.find("mma.sync") != std::string::npos;
    if (own != "sm_75" && is_sampled) architectures.push_back(ptx.size() / 8 % 2 == 0 ? "sm_90" : "sm_120");
    for (const std::string& architecture : architectures) {
      const auto [place, is_new] = filling.try_emplace(architecture + header, batches.size());
      if (is_new) batches.push_back({architecture, header});
      Batch& batch = batches[place->second];
      batch.joined += renamed(ptx.substr(header.size()), fmt::format("_of{}", batch.modules.size()));
      batch.modules.push_back(&ptx);
      if (batch.modules.size() == 16) filling.erase(place);
    }
  }
  return batches;
}

/// The verdict is that on the modules as they are, since joining them may itself be the fault.
std::string complaint(const std::string& ptxas, const Batch& batch, const std::string& path) {
  std::string all;
  if (complaint(ptxas, batch.joined, batch.architecture, path).empty()) return all;
  for (const std::string* ptx : batch.modules) all += complaint(ptxas, *ptx, batch.architecture, path);
  return all;
}

}  // namespace

TEST_CASE("ptxas assembles every tested kernel with no spill, and a sample also for a newer architecture") {
  const auto ptxas = sm::core::environment("SMELT_TEST_PTXAS");
  if (!ptxas) {
    WARN("Skipped: ptxas was not found");
    return;
  }
  const std::string cache = sm::core::environment("SMELT_CACHE_DIR").value();
  REQUIRE_THAT(complaint(*ptxas, "not PTX", "sm_80", cache + "/planted"), mentions("refused"));
  // So that there are kernels when this test runs alone.
  const auto a = sm::empty<sm::Float16>({512, 512});
  for (const char* architecture : {"sm_75", "sm_80", "sm_90"})
    sm::emit_ptx(sm::softmax(sm::matmul(a, a), 1), architecture);

  const std::vector<CachedPtx> modules = cached_ptx(cache);
  REQUIRE(modules.size() >= 6);
  const std::vector<CachedPtx> spoilt{modules[0], {"", modules[0].text + "not PTX\n"}};
  REQUIRE_THAT(complaint(*ptxas, batches_of(spoilt).front(), cache + "/planted"), mentions("not PTX"));

  const std::vector<Batch> batches = batches_of(modules);
  std::vector<std::string> complaints(batches.size());
  std::atomic<std::size_t> next = 0;
  const auto assemble = [&](const std::string& path) {
    for (std::size_t i = next++; i < batches.size(); i = next++) complaints[i] = complaint(*ptxas, batches[i], path);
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
