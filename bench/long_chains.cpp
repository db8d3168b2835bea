// The CPU time that it takes to build chains of operators, evaluate them twice and destroy them, with tuning off.
// With the name of a chain and a length, it times each of those phases, and `explain` and `compile` too.
#include <ctime>
#include <functional>
#include <smelt/smelt.hpp>

namespace sm = smelt;

namespace {

using Chain = sm::Lazy<float>;
using Weights = std::vector<sm::Tensor<float>>;

/// One call of `step` adds so many `operators`. If it adds weights, the result is the gradients by them.
struct Kind {
  std::string_view name;
  int operators;
  std::function<Chain(const Chain&, Weights&)> step;
};

sm::Tensor<float> small_tensor() { return sm::full<float>({4, 8}, 0.5F); }

Chain centred(const Chain& x, int axis) { return x - sm::mean(x, {axis}, {.keepdim = true}); }

Chain scan_rows(const Chain& x) {
  const auto step = [](const Chain& sum, const Chain& row) { return std::pair(sum * 0.5F + row, sum); };
  return sm::scan(step, sm::select(x, 0, 0), x).outputs;
}

std::vector<Kind> all_kinds() {
  return {
      {"numbers", 2, [](const Chain& x, Weights&) { return x * 0.5F + 0.25F; }},
      {"shared", 2, [](const Chain& x, Weights&) { return x + sm::relu(x); }},
      {"tensors", 1, [](const Chain& x, Weights&) { return x + small_tensor(); }},
      {"constants", 2, [](const Chain& x, Weights&) { return x + sm::abs(sm::constant(small_tensor())); }},
      {"views", 3, [](const Chain& x, Weights&) { return sm::reshape(sm::transpose(x, 0, 1), {4, 8}) + 1; }},
      {"reductions", 4, [](const Chain& x, Weights&) { return centred(centred(x, 0), 1); }},
      {"loops", 4, [](const Chain& x, Weights&) { return scan_rows(x); }},
      {"gradients", 2, [](const Chain& x, Weights& all) { return sm::relu(x * all.emplace_back(small_tensor())); }},
  };
}

struct Measurement {
  void end_phase(const char* name) {
    const double so_far = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    phases += fmt::format("{}: {:.3f} s\n", name, so_far - seconds);
    seconds = so_far;
  }

  std::clock_t start = std::clock();
  double seconds = 0;
  std::string phases;
  std::int64_t launches = 0;  // in a warm evaluation
};

Measurement measure(const Kind& kind, int length, bool has_all_phases = false) {
  Measurement measurement;
  {
    Weights weights;
    Chain x = small_tensor();
    for (int count = 0; count < length; count += kind.operators) {
      x = kind.step(x, weights);
      if (x.shape() != sm::Shape{4, 8}) throw sm::Error(fmt::format("a step of {} changes the shape", kind.name));
    }
    const std::vector<Chain> roots = weights.empty() ? std::vector{x} : sm::grad(sm::sum(x), weights);
    measurement.end_phase("build");
    sm::eval(roots);
    measurement.end_phase("evaluate");
    const std::int64_t launched = sm::stats().kernels_launched;
    sm::eval(roots);
    measurement.launches = sm::stats().kernels_launched - launched;
    measurement.end_phase("evaluate again");
    if (has_all_phases) {
      sm::explain(roots[0]);
      measurement.end_phase("explain");
      sm::compile([&] { return roots[0]; })();
      measurement.end_phase("compile");
    }
  }
  measurement.end_phase("destroy");
  return measurement;
}

/// Has LLVM compile a chain's few distinct kernels.
void warm_up(const Kind& kind) { measure(kind, 1000); }

void print_table() {
  fmt::print("| Chain | 12,500 | 25,000 | 50,000 | 100,000 | Launches |\n|---|---|---|---|---|---|\n");
  for (const Kind& kind : all_kinds()) {
    warm_up(kind);
    fmt::print("| {} |", kind.name);
    Measurement measurement;
    for (const int length : {12'500, 25'000, 50'000, 100'000}) {
      measurement = measure(kind, length);
      fmt::print(" {:.2f} |", measurement.seconds);
    }
    fmt::print(" {} |\n", measurement.launches);
  }
}

void print_phases(std::string_view name, int length) {
  for (const Kind& kind : all_kinds()) {
    if (kind.name != name) continue;
    warm_up(kind);
    return fmt::print("{}", measure(kind, length, true).phases);
  }
  throw sm::Error(fmt::format("there is no chain {}; without arguments, all are listed", name));
}

}  // namespace

int main(int count, char** arguments) try {
  sm::set_tune_mode(sm::TuneMode::off);
  count > 1 ? print_phases(arguments[1], count > 2 ? std::stoi(arguments[2]) : 100'000) : print_table();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "long_chains: {}\n", error.what());
  return 1;
}
