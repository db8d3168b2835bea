// A test program's status is 0, 1 if any check failed, or else 77 if any case was skipped.
#define CATCH_CONFIG_RUNNER
#include "support/catch.hpp"
#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#endif

namespace {
bool has_skipped = false;
}  // namespace

void skip(const std::string& reason) {
  WARN("Skipped: " << reason);
  has_skipped = true;
}

int main(int count, char** words) {
  constexpr int skipped = 77;
  if (Catch::Session().run(count, words) != 0) return 1;
  return has_skipped ? skipped : 0;
}
