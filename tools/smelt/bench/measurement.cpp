#include "bench/measurement.hpp"

#include <cstring>
#include <smelt/backend/backend.hpp>
#include <smelt/backend/cpu/thread_pool.hpp>
#include <smelt/core/clock.hpp>

#include "bench/check.hpp"
#include "output.hpp"
#include "runner.hpp"

namespace smelt::command {
namespace {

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

}  // namespace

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

}  // namespace smelt::command
