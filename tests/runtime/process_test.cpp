// What shows only across processes: tuning results on disk, and libraries that are missing. Each test runs this program
// again, on one of the hidden cases at the end.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <smelt/nn.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/own_cache.hpp"
#include "support/reference.hpp"
#include "support/sandbox.hpp"

namespace sm = smelt;

namespace {

Verdict multiply(std::int64_t rows, std::int64_t columns) {
  const auto product = sm::matmul(sm::ones<float>({rows, 300}), sm::constant(sm::ones<float>({300, columns})));
  return same(product, sm::full<float>({rows, columns}, 300));
}

/// For a child whose results are all one number.
void report_schedule(const auto& expression, double each) {
  report([&] { return same(expression, mapped(Values(expression), [&](double) { return each; })); });
  const sm::KernelInfo kernel = sm::explain(expression).kernels.at(0);
  fmt::print("{}\n", kernel.schedule);
  if (!kernel.tuning) return;
  for (const sm::TuningCandidate& candidate : kernel.tuning->candidates) {
    if (candidate.seconds > 0 && candidate.schedule.find("consumers") != std::string::npos)
      fmt::print("timed an unproven candidate\n");
  }
}

/// Holds one of each thing that owns memory or code, and uses them all in its destructor.
struct Survivor {
  void fill() {
    x = sm::ones<float>({1, 2});
    expression = x * sm::constant(x + 1);
    layer.emplace(2, 1);
    layer->weight.assign(3);
    layer->bias.assign(1);
    plan = sm::compile([&](const sm::Lazy<float>& input) { return (*layer)(input); }, x);
    borrowed = sm::wrap(x.data(), x.shape(), {.device = x.device(), .owner = std::make_shared<sm::Tensor<float>>(x)});
    REQUIRE(result() == 13);
  }

  float result() const { return plan(expression).item() * borrowed.to_vector()[0]; }

  ~Survivor() {
    try {
      if (x.defined()) fmt::print("{} gives {}.\n", name, result());
    } catch (const sm::Error& error) {
      const std::string_view message = error.what();
      fmt::print("{} is refused{}.\n", name, message.substr(message.rfind(',')));
    }
  }

  const char* name;
  sm::Tensor<float> x = {};
  sm::Tensor<float> borrowed = {};
  sm::Lazy<float> expression = {};
  sm::Plan<sm::Tensor<float>(sm::Tensor<float>)> plan = {};
  std::optional<sm::nn::Linear<float>> layer = {};
};

Survivor global_survivor{"a global"};

}  // namespace

TEST_CASE("a second process compiles nothing, tunes nothing and needs no LLVM") {
  const std::string device = GENERATE("SMELT_DEVICE=cpu", "SMELT_DEVICE=cuda");
  const Sandbox sandbox;
  CHECK_THAT(sandbox.run(device, "large"), mentions("tuned 1.") && !mentions("compiled 0"));
  CHECK_THAT(sandbox.run(device + no_llvm, "large"), mentions("compiled 0, tuned 0."));
  CHECK_THAT(sandbox.run(device, "similar"), mentions("tuned 0."));
}

TEST_CASE("with tuning off, nothing is timed") {
  CHECK_THAT(Sandbox().run("SMELT_TUNE=off", "large"), mentions("tuned 0."));
}

TEST_CASE("full tuning improves on a quick result, and quick tuning takes a full one") {
  const Sandbox quick_first;
  CHECK_THAT(quick_first.run("", "large"), mentions("tuned 1."));
  CHECK_THAT(quick_first.run("SMELT_TUNE=full", "large"), mentions("tuned 1."));
  const Sandbox full_first;
  CHECK_THAT(full_first.run("SMELT_TUNE=full", "large"), mentions("tuned 1."));
  CHECK_THAT(full_first.run("", "large"), mentions("tuned 0."));
}

