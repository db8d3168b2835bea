// The CPU time that chains of operators take at several lengths, from building them to destroying them, with tuning
// off. With the name of a chain and a length, it gives the time of each phase.
#include <ctime>
#include <functional>
#include <smelt/smelt.hpp>

namespace sm = smelt;

namespace {

using Chain = sm::Lazy<float>;

sm::Tensor<float> small_tensor() { return sm::full<float>({4, 8}, 0.5F); }

/// A kind of chain. One call of `step` adds `operators` operators, and may add a weight by which to take a gradient.
struct Kind {
  std::string_view name;
  int operators;
  std::function<Chain(const Chain&, std::vector<sm::Tensor<float>>& weights)> step;
};

Chain scan_rows(const Chain& x) {
  const auto step = [](const Chain& sum, const Chain& row) { return std::pair(sum * 0.5F + row, sum); };
  return sm::scan(step, sm::select(x, 0, 0), x).outputs;
}

std::vector<Kind> all_kinds() {
  return {
      {"numbers", 2, [](const Chain& x, auto&) { return x * 0.5F + 0.25F; }},
      {"shared", 2, [](const Chain& x, auto&) { return x + sm::relu(x); }},
      {"tensors", 1, [](const Chain& x, auto&) { return x + small_tensor(); }},
      {"constants", 2, [](const Chain& x, auto&) { return x + sm::abs(sm::constant(small_tensor())); }},
      {"views", 3, [](const Chain& x, auto&) { return sm::reshape(sm::transpose(x, 0, 1), {4, 8}) + 1; }},
      {"reductions", 4, [](const Chain& x, auto&) { return x - sm::sum(x * x, {0, 1}) * 0.01F; }},
      {"loops", 20, [](const Chain& x, auto&) { return scan_rows(x); }},
      {"gradients", 4,
       [](const Chain& x, auto& weights) { return sm::softmax(x * weights.emplace_back(small_tensor()) + x, 1) * 2; }},
  };
}

/// Prints or sums the CPU seconds between its calls.
class Stopwatch {
 public:
  void lap(const char* phase) {
    const double seconds = static_cast<double>(std::clock() - start_) / CLOCKS_PER_SEC;
    laps += fmt::format("{} {:.3f} s; ", phase, seconds - total);
    total = seconds;
  }

  std::string laps;
  double total = 0;

 private:
  std::clock_t start_ = std::clock();
};

struct Measured {
  Stopwatch watch;
  std::size_t kernels = 0;
};

Measured measure(const Kind& kind, int length) {
  Measured measured;
  {
    std::vector<sm::Tensor<float>> weights;
    Chain x = small_tensor();
    for (int count = 0; count < length; count += kind.operators) {
      x = kind.step(x, weights);
      if (x.shape() != sm::Shape{4, 8}) throw sm::Error(fmt::format("a step of {} changes the shape", kind.name));
    }
    const std::vector<Chain> roots = weights.empty() ? std::vector{x} : sm::grad(sm::sum(x * x), weights);
    measured.watch.lap("build");
    const std::int64_t launched = sm::stats().kernels_launched;
    sm::eval(roots);
    measured.watch.lap("evaluate");
    measured.kernels = sm::stats().kernels_launched - launched;
    sm::eval(roots);
    measured.watch.lap("evaluate again");
    sm::explain(roots[0]);
    measured.watch.lap("explain");
    sm::compile([&] { return roots[0]; })();
    measured.watch.lap("compile");
  }
  measured.watch.lap("destroy");
  return measured;
}

}  // namespace

int main(int count, char** arguments) try {
  sm::set_tune_mode(sm::TuneMode::off);
  if (count == 1) fmt::print("| Chain | 12,500 | 25,000 | 50,000 | 100,000 | Launches |\n|---|---|---|---|---|---|\n");
  for (const Kind& kind : all_kinds()) {
    if (count > 1 && kind.name != arguments[1]) continue;
    // LLVM compiles a chain's few distinct kernels here.
    measure(kind, 1000);
    if (count > 2) {
      const Measured measured = measure(kind, std::stoi(arguments[2]));
      fmt::print("{}{} launches\n", measured.watch.laps, measured.kernels);
      continue;
    }
    fmt::print("| {} |", kind.name);
    Measured measured;
    for (const int length : {12'500, 25'000, 50'000, 100'000}) {
      measured = measure(kind, length);
      fmt::print(" {:.2f} s |", measured.watch.total);
    }
    fmt::print(" {} |\n", measured.kernels);
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "long_chains: {}\n", error.what());
  return 1;
}
