// Times each launch, chain and host call of an executable.
//
// A CPU's clock is read around each step of whole runs, so a kernel finds the caches as it does in use. A GPU's events
// would take longer than a short kernel, and its launches would wait for the host. So the run pauses at each step,
// which is then timed as a graph of many copies, queued behind another launch of that graph.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "smelt/core/clock.hpp"
#include "smelt/runtime/plan/executable.hpp"
#include "smelt/runtime/report/private_arguments.hpp"

namespace smelt::runtime {

/// A step, over one run.
struct StepTime {
  int kernel = -1;  // the last of a chain's, or none for a host call
  core::Vector<const Code*> codes = {};
  core::Words identity = {};  // equal for steps that do the same to other memory
  std::int64_t calls = 0;
  double seconds = 0;
};

struct RunTimes {
  core::Vector<StepTime> steps;  // in the order in which they first run
  double whole_seconds = 0;
};

class Executable::StepTimer {
 public:
  /// With `runs` of 0, it chooses how many.
  StepTimer(const Executable& executable, const PrivateArguments& arguments, std::span<const core::Number> scalars,
            int runs)
      : executable_(executable), arguments_(arguments), scalars_(scalars), runs_(runs) {}

  RunTimes time() {
    // This one warms up, and throws for a bad index as any run would.
    arguments_.reset();
    run_whole();
    backend_.synchronize_and_report();
    executable_.device_.is_cpu() ? time_on_cpu() : time_on_gpu();
    return std::move(times_);
  }

 private:
  using Samples = core::Vector<double>;
  using Work = core::FunctionRef<void(const Frame&)>;

  static constexpr int fewest_runs = 3;

  static double median(Samples samples) {
    std::sort(samples.begin(), samples.end());
    return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
  }

  void describe(const Step& step, StepTime& time) const {
    for (const Step& link : step.body) describe(link, time);
    if (step.function < 0) return;
    const Code& code = executable_.code_of(step);
    time.kernel = step.kernel;
    time.codes.push_back(&code);
    time.identity.insert(time.identity.end(), {static_cast<std::int64_t>(code.id), step.grid.tasks});
    for (const core::Number size : step.sizes) time.identity.push_back(size.bits());
  }

  int position_of(const Step& step) {
    const auto [entry, is_new] =
        positions_.try_emplace(reinterpret_cast<std::uintptr_t>(&step), static_cast<int>(times_.steps.size()));
    if (is_new) describe(step, times_.steps.emplace_back());
    return entry->second;
  }

  void run_whole() const { executable_.run(arguments_.addresses(), scalars_); }

  void with_frame(Work work) const {
    const backend::SeparateBuffers guarded(backend_, executable_.commands_.guarded_bytes);
    executable_.submit({}, guarded, executable_.commands_.workspace_bytes, [&](backend::Queue queue) {
      work({.supplied = arguments_.addresses(),
            .scalars = scalars_,
            .stream = queue.stream,
            .workspace = queue.workspace,
            .guarded = &guarded});
    });
  }

  /// Makes a run in which `launch` gets each step in turn, with its position.
  void intercept(Frame frame, core::FunctionRef<void(const Step&, const Frame&, int)> launch) {
    const auto hand_over = [&](const Step& step, Frame own) {
      own.interceptor = nullptr;
      launch(step, own, position_of(step));
    };
    const core::FunctionRef<void(const Step&, Frame)> interceptor(hand_over);
    frame.interceptor = &interceptor;
    executable_.launch_all(frame);
  }

  /// Ranks that exchange values must make equally many runs, so those cannot go by the clock.
  bool wants_more(int done, double deadline) const {
    constexpr int most_runs = 200;
    if (runs_ > 0) return done < runs_;
    return done < fewest_runs ||
           (executable_.commands_.host_calls.empty() && done < most_runs && core::now() < deadline);
  }

