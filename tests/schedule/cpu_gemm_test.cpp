// How a CPU's GEMM shares out its work, and what it leaves out.
#include "support/catch.hpp"
#include "support/interpret.hpp"
#include "support/reference.hpp"
#include "support/scheduled.hpp"

namespace sm = smelt;

namespace {

const sm::Device cpu = sm::Device::cpu();

void check_every_config(const sm::Lazy<float>& expression) {
  Scheduled<float> scheduled(expression, cpu);
  const Values expected = interpreted(expression);
  for (std::size_t config = 0; config < scheduled.configs(); ++config) {
    const Values result = scheduled.run(config);
    INFO(scheduled.summary);
    CHECK(same(result, expected));
  }
}

}  // namespace

TEST_CASE("rows at the ends of a line skip only the taps that see padding") {
  Inputs make(cpu);
  // With channels last, and so many, each block of K is within one tap.
  const auto image = [&](std::int64_t width) { return sm::permute(make.integers({1, 3, width, 72}), {0, 3, 1, 2}); };
  const auto filter = [&](std::int64_t width) { return sm::constant(make.integers({20, 72, 2, width})); };
  const auto channels_last = [](const sm::Lazy<float>& y) { return sm::permute(y, {0, 2, 3, 1}); };
  for (const std::int64_t width : {4, 7, 15, 29}) {
    INFO("width " << width);
    check_every_config(channels_last(sm::conv2d(image(width), filter(3), {.padding = 1})));
  }
  check_every_config(sm::conv2d(image(9), filter(3), {.stride = 2, .padding = 1}));
  check_every_config(sm::conv2d(image(6), filter(3), {.padding = 2, .dilation = 2}));
  check_every_config(sm::conv2d(image(1), filter(3), {.padding = 3}));
  check_every_config(sm::conv2d(sm::flip(sm::pad(image(8), {0, 1}), {3}), filter(2)));
  check_every_config(sm::conv_transpose2d(image(7), make.integers({72, 8, 2, 4}), {.stride = 2, .padding = 1}));
  check_every_config(
      sm::conv1d(sm::transpose(make.integers({1, 300, 72}), 1, 2), make.integers({8, 72, 3}), {.padding = 1}));
}

TEST_CASE("the tasks of a product have equal shares of its rows") {
  const auto x = sm::empty<float>({196, 1536}, {cpu});
  Scheduled<float> scheduled(sm::matmul(x, sm::constant(sm::zeros<float>({1536, 384}, {cpu}))), cpu);
  scheduled.target.processors = 2;
  const std::string summary = scheduled.lowered().back().launches.back().summary;
  INFO(summary);
  const int rows = std::stoi(summary.substr(summary.find(", ") + 2));
  CHECK(rows < 196);
  CHECK(196 % rows == 0);
}

TEST_CASE("rows that are picked from a table are staged along their length") {
  Inputs make(cpu);
  const auto rows = sm::embedding(make.integers<std::int64_t>({32}, 0, 99), make.integers({100, 64}));
  const sm::Lazy<float> y = sm::matmul(rows, sm::constant(make.integers({64, 64})));
  check_every_config(y);
  const auto kernels = Scheduled<float>(y, cpu).lowered();
  const auto& body = kernels.back().launches.back().function.body;
  CHECK(std::ranges::none_of(body, [&](const sm::ir::Instruction& each) {
    return each.opcode == sm::ir::Opcode::load && body[each.operands[0]].type.lanes > 1;
  }));
}
