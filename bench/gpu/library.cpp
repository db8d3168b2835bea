// Smelt's side of the GPU suite, behind a C interface for library.py. It holds one case at a time, whose memory the
// caller owns. Each function returns JSON: an object, which after a failure has the message under "error".
#include <algorithm>
#include <chrono>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>

#include "operators.hpp"

namespace sm = smelt;
using nlohmann::json;

namespace {

/// Queues one run of the plan, on tensors that are already wrapped.
using Run = std::function<void()>;

struct Prepared {
  std::function<Run(std::span<void* const> inputs, void* result, sm::Stream stream)> bind;
  std::size_t inputs = 0;
  std::int64_t launches = 0;
};

Prepared current;

template <class Function>
auto with_type(const json& operand, const Function& function) {
  if (operand.at("dtype") == "f16") return function(sm::Float16{});
  if (operand.at("dtype") == "bf16") return function(sm::BFloat16{});
  if (operand.at("dtype") == "i8") return function(std::int8_t{});
  if (operand.at("dtype") == "u8") return function(std::uint8_t{});
  return function(float{});
}

template <class T>
sm::Tensor<T> wrap(const json& operand) {
  using Extents = std::vector<std::int64_t>;
  return sm::wrap(std::bit_cast<T*>(operand.at("address").get<std::uintptr_t>()), operand.at("shape").get<Extents>(),
                  {.device = sm::Device::cuda(), .strides = operand.at("strides").get<Extents>()});
}

template <class T>
sm::Tensor<T> moved(const sm::Tensor<T>& example, void* address) {
  return sm::wrap(static_cast<T*>(address), example.shape(),
                  {.device = example.device(), .strides = example.strides()});
}

json candidates_of(const sm::KernelInfo& kernel) {
  json candidates = json::array();
  if (!kernel.tuning) return candidates;
  for (const sm::TuningCandidate& candidate : kernel.tuning->candidates) {
    const bool is_winner = candidates.size() == kernel.tuning->winner;
    candidates.push_back({{"schedule", candidate.schedule},
                          {"outcome", sm::to_string(candidate.outcome)},
                          {"seconds", candidate.seconds},
                          {"is_winner", is_winner}});
  }
  return candidates;
}

/// Makes `current` a plan with one argument for each input.
template <class T, std::size_t... positions>
sm::Explanation compile_case(const json& description, std::index_sequence<positions...>) {
  suite::Operator<T> function{
      description.at("operator"), description.at("options"), {}, description.at("channels_last")};
  for (const json& operand : description.at("constants")) {
    function.weights.tensors[operand.at("name")] =
        with_type(operand, [&]<class Element>(Element) -> suite::AnyTensor { return wrap<Element>(operand); });
  }
  const std::array examples{wrap<T>(description.at("inputs").at(positions))...};
  sm::Shape shape;
  const auto plan = sm::compile(
      [&](const auto&... inputs) {
        sm::Lazy<T> result = function({inputs...});
        shape = result.shape();
        return result;
      },
      examples[positions]...);
  if (shape.numel() != description.at("result_count")) throw sm::Error(fmt::format("the result is {}", shape));

  // With a workspace of its own, a run allocates nothing and can be captured in a graph.
  const sm::Device device = sm::Device::cuda();
  const auto workspace = sm::empty<std::uint8_t>({plan.workspace_bytes()}, {.device = device});
  current.inputs = sizeof...(positions);
  current.bind = [=](std::span<void* const> addresses, void* address, sm::Stream stream) -> Run {
    const auto inputs = std::make_tuple(moved(examples[positions], addresses[positions])...);
    const auto result = sm::wrap(static_cast<T*>(address), shape, {.device = device});
    const sm::RunOptions options{stream, {workspace.data(), static_cast<std::size_t>(workspace.numel())}};
    return [=] { plan.run(inputs, result, options); };
  };
  sm::synchronize(device);
  return sm::explain(plan);
}

template <class T, std::size_t count = 1>
sm::Explanation compile_case(const json& description) {
  constexpr std::size_t most_inputs = sm::FloatElement<T> ? 4 : 1;
  if (description.at("inputs").size() == count) return compile_case<T>(description, std::make_index_sequence<count>());
  if constexpr (count < most_inputs) return compile_case<T, count + 1>(description);
  throw sm::Error(fmt::format("a case has 1 to {} inputs", most_inputs));
}

Run bind_current(void* const* inputs, std::size_t count, void* result, sm::Stream stream) {
  if (!current.bind) throw sm::Error("no case is prepared");
  if (count != current.inputs) throw sm::Error(fmt::format("the case has {} inputs, not {}", current.inputs, count));
  return current.bind({inputs, count}, result, stream);
}

/// The microseconds for each of some runs in a row: until the last is queued, and until it has finished.
struct Burst {
  double queued = 0;
  double finished = 0;
};

Burst time_burst(const Run& queue_run, std::int64_t runs, sm::Stream stream) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  const auto so_far = [&] { return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / runs; };
  for (std::int64_t i = 0; i < runs; ++i) queue_run();
  const double queued = so_far();
  const sm::StreamScope scope(sm::Device::cuda(), stream);
  sm::synchronize(sm::Device::cuda());
  return {queued, so_far()};
}