  void time_on_cpu() {
    const double deadline = core::now() + 1;
    core::Vector<Samples> samples;
    Samples wholes;
    for (int run = 0; wants_more(run, deadline); ++run) {
      arguments_.reset();
      wholes.push_back(backend_.time([&] { run_whole(); }));
      arguments_.reset();
      with_frame([&](const Frame& frame) {
        intercept(frame, [&](const Step& step, const Frame& own, int position) {
          if (run == 0) ++times_.steps[position].calls;
          if (position == std::ssize(samples)) samples.emplace_back();
          if (run == std::ssize(samples[position])) samples[position].push_back(0);
          const double start = core::now();
          executable_.launch(step, own);
          samples[position].back() += core::now() - start;
        });
      });
    }
    for (std::size_t position = 0; position < samples.size(); ++position) {
      times_.steps[position].seconds = median(samples[position]);
    }
    times_.whole_seconds = median(wholes);
  }

  void time_on_gpu() {
    // An update in place that is repeated may take an index out of range, which is no fault of the user's.
    constexpr std::size_t flag_bytes = sizeof(core::FaultFlags);
    const core::Buffer flags(backend_, flag_bytes);
    backend_.clear(flags.data(), flag_bytes);
    arguments_.reset();
    with_frame([&](Frame frame) {
      frame.fault_flags = reinterpret_cast<core::FaultFlags*>(flags.data());
      time_gpu_steps(frame);
      if (times_.steps.empty()) return;
      const bool is_one_graph = executable_.commands_.host_calls.empty() && executable_.launches_ <= Replay::most_nodes;
      const auto run = [&](const Frame& own) { executable_.launch_all(own); };
      times_.whole_seconds = is_one_graph ? time_in_graph(frame, executable_.launches_, run)
                                          : median_time([&] { return backend_.time([&] { run(frame); }); });
    });
    backend_.synchronize();
  }

  /// Equal steps are timed once, and so are the steps of a loop.
  void time_gpu_steps(const Frame& frame) {
    std::unordered_map<core::Words, int, core::WordsHash> firsts;
    Samples each;
    intercept(frame, [&](const Step& step, const Frame& own, int position) {
      const auto launch = [&](const Frame& given) { executable_.launch(step, given); };
      StepTime& time = times_.steps[position];
      ++time.calls;
      if (position == std::ssize(each)) each.push_back(0);
      if (step.host_call >= 0) {
        time.seconds += backend_.time([&] { launch(own); });
        return;
      }
      const auto [first, is_new] = firsts.try_emplace(time.identity, position);
      if (is_new) {
        each[position] = time_in_graph(own, 1, launch);
      } else {
        launch(own);
      }
      time.seconds += each[first->second];
    });
  }

  double median_time(core::FunctionRef<double()> measure) const {
    Samples samples;
    for (int run = 0; run < (runs_ > 0 ? runs_ : fewest_runs); ++run) samples.push_back(measure());
    return median(samples);
  }

  /// The device's time for `work`, which makes so many `launches`.
  double time_in_graph(const Frame& frame, std::int64_t launches, Work work) const {
    // Long enough for the host to queue the next graph, and to make the few microseconds between graphs negligible.
    constexpr double wanted_seconds = 1e-3;
    constexpr std::int64_t most_launches = 128;
    // The lesser of two, since the host may be interrupted in one.
    const auto time_once = [&] { return backend_.time([&] { work(frame); }); };
    const double once = std::max(std::min(time_once(), time_once()), 1e-6);
    const std::int64_t copies =
        std::min(static_cast<std::int64_t>(wanted_seconds / once), most_launches / launches) + 1;
    const auto repeat = [&](const backend::LaunchVisitor* visitor) {
      Frame own = frame;
      own.visitor = visitor;
      for (std::int64_t copy = 0; copy < copies; ++copy) work(own);
    };
    const auto graph = backend_.make_graph([&](backend::LaunchVisitor visitor) { repeat(&visitor); });
    const auto launch = [&] { graph != nullptr ? graph->launch(frame.stream) : repeat(nullptr); };
    return median_time([&] {
      launch();
      return backend_.time(launch) / static_cast<double>(copies);
    });
  }

  const Executable& executable_;
  backend::Backend& backend_ = executable_.backend_;
  const PrivateArguments& arguments_;
  std::span<const core::Number> scalars_;
  int runs_;
  std::unordered_map<std::uint64_t, int> positions_;  // of the steps in `times_`, by address
  RunTimes times_;
};

}  // namespace smelt::runtime
