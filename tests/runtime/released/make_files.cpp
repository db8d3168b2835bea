// Wrote the files beside it, when built with GCC on x86-64 against the headers of commit 830c272:
//
//   g++ -std=c++20 -I include make_files.cpp -o make_files -lfmt -ldl && SMELT_THREADS=2 ./make_files
//
// They stand for what users have stored, so never write them again with a later Smelt.
#include <filesystem>
#include <smelt/cache.hpp>
#include <smelt/io/checkpoint.hpp>

#include "work.hpp"

namespace sm = smelt;

int main() {
  sm::set_cache_folder("");
  sm::set_tune_mode(sm::TuneMode::off);
  const released::Training run;
  run.step();
  run.step();
  sm::save_checkpoint("step_2.safetensors", run.model, {run.adam, run.sgd}, {{"step", "2"}});
  run.step();
  sm::save_checkpoint("step_3.safetensors", run.model, {run.adam, run.sgd}, {{"step", "3"}});

  sm::set_cache_folder("cache");
  sm::set_tune_mode(sm::TuneMode::full);
  sm::eval(released::product());
  sm::eval(released::convolution());
  // Their code is large, and only their tuning results are wanted.
  for (const auto& file : std::filesystem::directory_iterator("cache/kernels")) std::filesystem::remove(file);

  sm::eval(released::doubled());
  for (const char* architecture : {"x86-64-v2", "aarch64", "sm_80"}) {
    sm::warm_cache({architecture}, released::doubled());
  }
  sm::export_cache("export");
}
