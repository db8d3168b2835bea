// Prints the stages of a plan that SMELT_DUMP names, on standard error.
#pragma once

#include <cstdio>

#include "smelt/codegen/emitter.hpp"
#include "smelt/core/settings.hpp"
#include "smelt/core/text.hpp"
#include "smelt/fuse/printer.hpp"
#include "smelt/graph/printer.hpp"
#include "smelt/ir/printer.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

class Dump {
 public:
  Dump() {
    const std::string names = core::environment("SMELT_DUMP").value_or("");
    for (std::string_view rest = names; !rest.empty();) {
      const std::string_view name = core::take_until(rest, ",");
      bool* const shows = name == "graph"     ? &graph_
                          : name == "kernels" ? &kernels_
                          : name == "loops"   ? &loops_
                          : name == "llvm"    ? &llvm_
                                              : nullptr;
      if (shows == nullptr)
        core::fail("SMELT_DUMP is '{}', but must list some of graph, kernels, loops and llvm, with commas between",
                   names);
      *shows = true;
    }
  }

  void show(const graph::Graph& graph, const core::Vector<graph::NodeId>& outputs) const {
    if (graph_) print(to_string(graph, outputs));
  }

  void show(const core::Vector<fuse::Kernel>& kernels) const {
    for (std::size_t i = 0; kernels_ && i < kernels.size(); ++i)
      print(core::format("# kernel {}\n{}", i, to_string(kernels[i])));
  }

  void show(const core::Vector<schedule::Lowered>& kernels, const target::Target& target) const {
    for (std::size_t i = 0; (loops_ || llvm_) && i < kernels.size(); ++i) {
      for (const schedule::Launch& launch : kernels[i].launches) {
        print(core::format("# kernel {} for {}: {}\n{}", i, target.architecture, launch.summary,
                           loops_ ? to_string(launch.function) : ""));
        // The verifier may throw here, so the loop IR is printed first.
        if (llvm_) print(codegen::emit_module(launch.function, target));
      }
    }
  }

 private:
  static void print(const std::string& text) { std::fputs((text + '\n').c_str(), stderr); }

  bool graph_ = false;
  bool kernels_ = false;
  bool loops_ = false;
  bool llvm_ = false;
};

}  // namespace smelt::runtime
