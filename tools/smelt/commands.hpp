// The commands, apart from how their options are spelt. Each prints its results, and throws if it fails.
#pragma once

#include <optional>
#include <smelt/core/device.hpp>
#include <string>
#include <vector>

namespace smelt::command {

/// A model, and what is known of its inputs.
struct ModelOptions {
  std::string path;
  std::vector<std::string> files;   // [NAME=]FILE
  std::vector<std::string> shapes;  // [NAME=]2x3
  std::vector<std::string> sizes;   // SYMBOL=N
};

/// A `repeat` of 0 leaves the number of timed runs to the clock.
struct ReportOptions {
  int repeat = 0;
  bool json = false;
};

struct BenchOptions {
  std::string path;
  std::vector<std::string> presets;
  std::vector<std::string> names;
};

void run_model(const ModelOptions& model, const std::string& folder, Device device, const ReportOptions& report);
void run_cases(const BenchOptions& options, Device device, const ReportOptions& report);
void profile_model(const ModelOptions& model, Device device, const ReportOptions& report,
                   const std::optional<std::string>& trace_path);
void explain_model(const ModelOptions& model, Device device, bool as_dot);
void write_ptx(const ModelOptions& model, const std::string& architecture, const std::string& folder);
void tune_model(const ModelOptions& model, Device device);

void show_cache();
void empty_cache();
void write_export(const std::string& folder);
void warm_model(const ModelOptions& model, const std::vector<std::string>& architectures, int processors);

void examine_machine();

}  // namespace smelt::command
