#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/reference.hpp"

namespace sm = smelt;
using std::int8_t, std::uint8_t, std::int32_t, std::int64_t;

namespace {

constexpr sm::ReduceOptions keep{.keepdim = true};

/// One for each way in which a reduction may be laid out: short, long and split rows and columns, and mixtures.
std::vector<std::pair<sm::Shape, Point>> layouts() {
  return {
      {{5, 3}, {1}},        {{9, 8}, {1}},     {{3, 33}, {-1}},         {{67, 64}, {1}},
      {{5, 1031}, {1}},     {{3, 40009}, {1}}, {{131101}, {0}},         {{3, 17}, {0}},
      {{65, 32}, {0}},      {{20011, 5}, {0}}, {{1031, 131}, {0}},      {{3, 31, 7}, {1}},
      {{7, 5, 15}, {0, 2}}, {{4, 1, 9}, {1}},  {{2, 9, 3, 16}, {3, 1}}, {{9, 3, 61, 67}, {0, 2, 3}},
  };
}

/// A row, a column and a split reduction.
std::vector<std::pair<sm::Shape, Point>> few_layouts() { return {{{3, 70}, {1}}, {{70, 19}, {0}}, {{70001}, {0}}}; }

}  // namespace

TEST_CASE("sum and max fold any axes of any size") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, axes] = GENERATE(from_range(layouts()));
  CAPTURE(shape, axes);
  // All negative, so that a stray zero would win, and wide, so that few elements tie.
  const auto x = make.integers(shape, -100, -1);
  const auto y = make.reals(shape, -2, -1);
  const auto [total, largest] = sm::eval(sm::sum(x, axes, keep), sm::max(y, axes, keep));
  CHECK(same(total, Fibres(x, axes).fold(total_of)));
  CHECK(same(largest, Fibres(y, axes).fold(largest_of)));
}

TEST_CASE("reduced axes are dropped unless they are kept") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).counting({2, 1, 3}, 1);
  CHECK(same(sm::sum(x, -1), {{2, 1}, {6, 15}}));
  CHECK(same(sm::sum(x, {0, 1}), {{3}, {5, 7, 9}}));
  CHECK(same(sm::sum(x, Point{}), x));
  const auto [total, product, mean, largest, smallest, variance, deviation] =
      sm::eval(sm::sum(x), sm::prod(x), sm::mean(x), sm::max(x), sm::min(x), sm::var(x), sm::stddev(x));
  CHECK(same(total, {{}, {21}}));
  CHECK(same(product, {{}, {720}}));
  CHECK(same(mean, {{}, {3.5}}));
  CHECK(same(largest, {{}, {6}}));
  CHECK(same(smallest, {{}, {1}}));
  CHECK(same(variance, {{}, {3.5}}));
  CHECK(same(deviation, {{}, {std::sqrt(3.5F)}}));
}

TEST_CASE("a reduction reads views and feeds other reductions") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto memory = make.integers({37, 6, 21});
  const auto x = memory.permute({2, 1, 0}).slice(2, {.start = 35, .step = -2}).slice(0, {.start = 1});
  const Values totals = Fibres(x, {2}).fold(total_of);
  CHECK(same(sm::sum(x, 2, keep), totals));
  CHECK(same(sm::min(sm::sum(x, 2, keep), 0, keep), Fibres(totals, {0}).fold(smallest_of)));
  CHECK(same(sm::sum(make.list({1, 2}).expand({50, 2}), 0), {{2}, {50, 100}}));
  CHECK(same(sm::sum(sm::pad(make.list({1, 2}), {20, 20}, {.value = 1})), {{}, {43}}));
}

TEMPLATE_TEST_CASE("every type is summed in a wide accumulator, and has its extremes", "", double, sm::Float16,
                   sm::BFloat16, int8_t, uint8_t, int32_t, int64_t) {
  using T = TestType;
  Inputs make(GENERATE(from_range(test_devices())));
  const Point axes{GENERATE(0, 1)};
  const auto x = make.integers<T>({131, 259}, std::is_unsigned_v<T> ? 100 : -100, std::is_unsigned_v<T> ? 255 : 20);
  const Fibres fibres(x, axes);
  const auto [total, largest, smallest] =
      sm::eval(sm::sum(x, axes, keep), sm::max(x, axes, keep), sm::min(x, axes, keep));
  using Total = std::conditional_t<sm::FloatElement<T>, T, int64_t>;
  STATIC_REQUIRE(std::is_same_v<decltype(total), const sm::Tensor<Total>>);
  CHECK(same(total, make.from<Total>(fibres.fold(total_of))));
  CHECK(same(largest, fibres.fold(largest_of)));
  CHECK(same(smallest, fibres.fold(smallest_of)));
}

TEST_CASE("the mean of narrow floats neither overflows nor stalls") {
  const auto x = sm::full<sm::Float16>({70001}, 3, {GENERATE(from_range(test_devices()))});
  CHECK(same(sm::mean(x), {{}, {3}}));
}

