#include <cstring>
#include <smelt/backend/backend.hpp>
#include <smelt/backend/cpu/thread_pool.hpp>
#include <smelt/core/clock.hpp>

#include "bench/cases.hpp"
#include "bench/check.hpp"
#include "bench/field.hpp"
#include "commands.hpp"
#include "output.hpp"
#include "runner.hpp"

namespace smelt::command {
namespace {

struct Measurement {
  double seconds = 0;
  double copy_seconds = 0;
  double bytes = 0;
  std::int64_t kernels = 0;
  std::int64_t checked = 0;
};

/// Reads half of its bytes and writes the other half: with a piece for each thread, or by the GPU's driver.
class PlainCopy {
 public:
  PlainCopy(double bytes, Device device)
      : backend_(backend::backend_of(device)),
        size_(std::max(static_cast<std::int64_t>(bytes / 2), std::int64_t{1})),
        source_(core::allocate_array(DType::u8, {size_}, device)),
        destination_(core::allocate_array(DType::u8, {size_}, device)) {
    // Pages that were never written would all be one page.
    backend_.clear(source_->data, size_);
    run();
  }

  void run() const {
    // Waking the other threads would take longer.
    constexpr std::int64_t least_shared = 1 << 17;
    if (source_->device.is_cuda() || size_ < least_shared) return backend_.copy(*destination_, *source_, size_);
    const int threads = backend_.description().processors;
    backend::cpu::ThreadPool::instance(threads).run(threads, [&](std::int64_t first, std::int64_t end, int) {
      const std::int64_t start = size_ * first / threads;
      std::memcpy(destination_->data + start, source_->data + start, size_ * end / threads - start);
    });
  }

 private:
  backend::Backend& backend_;
  std::int64_t size_;
  core::ArrayHandle source_;
  core::ArrayHandle destination_;
};

/// The two take turns, so that whatever else the machine does slows both alike.
void time_by_turns(const Runner& runner, Device device, int repeat, Measurement& measurement) {
  constexpr double turn_seconds = 0.025;
  constexpr double all_seconds = 0.5;
  constexpr int least_runs = 3;
  const PlainCopy copy(measurement.bytes, device);
  std::vector<double> runs;
  std::vector<double> copies;
  const auto take_turn = [&](std::vector<double>& seconds, std::size_t most, core::FunctionRef<void()> work) {
    const double end = core::now() + turn_seconds;
    do {
      seconds.push_back(backend::backend_of(device).time(work));
    } while (seconds.size() < most && core::now() < end);
  };
  const double end = core::now() + all_seconds;
  const std::int64_t launched = stats().kernels_launched;
  while (repeat > 0 ? std::ssize(runs) < repeat : runs.size() < least_runs || core::now() < end) {
    take_turn(runs, repeat > 0 ? repeat : SIZE_MAX, [&] { runner.run(); });
    take_turn(copies, SIZE_MAX, [&] { copy.run(); });
  }
  measurement.kernels = (stats().kernels_launched - launched) / std::ssize(runs);
  measurement.seconds = median(runs);
  measurement.copy_seconds = median(copies);
}

double bytes_in(DType dtype, const Shape& shape) { return static_cast<double>(shape.numel() * size_of(dtype)); }

std::vector<AnyExpression> apply_operator(const Case& one, Device device) {
  std::vector<AnyExpression> inputs;
  std::vector<std::string> names;
  for (const std::optional<CaseTensor>& input : one.inputs) {
    AnyExpression& given = inputs.emplace_back();
    names.push_back(input ? input->name : "null");
    if (!input) continue;
    const AnyTensor tensor = make_tensor(*input).to(device);
    given = input->is_initializer ? constant(tensor) : AnyExpression(tensor);
  }
  OnnxOperatorOptions options = one.options;
  for (const auto& [name, tensor] : one.tensor_attributes) options.attributes.emplace(name, make_tensor(tensor));
  try {
    return apply_onnx(one.op, inputs, options);
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    // A tool that sorts a file's keys changes its meaning.
    core::fail("{} (the inputs count in the file's order: {})", error.what(), joined(names));
  }
}

/// The outputs that the case keeps, as it declares them.
std::vector<AnyExpression> express(const Case& one, Device device) {
  std::vector<AnyExpression> outputs = apply_operator(one, device);
  if (one.outputs.empty()) return outputs;
  std::vector<AnyExpression> kept;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!one.outputs[i]) continue;
    const CaseTensor& declared = *one.outputs[i];
    if (outputs[i].dtype() != declared.dtype || outputs[i].shape() != declared.shape) {
      core::fail("outputs.{} is declared as {} {}, but {} gives {} {}", declared.name, declared.dtype, declared.shape,
                 one.op, outputs[i].dtype(), outputs[i].shape());
    }
    kept.push_back(outputs[i]);
  }
  if (kept.empty()) core::fail("all of its outputs are left out");
  return kept;
}

