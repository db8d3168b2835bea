// Loads that are affine only in pieces, and terms that are computed only where a join takes them.
#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/interpret.hpp"
#include "support/kernels.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;

namespace {

/// Whole numbers that differ from their neighbours, and that every type holds.
template <class T>
sm::Lazy<T> numbered(const sm::Shape& shape, sm::Device device) {
  std::vector<std::int32_t> values(shape.numel());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<std::int32_t>(i * 7 % 61);
  return sm::eval(sm::cast<T>(sm::tensor<std::int32_t>(shape, values, {device})));
}

/// Loads of each width, for this machine's instructions and for those that every machine of its kind has.
void check_on_each_target(const sm::Lazy<float>& expression, sm::Device device) {
  const Values expected = interpreted(expression);
  Scheduled<float> scheduled(expression, device);
  std::vector<sm::target::Target> targets{scheduled.target, scheduled.target};
  targets[1].is_dynamic = true;
  if (scheduled.target.has(sm::target::Feature::avx512)) targets.push_back(sm::target::named_target("x86-64-v3"));
  if (scheduled.target.has(sm::target::Feature::avx2)) targets.push_back(sm::target::named_target("x86-64-v2"));
  for (sm::target::Target& target : targets) {
    target.processors = targets[0].processors;
    scheduled.target = target;
    INFO(target.architecture << (target.is_dynamic ? ", dynamic" : ""));
    CHECK(same(scheduled.run(), expected));
  }
}

/// The loads of an expression's last kernel with AVX-512.
struct Loads {
  explicit Loads(const sm::Lazy<float>& expression) {
    Scheduled<float> scheduled(expression, sm::Device::cpu());
    scheduled.target = sm::target::named_target("x86-64-v4");
    scheduled.target.processors = 2;
    const auto body = scheduled.lowered().back().launches.back().function.body;
    for (const sm::ir::Instruction& each : body) {
      if (each.opcode != sm::ir::Opcode::load || each.type.lanes == 1) continue;
      const bool gathers = body[each.operands[0]].type.lanes > 1;
      gathered += gathers ? 1 : 0;
      plain += !gathers && !each.has_mask() ? 1 : 0;
    }
  }

  int gathered = 0;
  int plain = 0;
};

constexpr std::array bent_modes{sm::PadMode::reflect, sm::PadMode::replicate, sm::PadMode::circular};

}  // namespace

TEST_CASE("a border in any mode is loaded without gathers, and its interior without masks") {
  const sm::PadMode mode = GENERATE(from_range(bent_modes));
  const auto x = unset({1, 2, 40, 200});
  const sm::Lazy<float> padded = sm::pad(x, {2, 3, 1, 1}, {.mode = mode});
  for (const sm::Lazy<float>& reader :
       {padded, sm::Lazy<float>(sm::avg_pool2d(padded, {.kernel = 3, .stride = 1})),
        sm::Lazy<float>(sm::sum(padded, 3)), sm::Lazy<float>(sm::conv2d(padded, unset({32, 2, 3, 3})))}) {
    const Loads loads(reader);
    CHECK(loads.gathered == 0);
    CHECK(loads.plain > 0);
  }
}

TEST_CASE("flips, rolls and repeats are loaded without gathers") {
  const auto x = unset({1, 100});
  CHECK(Loads(sm::flip(x, 1)).gathered == 0);
  CHECK(Loads(sm::roll(x, 5, 1)).gathered == 0);
  CHECK(Loads(sm::slice(sm::repeat_interleave(x, 2, 1), 1, {.start = 1})).gathered == 0);
}

TEST_CASE("an upsampling or a shuffle interleaves its phases in whole vectors") {
  const auto device = GENERATE(from_range(test_devices()));
  const sm::Lazy<float> x = numbered<float>({1, 16, 3, 21}, device);
  const sm::Lazy<float> wrapped = sm::pad(x, {2, 1}, {.mode = sm::PadMode::circular});
  for (const std::int64_t factor : {2, 4}) {
    for (const sm::Lazy<float>& source : {x, wrapped, sm::Lazy<float>(sm::pad(x, {3, 0}))}) {
      check_on_each_target(sm::pixel_shuffle(source, factor), device);
      check_on_each_target(sm::repeat_interleave(source, factor, 3), device);
      check_on_each_target(sm::slice(sm::pixel_shuffle(source, factor), 3, {.start = 1}), device);
    }
    CHECK(Loads(sm::pixel_shuffle(unset({16, 8, 64}), factor)).gathered == 0);
    CHECK_THAT(sm::explain(sm::repeat_interleave(unset({8, 64}), factor, 1)).kernels[0].schedule,
               mentions(fmt::format("axis of {},", 512 * factor)));
  }
}

TEST_CASE("one task stores all the parts that interleave in a piece of the result") {
  const auto parts = sm::stack({unset({8192}), unset({8192})}, 1);
  CHECK_THAT(sm::explain(parts).kernels.back().schedule, mentions("axis of 8192, 1 tasks"));
}

TEMPLATE_TEST_CASE("borders are right at every width", "", float, std::uint8_t, sm::BFloat16) {
  const auto device = GENERATE(from_range(test_devices()));
  const sm::PadMode mode = GENERATE(from_range(bent_modes));
  // A row within one vector, with both borders in it; one with an interior; and a border longer than a vector.
  for (const auto& [extent, before, after] : {std::array{5, 4, 3}, std::array{70, 1, 2}, std::array{21, 19, 20}}) {
    INFO(extent);
    const auto padded = sm::pad(numbered<TestType>({2, extent}, device), {before, after, 1, 0}, {.mode = mode});
    check_on_each_target(sm::cast<float>(padded), device);
  }
}

TEST_CASE("borders are right under strides, flips, masks and other borders") {
  const auto device = GENERATE(from_range(test_devices()));
  const sm::PadMode mode = GENERATE(from_range(bent_modes));
  const sm::Lazy<float> padded = sm::pad(numbered<float>({1, 2, 4, 131}, device), {3, 5, 1, 1}, {.mode = mode});
  check_on_each_target(sm::slice(padded, 3, {.step = 2}), device);
  check_on_each_target(sm::slice(padded, 3, {.step = -3}), device);
  check_on_each_target(sm::pad(sm::roll(padded, 7, 3), {9, 2}, {.value = -1}), device);
  check_on_each_target(sm::pad(sm::repeat_interleave(padded, 3, 3), {1, 20}), device);
  check_on_each_target(sm::max_pool2d(padded, {.kernel = 3, .stride = 1, .padding = 1}), device);
  check_on_each_target(sm::sum(padded, 3), device);
}

TEST_CASE("a join of many parts is right along any axis") {
  const auto device = GENERATE(from_range(test_devices()));
  const int axis = GENERATE(0, 1);
  std::vector<sm::Lazy<float>> parts;
  const sm::Lazy<float> shared = numbered<float>(axis == 0 ? sm::Shape{1, 37} : sm::Shape{37, 1}, device) * 2;
  for (std::int64_t size = 1; size <= 11; ++size) {
    const sm::Lazy<float> part = numbered<float>(axis == 0 ? sm::Shape{size, 37} : sm::Shape{37, size}, device);
    parts.emplace_back(size % 3 == 0 ? part
                                     : sm::Lazy<float>(sm::relu(part * part - shared) + static_cast<float>(size)));
  }
  const sm::Lazy<float> joined = sm::concat(parts, axis);
  check_on_each_target(joined, device);
  check_on_each_target(sm::sum(joined, 1 - axis), device);
  check_on_each_target(sm::matmul(joined, numbered<float>({joined.shape()[1], 5}, device)), device);
}
