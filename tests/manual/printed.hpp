// Runs a block of the manual, and holds what it prints against the page.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <smelt/core/text.hpp>

#include "support/checks.hpp"
#include "support/scratch.hpp"

namespace manual {

/// While it lives, the process works in the file's folder, and its standard output goes to the file.
class Diversion {
 public:
  explicit Diversion(const ScratchFile& file) {
    std::filesystem::current_path(file.folder());
    if (std::freopen(file.path().c_str(), "w", stdout) == nullptr) throw std::runtime_error("cannot divert the output");
  }
  Diversion(const Diversion&) = delete;
  Diversion& operator=(const Diversion&) = delete;
  ~Diversion() {
    std::fflush(stdout);
    dup2(usual_output_, STDOUT_FILENO);
    close(usual_output_);
    std::filesystem::current_path(usual_folder_);
  }

 private:
  std::filesystem::path usual_folder_ = std::filesystem::current_path();
  int usual_output_ = dup(STDOUT_FILENO);
};

/// The block starts with the seeds of a new process.
inline std::string printed_by(void (*block)()) {
  const ScratchFile file;
  smelt::core::coming_seed = smelt::core::default_seed_bit;
  {
    const Diversion diversion(file);
    block();
  }
  return file.contents();
}

/// Whether each of `lines` is printed, in order. One that ends in "..." need only start a line.
inline Verdict has_lines(const std::string& printed, std::string_view lines) {
  const std::string text = "\n" + printed;
  for (std::size_t at = 0; !lines.empty();) {
    const std::string line(smelt::core::take_until(lines, "\n"));
    const std::string wanted = "\n" + (line.ends_with("...") ? line.substr(0, line.size() - 3) : line + "\n");
    at = text.find(wanted, at);
    if (at == std::string::npos) return {fmt::format("the line '{}' is not in its place in:{}", line, text)};
    at += wanted.size() - 1;
  }
  return {};
}

}  // namespace manual