Measurement measure(const Case& one, Device device, int repeat) {
  const std::vector<AnyExpression> outputs = express(one, device);
  const Runner runner(outputs);
  Measurement measurement{.checked = check_results(outputs, runner.results())};
  for (const auto& input : one.inputs) measurement.bytes += input ? bytes_in(input->dtype, input->shape) : 0;
  for (const AnyExpression& output : outputs) measurement.bytes += bytes_in(output.dtype(), output.shape());
  measurement.bytes = one.bytes.value_or(measurement.bytes);
  time_by_turns(runner, device, repeat, measurement);
  return measurement;
}

/// In 10^9 a second. A clock may see no time pass.
double rate(double amount, double seconds) { return 1e-9 * amount / std::max(seconds, 1e-9); }

Json as_json(const Case& one, const Measurement& measured) {
  Json row;
  row["name"] = one.name;
  row["median_ms"] = 1e3 * measured.seconds;
  row["gb_per_s"] = rate(measured.bytes, measured.seconds);
  row["copy_gb_per_s"] = rate(measured.bytes, measured.copy_seconds);
  if (one.flops) row["gflop_per_s"] = rate(*one.flops, measured.seconds);
  row["kernels"] = measured.kernels;
  row["checked"] = measured.checked;
  return row;
}

class Table {
 public:
  explicit Table(const std::vector<Case>& cases) {
    for (const Case& one : cases) width_ = std::max(width_, one.name.size());
  }

  void print_heading() const {
    say("{:<{}}  {:>10} {:>8} {:>10} {:>8} {:>8} {:>8}", "case", width_, "median ms", "GB/s", "copy GB/s", "GFLOP/s",
        "kernels", "checked");
  }

  void print_row(const Case& one, const Measurement& measured) const {
    say("{:<{}}  {:10.4f} {:8.2f} {:10.2f} {:>8} {:8} {:8}", one.name, width_, 1e3 * measured.seconds,
        rate(measured.bytes, measured.seconds), rate(measured.bytes, measured.copy_seconds),
        one.flops ? core::format("{:.1f}", rate(*one.flops, measured.seconds)) : "-", measured.kernels,
        measured.checked);
    std::fflush(stdout);
  }

 private:
  std::size_t width_ = 4;
};

/// The cases that have one of the `wanted` labels, or all if none is wanted.
void keep_only(std::vector<Case>& cases, const std::vector<std::string>& wanted, const std::string& what,
               core::FunctionRef<std::vector<std::string>(const Case&)> labels_of) {
  if (wanted.empty()) return;
  std::vector<std::string> known;
  std::erase_if(cases, [&](const Case& one) {
    bool is_wanted = false;
    for (const std::string& label : labels_of(one)) {
      if (std::ranges::find(known, label) == known.end()) known.push_back(label);
      is_wanted = is_wanted || std::ranges::find(wanted, label) != wanted.end();
    }
    return !is_wanted;
  });
  for (const std::string& label : wanted) {
    if (std::ranges::find(known, label) != known.end()) continue;
    core::fail("{} '{}'; there {}", what, label, known.empty() ? "is none" : "are " + joined(known));
  }
}

}  // namespace

void run_cases(const BenchOptions& options, Device device, const ReportOptions& report) {
  std::vector<Case> cases = read_cases(options.path);
  keep_only(cases, options.presets, core::format("'{}' has no preset", options.path),
            [](const Case& one) { return one.presets; });
  keep_only(cases, options.names, core::format("'{}' has no case", options.path),
            [](const Case& one) { return std::vector{one.name}; });
  note("{} on {}, {}", count_of(cases.size(), "case"), device, backend::backend_of(device).description().model);

  const Table table(cases);
  if (!report.json) table.print_heading();
  Json rows = Json::array();
  std::size_t failures = 0;
  for (const Case& one : cases) {
    try {
      const Measurement measured = measure(one, device, report.repeat);
      if (measured.checked == 0) note("{}: not checked: it is empty, random, or too much to interpret", one.place);
      if (!report.json) table.print_row(one, measured);
      rows.push_back(as_json(one, measured));
    } catch (const Error& error) {
      ++failures;
      note("{}: {}", one.place, error.what());
      rows.push_back({{"name", one.name}, {"error", error.what()}});
    }
  }
  if (report.json) say("{}", rows.dump(1, ' ', false, Json::error_handler_t::replace));
  if (failures > 0) core::fail("{} of {} failed", failures, count_of(cases.size(), "case"));
}

}  // namespace smelt::command