/// Warms the plan, and gives how many of its runs take about as long as one measurement should.
std::int64_t affordable_runs(const Run& queue_run, sm::Stream stream) {
  constexpr double budget_microseconds = 50'000;
  time_burst(queue_run, 1, stream);
  const double runs = budget_microseconds / time_burst(queue_run, 2, stream).finished;
  return static_cast<std::int64_t>(std::clamp(runs, 3.0, 1000.0));
}

const char* answer(const std::function<json()>& work) {
  static std::string text;
  try {
    text = work().dump();
  } catch (const std::exception& error) {
    text = json{{"error", error.what()}}.dump();
  }
  return text.c_str();
}

}  // namespace

extern "C" {

/// Compiles a case, and does its work on constants.
const char* prepare(const char* case_text) {
  return answer([&] {
    current = {};
    const json description = json::parse(case_text);
    sm::allow_tf32(description.at("options").contains("tf32"));
    const sm::Explanation explanation =
        with_type(description.at("inputs").at(0), [&]<class T>(T) { return compile_case<T>(description); });
    json schedules = json::array();
    json candidates = json::array();
    for (const sm::KernelInfo& kernel : explanation.kernels) {
      schedules.push_back(kernel.family + ": " + kernel.schedule);
      candidates.push_back(candidates_of(kernel));
      current.launches += kernel.launches * kernel.steps;
    }
    return json{{"schedules", schedules}, {"candidates", candidates}};
  });
}

const char* run(void* const* inputs, std::size_t count, void* result, sm::Stream stream) {
  return answer([&] {
    bind_current(inputs, count, result, stream)();
    return json::object();
  });
}

/// The host's time for a warm run: the median over bursts, each of which finds the stream idle.
const char* time_host(void* const* inputs, std::size_t count, void* result, sm::Stream stream) {
  return answer([&] {
    // A launch blocks when about a thousand are waiting.
    constexpr std::int64_t most_launches = 256;
    const Run queue_run = bind_current(inputs, count, result, stream);
    const std::int64_t runs = affordable_runs(queue_run, stream);
    const std::int64_t fitting = most_launches / std::max<std::int64_t>(current.launches, 1);
    const std::int64_t burst = std::clamp<std::int64_t>(std::min(runs / 5, fitting), 1, 16);
    std::vector<double> samples(runs / burst);
    for (double& sample : samples) sample = time_burst(queue_run, burst, stream).queued;
    std::ranges::sort(samples);
    return json{{"microseconds", samples[samples.size() / 2]}};
  });
}

/// The wall time for each of many runs in a row, with one synchronisation at the end; and for one run and its wait.
const char* time_plain(void* const* inputs, std::size_t count, void* result, sm::Stream stream) {
  return answer([&] {
    const Run queue_run = bind_current(inputs, count, result, stream);
    const std::int64_t runs = affordable_runs(queue_run, stream);
    std::vector<double> alone(runs);
    for (double& sample : alone) sample = time_burst(queue_run, 1, stream).finished;
    std::ranges::sort(alone);
    return json{{"plain_microseconds", time_burst(queue_run, runs, stream).finished},
                {"latency_microseconds", alone[runs / 2]}};
  });
}
}