TEST_CASE("kernels that no GPU has run are used only by full tuning and for a named architecture") {
  const auto on_hopper = [](const std::string& variables) { return on_simulator("PTXSIM_ARCH=sm_90 " + variables); };
  const auto [child, unproven] =
      GENERATE(table<std::string, std::string>({{"attention", "cores by wgmma"}, {"tf32", "TF32 by wgmma"}}));
  const auto timed = mentions("timed an unproven candidate");
  const Sandbox sandbox;
  CHECK_THAT(sandbox.run(on_hopper("SMELT_TUNE=quick SMELT_GPU=sm_90a"), child), timed);
  CHECK_THAT(sandbox.run(on_hopper("SMELT_TUNE=quick"), child), !mentions(unproven) && !timed);
  CHECK_THAT(sandbox.run(on_hopper("SMELT_TUNE=off SMELT_GPU=sm_90a"), child), mentions(unproven));
  if (child != "attention") return;
  CHECK_THAT(sandbox.run(on_hopper("SMELT_TUNE=off SMELT_GPU=sm_90"), child), !mentions(unproven));
  CHECK_THAT(sandbox.run(on_hopper("SMELT_TUNE=full SMELT_LOG=info"), child), timed && !mentions("rejected"));
}

TEST_CASE("a chain on wgmma is unproven too, and runs from an export of the run that asked for it") {
  const std::string hopper = on_simulator("PTXSIM_ARCH=sm_90 SMELT_TUNE=off ");
  const auto unproven = mentions("blocks; then");
  CHECK_THAT(Sandbox().run(hopper, "chain"), !unproven);
  const Sandbox sandbox;
  CHECK_THAT(sandbox.run(hopper + "SMELT_TUNE=full", "chain"), unproven);
  const OwnCache own;
  sm::set_cache_folder(sandbox.cache());
  sm::export_cache(own.exported);
  CHECK_THAT(sandbox.run(hopper + no_llvm + " SMELT_CACHE_DIR=" + own.exported, "chain"),
             mentions("compiled 0, tuned 0."));
}

TEST_CASE("what is missing or misconfigured is named") {
  const auto [variables, message] = GENERATE(table<std::string, std::string>({
      {no_llvm, "cannot open the LLVM that SMELT_LLVM names: /nowhere/libLLVM.so"},
      {no_llvm, "and is not an export"},
      {"SMELT_LLVM=libm.so.6", "libm.so.6 is not LLVM 19 or newer"},
      {"SMELT_DEVICE=cuda SMELT_CUDA_DRIVER=/nowhere/libcuda.so",
       "cannot open the CUDA driver that SMELT_CUDA_DRIVER names"},
      {"SMELT_DEVICE=cuda SMELT_CUDA_DRIVER=libm.so.6", "libm.so.6 is not a CUDA driver"},
      {on_simulator("PTXSIM_DEVICES=0"), "CUDA_ERROR_NO_DEVICE"},
      {on_simulator("PTXSIM_ARCH=sm_80 PTXSIM_DRIVER_VERSION=10020"), "needs PTX 7.0, but the driver is for CUDA 10.2"},
      {"SMELT_DEVICE=gpu", "SMELT_DEVICE: 'gpu' is not a device"},
      {"SMELT_THREADS=0", "SMELT_THREADS is '0'"},
      {"SMELT_TUNE=fast", "SMELT_TUNE is 'fast'"},
      {"SMELT_TUNE_ANCHORING=3", "SMELT_TUNE_ANCHORING is '3'"},
      {"SMELT_LOG=loud", "SMELT_LOG is 'loud'"},
      {on_simulator("SMELT_GPU=z80"), "SMELT_GPU: 'z80' is not a GPU architecture"},
      {on_simulator("PTXSIM_ARCH=sm_89 SMELT_GPU=sm_90a"), "SMELT_GPU is 'sm_90a', but this GPU is sm_89"},
      {"SMELT_CPU=z80", "SMELT_CPU is 'z80'"},
  }));
  CHECK_THAT(Sandbox().run(variables), mentions("error: ") && mentions(message));
}

TEST_CASE("PTX is emitted without a driver, whatever the default device is") {
  CHECK_THAT(Sandbox().run("SMELT_DEVICE=cuda SMELT_CUDA_DRIVER=/nowhere/libcuda.so", "emit"),
             mentions(".target sm_80"));
}

