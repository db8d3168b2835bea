// SMELT_DUMP. Each test runs this program again, on one of the hidden cases at the end.
#include "support/catch.hpp"
#include "support/sandbox.hpp"

namespace sm = smelt;

TEST_CASE("SMELT_DUMP prints the stages that it names, and no others") {
  const Sandbox sandbox;
  const std::string device = GENERATE("SMELT_DEVICE=cpu ", "SMELT_DEVICE=cuda ");
  const auto graph = mentions("= reduce add %0 : f32 [1, 8]    # sum\n");
  const auto kernel = mentions("stage 0 = reduce add over i1 < 3:\n      t0 = load f32 p0[8*i1 + i2]\n");
  const auto loops = mentions("function smelt_window: tasks=1");
  const auto llvm = mentions("target triple");
  CHECK_THAT(sandbox.run(device), !graph && !kernel && !loops && !llvm);
  CHECK_THAT(sandbox.run(device + "SMELT_DUMP=graph,loops"), graph && !kernel && loops && !llvm);
  CHECK_THAT(sandbox.run(device + "SMELT_DUMP=kernels,llvm"), !graph && kernel && !loops && llvm);
}

TEST_CASE("a dump shows a contraction's axes, masks, and the body of a loop") {
  const std::string text = Sandbox().run("SMELT_DUMP=graph,kernels", "looped");
  CHECK_THAT(text, mentions("= loop steps=3") && mentions("\n    %0 = input 0"));
  CHECK_THAT(text,
             mentions("is carried, and becomes %") && mentions("is sliced along axis 0") && mentions("outputs: %"));
  CHECK_THAT(text, mentions("< 5; N: i") && mentions(" - 1 >= 0 and -i"));
}

TEST_CASE("an unknown stage in SMELT_DUMP is an error") {
  CHECK_THAT(Sandbox().run("SMELT_DUMP=graph,ptx"), mentions("error: SMELT_DUMP is 'graph,ptx', but must list"));
}

TEST_CASE("a sum", "[.][small]") {
  report([] { return same(sm::relu(sm::sum(sm::ones<float>({3, 8}), {0})), sm::full<float>({8}, 3)); });
}

TEST_CASE("a convolution and a loop", "[.][looped]") {
  const auto y = sm::conv1d(sm::ones<float>({1, 2, 5}), sm::ones<float>({4, 2, 3}), {.padding = 1});
  const auto step = [](const auto& total, const auto& x) { return std::tuple(total + x, total); };
  const auto [total, before] = sm::scan(step, sm::zeros<float>({2}), sm::ones<float>({3, 2}));
  sm::eval(y, total, before);
}
