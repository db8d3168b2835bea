// Smelt's GPU tests are worth what the simulator's reading of each instruction is worth. So every form in the PTX that
// they compiled must have been executed by a test that checks values from outside the simulator.
#include <map>

#include "forms.hpp"
#include "support/cached_ptx.hpp"
#include "syntax/tree.hpp"

namespace ptxsim::test {
namespace {

/// For each form, the first place where it was seen.
using Sightings = std::map<std::string, std::string>;

void add_forms(Sightings& forms, std::string_view ptx, const std::string& file) {
  for (const syntax::Entry& kernel : syntax::parse(ptx).entries) {
    for (const syntax::Statement& statement : kernel.statements) {
      if (statement.label.empty()) forms.emplace(statement.spelling, fmt::format("{} in {}", kernel.name, file));
    }
  }
}

std::string list_unproven(const Sightings& emitted, const std::set<std::string>& proven) {
  std::string list;
  for (const auto& [form, place] : emitted) {
    if (!proven.contains(form)) list += fmt::format("  {} ({})\n", form, place);
  }
  return list;
}

TEST_CASE("a form is proven by being executed, not by being written") {
  const Program program{.body = "setp.eq.u32 %p1, %r0, 0; { @%p1 bra end; } popc.b32 %r1, 1; end: ret;"};
  ptxsimTakeReport();
  run(program);
  Sightings written;
  add_forms(written, program.text(), "the test");
  CHECK(list_unproven(written, executed_forms(ptxsimTakeReport())) == "  popc.b32 (k in the test)\n");
}

TEST_CASE("every instruction form that Smelt emitted has had its values checked on the simulator") {
  const char* record = std::getenv("SMELT_TEST_FORMS");
  const char* cache = std::getenv("SMELT_CACHE_DIR");
  if (record == nullptr || cache == nullptr)
    return skip("it needs ctest to run the other tests first, with the simulator as their driver");
  std::set<std::string> proven;
  std::istringstream lines(read_text(record));
  for (std::string form; lines >> form;) proven.insert(form);
  Sightings emitted;
  for (const auto& [path, text] : cached_ptx(cache)) add_forms(emitted, text, path);
  REQUIRE(emitted.contains("ret"));
  if (const std::string unproven = list_unproven(emitted, proven); !unproven.empty()) {
    FAIL("Smelt emits these forms, but no test has checked what the simulator computes for them:\n"
         << unproven
         << "For each, add a row to tests/ptxsim/instruction_test.cpp with a value worked out from the PTX ISA, or a "
            "kernel to tests/ptxsim/peers/. A test that needs a whole warp can hold a FormRecorder.");
  }
}

}  // namespace
}  // namespace ptxsim::test
