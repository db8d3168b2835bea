// Runs the test program again, on one of its hidden cases, with a cache of its own.
#pragma once

#include <cstdio>
#include <filesystem>
#include <smelt/smelt.hpp>

#include "support/checks.hpp"
#include "support/folders.hpp"
#include "support/scratch.hpp"

class Sandbox {
 public:
  /// What a child printed. It must end in an orderly way.
  std::string run(const std::string& variables, const std::string& child = "small") const {
    const std::string command = fmt::format("SMELT_CACHE_DIR='{}' {} '{}' '[{}]' 2>&1", cache(), variables,
                                            std::filesystem::read_symlink("/proc/self/exe").string(), child);
    std::FILE* pipe = popen(command.c_str(), "r");
    std::string output;
    for (int letter = std::fgetc(pipe); letter != EOF; letter = std::fgetc(pipe)) output += static_cast<char>(letter);
    INFO(output);
    REQUIRE(pclose(pipe) == 0);
    return output;
  }

  std::string cache() const { return scratch_.folder(); }

 private:
  ScratchFile scratch_;
};

inline const std::string no_llvm = " SMELT_LLVM=/nowhere/libLLVM.so";

/// For a child that needs a GPU or a driver of some kind, whichever the machine has.
inline std::string on_simulator(const std::string& variables) {
  return fmt::format("SMELT_DEVICE=cuda SMELT_GPU= SMELT_CUDA_DRIVER='{}' {}", in_build("lib/libsmelt_ptxsim.so"),
                     variables);
}

/// Prints, in a child, how its work went.
template <class Work>
void report(const Work& work) {
  try {
    const Verdict verdict = work();
    REQUIRE(verdict);
    fmt::print("compiled {}, tuned {}.\n", smelt::stats().kernels_compiled, smelt::stats().kernels_tuned);
  } catch (const smelt::Error& error) {
    fmt::print("error: {}\n", error.what());
  }
}
