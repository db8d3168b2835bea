// Smelt in shared libraries. Those that export its symbols share the program's copy, and the others have their own.
#include <dlfcn.h>

#include "core/plugin.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"
#include "support/folders.hpp"

namespace sm = smelt;

namespace {

using Floats = sm::Tensor<float>;

/// The program is linked with the libraries whose names say so, and opens the others only here.
class Library {
 public:
  explicit Library(const std::string& name)
      : handle_(dlopen(in_build("lib/lib" + name + ".so").c_str(), RTLD_NOW | RTLD_LOCAL)) {
    REQUIRE(handle_ != nullptr);
    plugin_ = static_cast<const Plugin*>(dlsym(handle_, "plugin"));
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() { dlclose(handle_); }

  const Plugin* operator->() const { return plugin_; }

 private:
  void* handle_;
  const Plugin* plugin_;
};

}  // namespace

TEST_CASE("what a library made outlives its dlclose, and the others go on") {
  const auto device = GENERATE(from_range(test_devices()));
  const Library other("linked_hidden");
  // It is enough work to start the library's threads, which are still spinning when it is closed.
  const auto x = sm::ones<float>({device.is_cpu() ? 1 << 18 : 4}, {device});
  Floats tensor;
  sm::Lazy<float> expression;
  sm::Plan<Floats(Floats)> plan;
  {
    const Library closed(GENERATE("opened_hidden", "opened_exported"));
    expression = closed->shifted(x, 3);
    plan = closed->compile_negation(x);
    tensor = closed->doubled(x);
  }
  CHECK(same(sm::max(other->doubled(expression + other->run(plan, tensor))), {{}, {4}}));
}

TEST_CASE("tensors, expressions, plans and errors pass between shared libraries") {
  const auto device = GENERATE(from_range(test_devices()));
  const Library first(GENERATE("linked_exported", "linked_hidden"));
  const Library second(GENERATE("opened_exported", "opened_hidden"));
  const auto x = sm::tensor<float>({3}, {1, 2, 3}, {device});

  CHECK(same(first->doubled(second->doubled(x)), {{3}, {4, 8, 12}}));
  // Each copy numbers its own scalars, which must not be taken for each other.
  CHECK(same(second->doubled(first->shifted(second->shifted(x * 10, 1), 2)), {{3}, {26, 46, 66}}));
  CHECK(same(first->run(second->compile_negation(x), x), {{3}, {-1, -2, -3}}));
  CHECK(refused([&] { return second->doubled(first->shifted(x + x.slice(0, {.stop = 2}), 1)); }, "do not broadcast"));
  CHECK_THAT(second->catch_error([] { Library("linked_hidden")->doubled({}); }), mentions("the Lazy is undefined"));
}

TEST_CASE("a formula and a step may call into another copy of Smelt") {
  const auto device = GENERATE(from_range(test_devices()));
  const Library library(GENERATE("linked_hidden", "opened_hidden"));
  const auto matrix = sm::tensor<float>({2, 2}, {1, 2, 4, 8}, {device});
  CHECK(same(sm::compute({2}, [&](const sm::Index& row) { return library->row_sum(matrix, row); }), {{2}, {3, 12}}));

  const auto step = [&](auto none, const sm::Lazy<float>& x) { return std::pair(none, library->dropped(x)); };
  const Floats masks = sm::scan(step, std::tuple(), sm::ones<float>({2, 64}, {device})).outputs;
  CHECK(masks.select(0, 0).to_vector() != masks.select(0, 1).to_vector());
}

TEST_CASE("a library has a copy of Smelt of its own only if it hides the symbols") {
  const auto [name, is_shared] = GENERATE(table<std::string, bool>(
      {{"linked_exported", true}, {"opened_exported", true}, {"linked_hidden", false}, {"opened_hidden", false}}));
  const Library library(name);
  const std::int64_t here = sm::stats().plans_built;
  const std::int64_t there = library->plans_built();
  library->compile_negation(sm::ones<float>({2}));
  CHECK(library->plans_built() == there + 1);
  CHECK(sm::stats().plans_built == here + (is_shared ? 1 : 0));
}
