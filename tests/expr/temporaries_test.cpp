// This file is built with AddressSanitizer, which then watches the templates and the whole heap.
#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

#ifdef WITH_OWN_SANITIZER
// NVIDIA's driver maps memory in the gap that the sanitizer would protect.
extern "C" const char*
__asan_default_options() {  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
  return "detect_leaks=0:detect_stack_use_after_return=1:protect_shadow_gap=0";
}
#endif

namespace sm = smelt;

namespace {

/// Operands, numbers, options, lists and a formula's captures all die on return.
[[gnu::noinline]] auto of_temporaries(sm::Device device) {
  const auto doubled = sm::arange<float>(3, {device}) * float{2} + sm::ones<float>({3}, {device});
  const auto padded = sm::pad(sm::concat({doubled, doubled}), std::vector<std::int64_t>{1, 0}, {.value = 7});
  return sm::sum(sm::compute({2, 7}, [&](sm::Index, sm::Index j) { return padded(j); }), sm::Axes{0});
}

}  // namespace

TEST_CASE("an expression of temporaries is valid after they have gone") {
  const auto expression = of_temporaries(GENERATE(from_range(test_devices())));
  CHECK(same(expression, {{7}, {14, 2, 6, 10, 2, 6, 10}}));
}
