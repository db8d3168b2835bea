#include <unistd.h>

#include <smelt/codegen/llvm.hpp>
#include <smelt/core/clock.hpp>
#include <smelt/core/files.hpp>
#include <smelt/runtime/cache/disk_cache.hpp>

#include "commands.hpp"
#include "model.hpp"
#include "output.hpp"
#include "runner.hpp"

namespace smelt::command {
namespace {

/// On a terminal it is redrawn in place, and a log gets a line for each step.
class TuningBar {
 public:
  TuningBar() = default;
  TuningBar(const TuningBar&) = delete;
  TuningBar& operator=(const TuningBar&) = delete;
  ~TuningBar() { erase(); }

  void erase() const {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

  void draw(int done, int total) {
    constexpr int width = 30;
    if (done == 0) start_ = core::now();
    if (std::exchange(drawn_, done) == done && !is_terminal_) return;
    std::string line =
        core::format("tuning [{:<{}}] {}/{}", std::string(width * done / total, '#'), width, done, total);
    if (done > 0 && done < total)
      line += core::format("  {:.0f} s left", (core::now() - start_) / done * (total - done));
    std::fflush(stdout);
    erase();
    std::fputs((is_terminal_ ? line : line + "\n").c_str(), stderr);
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  int drawn_ = -1;
  double start_ = core::now();
};

/// The tuner would go on without a cache, and its results would be lost.
void require_writable_cache() {
  const std::string folder = cache_folder();
  if (folder.empty()) core::fail("there is no cache to keep the results; set SMELT_CACHE_DIR");
  if (runtime::is_export(folder)) core::fail("the cache '{}' is an export, in which nothing is tuned", folder);
  if (!core::make_trusted_folder(folder, core::Readers::owner) || access(folder.c_str(), W_OK) != 0) {
    core::fail("the cache '{}' cannot keep the results: it cannot be written, or other users can write to it", folder);
  }
}

}  // namespace

void tune_model(const ModelOptions& model, Device device) {
  require_writable_cache();
  codegen::describe_llvm();  // It throws if there is none, where the tuner would skip its work.
  expr::Trace trace;
  const std::vector<AnyExpression> outputs = BoundModel(model, device, &trace).outputs();

  set_tune_mode(TuneMode::full);
  TuningBar bar;
  int tuned = 0;
  on_tuning([&](const TuningProgress& progress) {
    if (progress.is_finished) {
      bar.erase();
      say("{}\n", progress.tuning);
      ++tuned;
    }
    bar.draw(progress.keys_done, progress.keys_in_all);
  });
  compile_roots(trace, outputs);
  on_tuning(nullptr);
  bar.erase();

  if (tuned == 0)
    return say("Nothing to tune on {}: each kernel is tuned already, is small, or has one schedule.", device);
  say("Tuned {} on {}; the winners are in '{}'.", count_of(tuned, "key"), device, cache_folder());
}

}  // namespace smelt::command
