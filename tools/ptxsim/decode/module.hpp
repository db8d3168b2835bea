#pragma once

#include <string_view>
#include <vector>

#include "decode/symbols.hpp"
#include "execute/memory.hpp"
#include "kernel.hpp"
#include "syntax/tree.hpp"

namespace ptxsim {

/// A loaded module: its decoded kernels and the memory of its variables.
struct Module {
  Module(const syntax::Tree& source, GlobalMemory& memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  std::span<Kernel> kernels() { return kernels_; }

 private:
  /// Owns the allocations of the .global variables, so that a load that fails halfway returns them too.
  struct Globals {
    GlobalMemory& memory;
    std::vector<U64> addresses{};
    ~Globals();
  };

  void define(const syntax::Variable& variable, Locations& locations);

  Globals globals_;
  std::vector<std::byte> constant_bank_;
  std::vector<Kernel> kernels_;
};

}  // namespace ptxsim