TEST_CASE("the library prints only when asked") {
  CHECK_THAT(Sandbox().run(""), !mentions("smelt:"));
  CHECK_THAT(Sandbox().run("SMELT_LOG=info"), mentions("smelt: compiled"));
}

TEST_CASE("a child of a fork evaluates, though another thread was evaluating") {
  const auto x = sm::ones<float>({1 << 18});
  const auto is_right = [&] { return sm::eval(sm::sum(x)).item() == 1 << 18; };
  REQUIRE(is_right());
  std::atomic<bool> is_done = false;
  std::thread other([&] {
    while (!is_done) sm::eval(x.select(0, 0) + 1);
  });
  int failures = 0;
  for (int round = 0; round < 100; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(10);
      _exit(is_right() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    failures += status != 0;
  }
  is_done = true;
  other.join();
  CHECK(failures == 0);
}

TEST_CASE("compiling while the process exits is an error, not a crash") {
  CHECK_THAT(Sandbox().run("", "exit"), mentions("error: a new kernel cannot be compiled while the process exits"));
}

TEST_CASE(
    "tensors, expressions, plans and modules are used and destroyed after main, until a GPU's driver shuts down") {
  const std::string device = GENERATE("cpu", "cuda");
  const std::string output = Sandbox().run("SMELT_DEVICE=" + device, "survivors");
  CHECK_THAT(output, mentions("a thread's own gives 13.") && mentions("the main thread's own gives 13."));
  for (const std::string name : {"a global", "a static"}) {
    CHECK_THAT(output, mentions(name + (device == "cpu" ? " gives 13."
                                                        : " is refused, tensors and plans can only be dropped.")));
  }
}

TEST_CASE("child: objects that were made before Smelt started", "[.][survivors]") {
  static Survivor in_function{"a static"};
  thread_local Survivor of_main_thread{"the main thread's own"};
  std::thread([] {
    thread_local Survivor of_thread{"a thread's own"};
    of_thread.fill();
  }).join();
  for (Survivor* survivor : {&global_survivor, &in_function, &of_main_thread}) survivor->fill();
}

TEST_CASE("child: a kernel that is first needed at exit", "[.][exit]") {
  std::atexit([] { report([] { return same(-sm::ones<float>({1}), {{1}, {-1}}); }); });
  report([] { return same(sm::ones<float>({3}) * 2, {{3}, {2, 2, 2}}); });
}

TEST_CASE("child: a small expression", "[.][small]") {
  report([] { return same(sm::ones<float>({3}) * 2, {{3}, {2, 2, 2}}); });
}

TEST_CASE("child: the PTX of an expression without tensors", "[.][emit]") {
  const auto squares = sm::compute({8}, [](sm::Index i) { return sm::cast<float>(i) * sm::cast<float>(i); });
  fmt::print("{}", sm::emit_ptx(squares, "sm_80").at(0));
}

TEST_CASE("child: a contraction worth tuning", "[.][large]") {
  report([] { return multiply(250, 240); });
}

TEST_CASE("child: narrow attention that is worth tuning", "[.][attention]") {
  const auto x = sm::ones<sm::Float16>({1, 256, 128});
  report_schedule(sm::scaled_dot_product_attention(x, x, x), 1);
}

TEST_CASE("child: the same for a product in TF32", "[.][tf32]") {
  const sm::PrecisionScope scope(sm::Precision::fast);
  report_schedule(sm::linear(sm::ones<float>({256, 128}), sm::ones<float>({256, 128})), 128);
}

TEST_CASE("child: a convolution and its pooling", "[.][chain]") {
  const auto x = sm::ones<sm::Float16>({1, 82, 82, 64}).permute({0, 3, 1, 2});
  const auto y = sm::conv2d(x, sm::constant(sm::ones<sm::Float16>({64, 64, 3, 3})));
  report_schedule(sm::permute(sm::max_pool2d(y, {.kernel = 2}), {0, 2, 3, 1}), 576);
}

TEST_CASE("child: another with the same autotune key", "[.][similar]") {
  report([] { return multiply(255, 224); });
}
