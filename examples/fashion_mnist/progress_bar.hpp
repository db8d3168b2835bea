#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <string>

namespace fashion {

/// A line on standard error. On a terminal it is redrawn in place; a log gets a new line every ten seconds.
class ProgressBar {
 public:
  ProgressBar(std::string title, std::int64_t done, std::int64_t total)
      : title_(std::move(title)), first_(done), total_(total) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

  void show(std::int64_t done, float loss) {
    constexpr std::int64_t width = 24;
    const Clock::time_point now = Clock::now();
    if (done < total_ && now - drawn_ < std::chrono::milliseconds(is_terminal_ ? 100 : 10'000)) return;
    drawn_ = now;
    const double pace = std::chrono::duration<double>(now - start_).count() / static_cast<double>(done - first_);
    const std::string line =
        fmt::format("{} [{:<{}}] {}/{}  loss {:.3f}  {:.0f} s left", title_, std::string(width * done / total_, '#'),
                    width, done, total_, loss, pace * static_cast<double>(total_ - done));
    std::fputs((is_terminal_ ? "\r\033[K" + line : line + "\n").c_str(), stderr);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::string title_;
  std::int64_t first_;
  std::int64_t total_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_ = start_;
};

}  // namespace fashion
