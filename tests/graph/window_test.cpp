// The geometry of every small window, against sliding it one step at a time.
#include <set>
#include <smelt/graph/window.hpp>
#include <smelt/ops/phases.hpp>

#include "support/catch.hpp"

using smelt::graph::Window;

namespace {

std::vector<Window> small_windows() {
  std::vector<Window> windows;
  for (int code = 0; code < 9 * 4 * 4 * 3 * 4 * 3; ++code) {
    int rest = code;
    const auto digit = [&](int base) { return std::exchange(rest, rest / base) % base; };
    windows.push_back({1 + digit(9), 1 + digit(4), 1 + digit(4), 1 + digit(3), digit(4), digit(3)});
  }
  return windows;
}

std::string describe(const Window& window) {
  return fmt::format("input {}, kernel {}, stride {}, dilation {}, padding {} and {}", window.input, window.kernel,
                     window.stride, window.dilation, window.pad_before, window.pad_after);
}

/// In ceil mode the last window may stick out of the padding by less than a stride.
std::int64_t count_by_sliding(const Window& window) {
  const std::int64_t end = window.input + window.pad_after + (window.ceil_mode ? window.stride - 1 : 0);
  std::int64_t count = 0;
  std::int64_t start = -window.pad_before;
  for (; start + (window.kernel - 1) * window.dilation < end; start += window.stride) ++count;
  const bool last_is_past_input = count > 0 && start - window.stride >= window.input;
  return count - (window.ceil_mode && !window.keeps_last && last_is_past_input ? 1 : 0);
}

}  // namespace

TEST_CASE("a window's count is that of sliding it") {
  for (Window window : small_windows()) {
    for (const int mode : {0, 1, 2}) {
      window.ceil_mode = mode > 0;
      window.keeps_last = mode > 1;
      INFO(describe(window) << ", mode " << mode);
      REQUIRE(std::max<std::int64_t>(window.output(), 0) == count_by_sliding(window));
    }
  }
}

TEST_CASE("same padding is the least that gives a window for each stride") {
  for (Window window : small_windows()) {
    INFO(describe(window));
    const std::int64_t padding = window.same_padding();
    window.pad_before = window.pad_after = 0;
    while (count_by_sliding(window) * window.stride < window.input) ++window.pad_after;
    REQUIRE(padding == window.pad_after);
  }
}

TEST_CASE("the phases of a window find each tap that reads a position, once") {
  using Taps = std::multiset<std::pair<std::int64_t, std::int64_t>>;
  for (const Window& window : small_windows()) {
    if (window.input != 9 || window.pad_after != 0) continue;
    const smelt::ops::Phases phases(window);
    for (std::int64_t position = 0; position < window.input; ++position) {
      Taps expected;
      for (std::int64_t tap = 0; tap < window.kernel; ++tap) {
        for (std::int64_t number = -12; number < 16; ++number) {
          if (window.position(number, tap).constant() == position) expected.emplace(number, tap);
        }
      }
      Taps found;
      for (std::int64_t nth = 0; nth < phases.most_taps(); ++nth) {
        const auto cover = phases.cover(position / window.stride, position % window.stride, nth);
        if (cover.mask.always()) found.emplace(cover.window.constant(), cover.tap.constant());
      }
      INFO(describe(window) << ", position " << position);
      REQUIRE(found == expected);
      REQUIRE(phases.taps_of(position % window.stride) == std::ssize(expected));
    }
  }
}