TEST_CASE("integers are summed and multiplied in 64 bits") {
  const auto x = sm::tensor<int32_t>({3}, {INT32_MAX, INT32_MAX, -2}, {GENERATE(from_range(test_devices()))});
  const auto [total, product] = sm::eval(sm::sum(x), sm::prod(x));
  CHECK(total.item() == 2L * INT32_MAX - 2);
  CHECK(product.item() == -2L * INT32_MAX * INT32_MAX);
}

TEST_CASE("one odd element, first or last, decides a reduction") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, axes] = GENERATE(from_range(few_layouts()));
  const bool is_last = GENERATE(false, true);
  CAPTURE(shape, is_last);
  const auto among = [is_last](const sm::Shape& extents, double usual, double odd) {
    Values values(extents, std::vector(extents.numel(), usual));
    (is_last ? values.elements.back() : values.elements.front()) = odd;
    return values;
  };

  const auto x = make.from(among(shape, 1, not_a_number));
  const auto [largest, smallest, product] =
      sm::eval(sm::max(x, axes, keep), sm::min(x, axes, keep), sm::prod(x, axes, keep));
  const sm::Shape result = largest.shape();
  for (const auto& folded : {largest, smallest, product}) CHECK(same(folded, among(result, 1, not_a_number)));

  const auto flags = make.from<bool>(among(shape, 0, 1));
  const auto [some, every, count] =
      sm::eval(sm::any(flags, axes, keep), sm::all(!flags, axes, keep), sm::sum(flags, axes, keep));
  CHECK(same(some, among(result, 0, 1)));
  CHECK(same(every, among(result, 1, 0)));
  CHECK(same(count, among(result, 0, 1)));
}

TEST_CASE("infinities are reduced like other numbers") {
  const auto x = Inputs(GENERATE(from_range(test_devices())))
                     .from({{3, 2}, {-infinity, -infinity, infinity, infinity, infinity, -infinity}});
  const auto [total, largest, smallest] = sm::eval(sm::sum(x, 1), sm::max(x, 1), sm::min(x, 1));
  CHECK(same(total, {{3}, {-infinity, infinity, not_a_number}}));
  CHECK(same(largest, {{3}, {-infinity, infinity, infinity}}));
  CHECK(same(smallest, {{3}, {-infinity, infinity, -infinity}}));
}

TEST_CASE("a large mean costs the variance no precision") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto [shape, axes] = GENERATE(from_range(few_layouts()));
  CAPTURE(shape);
  const auto x = make.integers(shape, 200, 203);
  const Fibres fibres(x, axes);
  const auto count = static_cast<double>(shape[axes[0]]);
  const auto [mean, population, sample] =
      sm::eval(sm::mean(x, axes, keep), sm::var(x, axes, {.correction = 0, .keepdim = true}),
               sm::stddev(x, axes, {.keepdim = true}));
  CHECK(near(mean, fibres.fold(mean_of), {.relative = 2 * roundoff<float>}));

  // The mean of the squares less the square of the mean would be off by 40000 roundoffs.
  const Tolerance tolerance{.relative = 4 * std::sqrt(count) * roundoff<float>};
  const Values variance = fibres.fold(variance_of);
  CHECK(near(population, variance, tolerance));
  CHECK(near(sample, mapped(variance, [&](double v) { return std::sqrt(v * count / (count - 1)); }), tolerance));
}

TEST_CASE("a reduction of no elements gives its identity, and of one element that element") {
  Inputs make(GENERATE(from_range(test_devices())));
  const auto x = make.counting({2, 0});
  const auto [total, product, mean, variance, some, every] =
      sm::eval(sm::sum(x, 1), sm::prod(x, 1), sm::mean(x, 1), sm::var(x, 1), sm::any(x > 0), sm::all(x > 0));
  CHECK(same(total, {{2}, {0, 0}}));
  CHECK(same(product, {{2}, {1, 1}}));
  CHECK(same(mean, {{2}, {not_a_number, not_a_number}}));
  CHECK(same(variance, {{2}, {not_a_number, not_a_number}}));
  CHECK_FALSE(some.item());
  CHECK(every.item());
  CHECK(same(sm::max(x, 0), {{0}, {}}));

  const auto scalar = make.counting({}, 5);
  CHECK(same(sm::sum(scalar), scalar));
  CHECK(same(sm::var(scalar), {{}, {not_a_number}}));
}

TEST_CASE("reductions refuse bad axes, and an extreme of nothing") {
  const auto x = Inputs(GENERATE(from_range(test_devices()))).counting({2, 0});
  CHECK(refused(sm::sum(x, 2), "sum: axis 2 is out of range for rank 2"));
  CHECK(refused(sm::stddev(x, -3), "stddev: axis -3 is out of range for rank 2"));
  CHECK(refused(sm::mean(x, {0, -2}), "mean: axis 0 is named twice"));
  CHECK(refused(sm::max(x), "max: axis 1 of [2, 0] has no elements"));
  CHECK(refused(sm::min(x, 1), "min: axis 1 of [2, 0] has no elements"));
}
