// The harness for stored cases: it must pass what is right, and fail each kind of mistake.
#include "support/cases.hpp"

namespace {

struct Several {
  smelt::Lazy<float> largest;
  smelt::Lazy<std::int64_t> total;
  smelt::Lazy<bool> positive;
};

}  // namespace

TEST_CASE("right calls pass") {
  CHECK_CASE("torch/harness tanh", floats, (Real x), cast<T>(tanh(cast<double>(x)) + cast<double>(x)));
  CHECK_CASE("torch/harness empty", f32 | f64, (Real x), sum(x, 0));
  CHECK_CASE("paddle/harness linear", f32 | f64, (Real x, Real bias, Real weight), matmul(x, weight) + bias);
  CHECK_CASE("numpy/harness several", f32, (Real x, I64 n), Several{max(x, 1), sum(n), x > 0});
  CHECK_CASE("numpy/harness several", f32, (Real x, I32 n), std::tuple(max(x, 1), sum(n)), std::vector{Lazy(x > 0)});
}

TEST_CASE("wrong calls fail") {
  const auto fails = [](const Verdict& verdict, const std::string& part) {
    CHECK_THAT(verdict.complaint, mentions(part));
  };
  fails(CASE_VERDICT("torch/harness tanh", f32, (Real x), tanh(x) + x + 1e-5), "in f32 on cpu");
  fails(CASE_VERDICT("torch/harness tanh", f64, (Real x), tanh(x) + x + 1e-13), "in f64 on cuda");
  fails(CASE_VERDICT("torch/harness tanh", f16, (Real x), (tanh(x) + x) * 1.002), "from views");
  fails(CASE_VERDICT("torch/harness tanh", f32, (Real x), where(isnan(x), 0, tanh(x) + x)), "is 0, not");
  fails(CASE_VERDICT("torch/harness tanh", f32, (Real x), minimum(tanh(x) + x, 1e38)), "not inf");
  fails(CASE_VERDICT("torch/harness tanh", f32, (Real x), tanh(x) + stop_gradient(x)), "in the gradient of x");
  fails(CASE_VERDICT("torch/harness empty", f32, (Real x), sum(x, 0, {.keepdim = true})), "the shape is");
  fails(CASE_VERDICT("numpy/harness several", f32, (Real x, I64 n), max(x, 1), sum(n) + 1, x > 0), "in result 1");
  fails(CASE_VERDICT("numpy/harness several", f32, (Real x, I64 n), max(x, 1), sum(n)), "2 results, not 3");
}
