// The `smelt` program: its options, and its exit status. See docs/command.md.
#include <CLI/CLI.hpp>
#include <csignal>
#include <cstring>
#include <smelt/runtime/targets.hpp>

#include "commands.hpp"
#include "model.hpp"
#include "output.hpp"

namespace smelt::command {
namespace {

/// Has a value checked by what will later read it, so that a bad one is bad usage.
template <class Reader>
CLI::Validator read_by(Reader read) {
  const auto check = [read](const std::string& text) -> std::string {
    try {
      read(text);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  };
  return {check, ""};
}

void take_count(CLI::Option* option, int most) { option->type_name("N")->check(CLI::Range(1, most).description("")); }

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "smelt " SMELT_COMMAND_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Each command takes --help. The status is 0 for success, 1 for a bad input or a failed run, and 2\n"
        "for bad usage.");
    add_run();
    add_profile();
    add_bench();
    add_explain();
    add_ptx();
    add_tune();
    add_cache();
    app_.add_subcommand("doctor", "Show the LLVM, driver, devices and cache found, and how to get what is missing")
        ->callback(examine_machine);
  }

  int execute(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : bad_usage;
    }
    // CLI11 could require a command, but would then not name one that is misspelt.
    const CLI::App* chosen = &app_;
    while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
    if (chosen->get_subcommands(nullptr).empty()) return 0;
    std::fputs(app_.help().c_str(), stderr);
    return bad_usage;
  }

 private:
  static constexpr int bad_usage = 2;

  void add_run() {
    CLI::App& run = *app_.add_subcommand("run", "Run an ONNX model on .npy files, and time it");
    add_model(run);
    run.add_option("--output", folder_, "Where to write 0.npy, 1.npy, ... in the order of the outputs")
        ->type_name("DIR")
        ->required();
    add_device(run);
    add_report(run, "Warm runs to time; by default 10, or as many as fit in a second",
               "Print kernels, compiled, first_ms and median_ms as JSON");
    run.callback([this] { run_model(model_, folder_, use_device(), report_); });
  }

  void add_profile() {
    CLI::App& command = *app_.add_subcommand("profile", "Time each kernel of an ONNX model on .npy files");
    add_model(command);
    add_device(command);
    add_report(command, "How often to time each kernel; by default 3, and on a CPU more for up to a second",
               "Print a JSON list, slowest first, with name, ms, flops and bytes");
    command.add_option("--trace", trace_, "Also write a Chrome trace, for Perfetto")->type_name("FILE");
    command.callback([this] { profile_model(model_, use_device(), report_, trace_); });
  }

  void add_bench() {
    CLI::App& bench = *app_.add_subcommand("bench", "Check and time the cases of an ONNX operator, beside a copy");
    bench.add_option("cases", bench_.path, "A case file")->type_name("CASES.json")->required();
    bench.add_option("--preset", bench_.presets, "Only the cases of this preset")->type_name("NAME");
    bench.add_option("--case", bench_.names, "Only the case of this name")->type_name("NAME");
    add_device(bench);
    add_report(bench, "Runs to time; by default as many as fit in a quarter of a second, and at least 3",
               "Print a JSON list with name, median_ms, gb_per_s and copy_gb_per_s");
    bench.callback([this] { run_cases(bench_, use_device(), report_); });
  }

  void add_explain() {
    CLI::App& explain = *app_.add_subcommand("explain", "Show the kernels, what each fused, and why fusion stopped");
    add_described_model(explain);
    add_device(explain);
    explain.add_flag("--dot", as_dot_, "Print a graph for Graphviz");
    explain.callback([this] { explain_model(model_, use_device(), as_dot_); });
  }

  void add_ptx() {
    CLI::App& ptx = *app_.add_subcommand("ptx", "Write each kernel's PTX; it needs no GPU");
    add_described_model(ptx);
    ptx.add_option("--arch", gpu_, "A GPU's architecture, such as sm_80")
        ->type_name("ARCH")
        ->required()
        ->check(read_by(target::gpu_target));
    ptx.add_option("--output", folder_, "Where to write 0.ptx, 1.ptx, ...")->type_name("DIR")->required();
    add_precision(ptx);
    ptx.callback([this] { write_ptx(model_, gpu_, folder_); });
  }

  void add_tune() {
    CLI::App& tune = *app_.add_subcommand("tune", "Time every schedule of each kernel, and store the winners");
    add_described_model(tune);
    add_device(tune);
    tune.callback([this] { tune_model(model_, use_device()); });
  }

  void add_cache() {
    CLI::App& cache = *app_.add_subcommand("cache", "List, clear, warm or export the cache in SMELT_CACHE_DIR");
    cache.require_subcommand(0, 1);
    cache.add_subcommand("list", "List the code and the tuning results")->callback(show_cache);
    cache.add_subcommand("clear", "Remove the code and the tuning results")->callback(empty_cache);

    CLI::App& warm = *cache.add_subcommand("warm", "Compile a model for a CPU or GPU that need not be present");
    add_described_model(warm);
    warm.add_option("--arch", architectures_,
                    "x86-64-v2, x86-64-v3, x86-64-v4 or aarch64, with any extensions as in aarch64+dotprod; or a "
                    "GPU's, such as sm_80")
        ->type_name("ARCH")
        ->required()
        ->check(read_by(target::named_target));
    take_count(warm.add_option("--processors", processors_,
                               "Threads or multiprocessors to divide work for; by default 16, 108, or 132 for sm_90a"),
               runtime::most_processors);
    add_precision(warm);
    warm.callback([this] { warm_model(model_, architectures_, processors_); });

    CLI::App& deploy = *cache.add_subcommand("export", "Copy the cache to a folder from which models run without LLVM");
    deploy.add_option("folder", folder_, "A new or empty folder")->type_name("DIR")->required();
    deploy.callback([this] { write_export(folder_); });
  }

  void add_model(CLI::App& command) {
    command.add_option("model", model_.path, "The model")->type_name("MODEL.onnx")->required();
    command.add_option("--input", model_.files, "An input; those without a name bind in order")
        ->type_name("[NAME=]FILE.npy");
  }

  /// For a command that runs nothing, and so needs only the inputs' shapes.
  void add_described_model(CLI::App& command) {
    add_model(command);
    command.add_option("--size", model_.sizes, "A symbolic size, such as batch=8")
        ->type_name("SYMBOL=N")
        ->check(read_by(parse_size));
    command.add_option("--shape", model_.shapes, "An input's shape, such as images=8x3x224x224")
        ->type_name("[NAME=]SHAPE")
        ->check(read_by(parse_shape));
  }

  void add_device(CLI::App& command) {
    command.add_option("--device", device_, "cpu, cuda or cuda:N; by default SMELT_DEVICE, or cpu")
        ->type_name("DEVICE")
        ->check(read_by(Device::parse));
    take_count(
        command.add_option("--threads", threads_, "CPU threads; by default SMELT_THREADS, or all that are allowed"),
        1024);
    add_precision(command);
  }

  static void add_precision(CLI::App& command) {
    command
        .add_option_function<std::string>(
            "--precision", [](const std::string& name) { set_precision(parse_precision(name)); },
            "exact, fast for Winograd's algorithm and TF32, or bf16 for products in that type too; by default "
            "SMELT_PRECISION, or exact")
        ->type_name("PRECISION")
        ->check(read_by(parse_precision));
  }

  void add_report(CLI::App& command, const char* repeat_help, const char* json_help) {
    take_count(command.add_option("--repeat", report_.repeat, repeat_help), 10'000'000);
    command.add_flag("--json", report_.json, json_help);
  }

  /// The library reads these variables on first use, which is yet to come.
  Device use_device() const {
    if (threads_ > 0) setenv("SMELT_THREADS", std::to_string(threads_).c_str(), 1);
    if (!device_.empty()) setenv("SMELT_DEVICE", device_.c_str(), 1);
    return Device::by_default();
  }

  CLI::App app_{"Runs, times, explains and compiles ONNX models with Smelt's fusing JIT.", "smelt"};
  ModelOptions model_;
  BenchOptions bench_;
  ReportOptions report_;
  std::string folder_;
  std::optional<std::string> trace_;
  std::string device_;
  std::string gpu_;
  std::vector<std::string> architectures_;
  int threads_ = 0;
  int processors_ = 0;
  bool as_dot_ = false;
};

}  // namespace
}  // namespace smelt::command

int main(int argc, char** argv) {
  using smelt::command::note;
  // A write beyond the limit on a file's size then fails like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = smelt::command::CommandLine().execute(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    note("cannot write to standard output: {}", std::strerror(errno));
  } catch (const std::bad_alloc&) {
    note("out of memory");
  } catch (const std::exception& error) {
    note("{}", error.what());
  }
  return 1;
}
