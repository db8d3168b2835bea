// The rules for includes.
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "support/catch.hpp"

namespace {

struct Include {
  std::string file;  // relative to include/smelt
  std::string header;
  bool is_own;
};

std::vector<Include> all_includes() {
  const std::filesystem::path root = INCLUDE_FOLDER "/smelt";
  const std::string own = "#include \"smelt/";
  const std::string foreign = "#include <";
  std::vector<Include> includes;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    if (!entry.is_regular_file()) continue;
    std::ifstream text(entry.path());
    for (std::string line; std::getline(text, line);) {
      if (!line.starts_with("#include")) continue;
      const std::size_t start = (line.starts_with(own) ? own : foreign).size();
      includes.push_back({entry.path().lexically_relative(root),
                          line.substr(start, line.find_first_of("\">", start) - start), line.starts_with(own)});
    }
  }
  return includes;
}

std::string layer_of(const std::string& path) { return path.substr(0, path.find('/')); }

}  // namespace

TEST_CASE("includes run one way") {
  const std::map<std::string, std::set<std::string>> allowed{
      {"core", {}},
      {"graph", {"core"}},
      {"autodiff", {"core", "graph"}},
      {"target", {"core"}},
      {"fuse", {"core", "graph", "target/costs.hpp"}},
      {"ir", {"core", "graph", "target"}},
      {"schedule", {"core", "graph", "target", "fuse", "ir"}},
      {"codegen", {"core", "graph", "target", "ir"}},
      {"backend", {"core"}},
      {"runtime", {"core", "graph", "target", "fuse", "ir", "schedule", "codegen", "backend"}},
      {"expr", {"core", "graph", "autodiff", "runtime/runtime.hpp", "runtime/report/explanation.hpp"}},
      {"ops", {"core", "graph", "expr"}},
      {"nn", {"core", "graph", "expr", "ops"}},
      {"cache.hpp", {"runtime", "smelt.hpp"}},
      {"any.hpp", {"core", "cache.hpp"}},
      {"nn.hpp", {"core", "nn", "smelt.hpp"}},
      {"implementation.hpp", {"core", "graph", "any.hpp", "nn.hpp", "io/onnx.ipp"}},
      {"io", {"core", "backend/devices.hpp", "graph", "expr", "ops", "smelt.hpp", "any.hpp", "nn.hpp"}},
      {"interop", {"core", "graph", "backend/devices.hpp", "expr", "ops", "nn", "smelt.hpp", "nn.hpp"}},
      {"smelt.hpp", {"core", "backend/devices.hpp", "runtime/stats.hpp", "expr", "ops"}}};
  for (const auto& [file, header, is_own] : all_includes()) {
    if (!is_own || layer_of(file) == layer_of(header)) continue;
    INFO(file << " includes " << header);
    const std::set<std::string>& below = allowed.at(layer_of(file));
    CHECK((below.contains(header) || below.contains(layer_of(header))));
  }
}

TEST_CASE("no other library's header first comes in under Smelt's compiler options") {
  const std::vector<Include> includes = all_includes();
  std::map<std::string, std::set<std::string>> listed;
  for (const Include& include : includes) listed[include.file].insert(include.header);
  for (const auto& [file, header, is_own] : includes) {
    const bool is_opt_in = layer_of(file) == "io" || layer_of(file) == "interop";
    const bool wraps_fmt = file == "core/fmt.hpp" || file == "core/join.hpp";
    if (wraps_fmt && listed["core/push_options.hpp"].contains(file)) continue;
    if (is_own || is_opt_in || listed["core/push_options.hpp"].contains(header)) continue;
    const bool is_for_modules = layer_of(file) == "nn" || file == "nn.hpp" || file == "core/tensor_dict.hpp";
    INFO(file << " includes " << header << ", which core/push_options.hpp must list, or nn.hpp if only it needs it");
    CHECK((is_for_modules && listed["nn.hpp"].contains(header)));
  }
}

TEST_CASE("implementation.hpp reaches every file of definitions") {
  std::multimap<std::string, std::string> included;
  for (const auto& [file, header, is_own] : all_includes()) {
    if (is_own) included.emplace(file, header);
  }
  std::set<std::string> reached;
  for (std::vector<std::string> pending{"implementation.hpp"}; !pending.empty();) {
    const auto [first, last] = included.equal_range(pending.back());
    pending.pop_back();
    for (auto include = first; include != last; ++include) {
      if (reached.insert(include->second).second) pending.push_back(include->second);
    }
  }
  for (const auto& [file, header] : included) {
    INFO("no header that implementation.hpp reaches includes " << file);
    if (file.ends_with(".ipp")) CHECK(reached.contains(file));
  }
}
