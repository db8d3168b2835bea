// Each mistake is planted in a function that is sound without it.
#include <functional>
#include <smelt/codegen/emitter.hpp>
#include <smelt/ir/builder.hpp>
#include <smelt/ir/printer.hpp>
#include <smelt/ir/verifier.hpp>
#include <smelt/target/architectures.hpp>

#include "support/catch.hpp"

namespace sm = smelt;
using namespace sm::ir;

namespace {

const Target cpu = sm::target::named_target("x86-64-v3");

/// y[8*i + lane] = 2 * x[8*i + lane + 8], for i < 4.
Function doubling() {
  Builder builder(cpu, "doubling");
  const int x = builder.argument(sm::DType::f32, 4, false);
  const int y = builder.argument(sm::DType::f32, 4, true);
  builder.loop(4, [&](const Index& i) { builder.store(y, i * 8 + lane(8), builder.load(x, i * 8 + lane(8) + 8) * 2); });
  return builder.finish();
}

Instruction& first(Function& function, Opcode opcode) {
  return *std::ranges::find(function.body, opcode, &Instruction::opcode);
}

int position_of(Function& function, Opcode opcode) {
  return static_cast<int>(&first(function, opcode) - function.body.data());
}

void check_complaint(const std::string& rule, const std::function<void(Function&)>& spoil) {
  Function function = doubling();
  spoil(function);
  CHECK_THROWS_AS(verify(function, cpu), sm::InternalError);
  CHECK_THROWS_WITH(sm::codegen::emit_module(function, cpu), mentions("in doubling, of `") && mentions(rule));
}

}  // namespace

TEST_CASE("loop IR prints with its regions indented and its literals in place") {
  CHECK(to_string(doubling()) == R"(function doubling: tasks=1 threads=1 scratch_bytes=0
  m0: read-only argument of f32
  m1: writable argument of f32
  %1 = loop i64 4
    %3 = multiply i64 %1, 8
    %4 = load f32x8 m0[%3 + 8] alignment=4
    %7 = multiply f32x8 %4, 2
    store f32x8 m1[%3], %7 alignment=4
  end_loop
)");
}

TEST_CASE("the verifier names the rule that a function breaks") {
  CHECK_NOTHROW(verify(doubling(), cpu));
  check_complaint("an earlier result",
                  [](Function& f) { first(f, Opcode::load).operands[0] = position_of(f, Opcode::store); });
  check_complaint("an earlier result", [](Function& f) { first(f, Opcode::load).operands[0] = -1; });
  check_complaint("a region that has ended", [](Function& f) { f.body.push_back(first(f, Opcode::store)); });
  check_complaint("its region ends", [](Function& f) { f.body.pop_back(); });
  check_complaint("the innermost region", [](Function& f) { f.body.back().opcode = Opcode::end_branch; });
  check_complaint("the number of operands", [](Function& f) { first(f, Opcode::store).operands.pop_back(); });
  check_complaint("takes each attribute", [](Function& f) { first(f, Opcode::load).lane = 1; });
  check_complaint("the memory exists", [](Function& f) { first(f, Opcode::load).memory = 2; });
  check_complaint("is writable", [](Function& f) { first(f, Opcode::store).memory = 0; });
  check_complaint("the memory's type", [](Function& f) { f.memories[0].dtype = sm::DType::f64; });
  check_complaint("no more aligned", [](Function& f) { first(f, Opcode::load).alignment = 32; });
  check_complaint("the right type", [](Function& f) { f.body[position_of(f, Opcode::store) - 1].operands[1] = 0; });
  check_complaint("has been expanded", [](Function& f) { first(f, Opcode::map).op = MapOp::pow; });
  check_complaint("the target has the instruction", [](Function& f) { f.body.push_back({.opcode = Opcode::barrier}); });
}

TEST_CASE("the verifier refuses an instruction that a GPU's architecture lacks") {
  Function function;
  function.body.push_back({.opcode = Opcode::cp_async_commit});
  CHECK_NOTHROW(verify(function, sm::target::named_target("sm_80")));
  CHECK_THROWS_WITH(verify(function, sm::target::named_target("sm_75")), mentions("the target has the instruction"));
}

TEST_CASE("only a pure instruction stands for an equal one") {
  Builder builder(sm::target::named_target("sm_80"), "sharing");
  const Register x = builder.scalar(sm::DType::f32);
  const Register vector = broadcast(x, 4);
  CHECK((x * x).id == (x * x).id);
  CHECK(extract(vector, 1).id == extract(vector, 1).id);
  CHECK(extract(vector, 1).id != extract(vector, 2).id);
  CHECK(shuffle_xor(x, 1).id != shuffle_xor(x, 1).id);
}
