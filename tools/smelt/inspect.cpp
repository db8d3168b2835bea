// `explain` and `ptx`.
#include <smelt/core/text.hpp>

#include "commands.hpp"
#include "model.hpp"
#include "numbered_files.hpp"
#include "output.hpp"

namespace smelt::command {
namespace {

/// A label for Graphviz, with each line at the left.
std::string label_of(const std::vector<std::string>& lines) {
  std::string label = "\"";
  for (const std::string& line : lines) {
    for (const char c : line) label.append(c == '"' || c == '\\' ? "\\" : "").push_back(c);
    label += "\\l";
  }
  return label + '"';
}

void print_dot(const Explanation& explanation) {
  say("digraph kernels {{\n  node [shape=box];");
  int number = 0;
  for (const KernelInfo& kernel : explanation.kernels) {
    std::vector<std::string> lines{
        core::format("{}. {}", ++number, kernel.operators.empty() ? "copy" : joined(kernel.operators, " + ")),
        core::format("{} -> {} {}", kernel.family, kernel.dtype, kernel.shape)};
    if (kernel.steps > 1) lines.push_back(core::format("in each of {} steps", kernel.steps));
    if (!kernel.fusion_barrier.empty()) lines.push_back("fusion stops: " + kernel.fusion_barrier);
    say("  k{} [label={}];", number, label_of(lines));
    for (const int producer : kernel.producers) say("  k{} -> k{};", producer + 1, number);
  }
  say("}}");
}

std::string_view entry_of(std::string_view ptx) {
  core::take_until(ptx, ".entry ");
  return core::take_until(ptx, "(");
}

}  // namespace

void explain_model(const ModelOptions& model, Device device, bool as_dot) {
  Explanation explanation = explain(described_outputs(model, device));
  if (as_dot) return print_dot(explanation);
  // A network's untried candidates would bury all else.
  for (KernelInfo& kernel : explanation.kernels) {
    if (kernel.tuning && kernel.tuning->mode == TuneMode::off) kernel.tuning->candidates.clear();
  }
  say("{}", explanation);
}

void write_ptx(const ModelOptions& model, const std::string& architecture, const std::string& folder) {
  NumberedFiles files(folder, "ptx");
  const std::vector<std::string> modules = emit_ptx(described_outputs(model, Device::cpu()), architecture);
  for (const std::string& ptx : modules) files.add().write(ptx);
  files.commit();
  for (std::size_t i = 0; i < modules.size(); ++i) say("{}: {}", files.path_of(i), entry_of(modules[i]));
}

}  // namespace smelt::command
