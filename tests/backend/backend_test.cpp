#include <elf.h>

#include <atomic>
#include <map>
#include <smelt/backend/cpu/object_loader.hpp>
#include <smelt/backend/cpu/thread_pool.hpp>
#include <smelt/cache.hpp>
#include <smelt/codegen/emitter.hpp>
#include <smelt/codegen/llvm.hpp>
#include <smelt/runtime/cache/kernel_cache.hpp>
#include <smelt/runtime/targets.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/interpret.hpp"
#include "support/own_cache.hpp"

namespace sm = smelt;

namespace {

std::string object_of(const std::string& module, const std::string& architecture = least_cpu) {
  const sm::target::Target target = sm::target::named_target(architecture);
  return sm::codegen::compile_module(fmt::format("target triple = \"{}\"\n{}", sm::codegen::triple_of(target), module),
                                     target);
}

/// Small integers, whose sums are exact. They are made without a kernel.
sm::Tensor<float> counting(const sm::Shape& shape) {
  std::vector<float> values(shape.numel());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 7 % 11) - 5;
  return sm::tensor<float>(shape, values);
}

/// By the kernel's name.
std::map<std::string, int> kernels_for(const std::string& architecture) {
  std::map<std::string, int> counts;
  for (const sm::CacheEntry& entry : sm::list_cache()) {
    if (entry.architecture == architecture && entry.name.starts_with("smelt_")) ++counts[entry.name];
  }
  return counts;
}

}  // namespace

TEST_CASE("the loader links constants and the calls that LLVM adds") {
  const std::string object = object_of(R"(
    define float @round_to_half(float %x) {
      %sum = fadd float %x, 1.0
      %narrow = fptrunc float %sum to half
      %wide = fpext half %narrow to float
      ret float %wide
    })");
  CHECK(reinterpret_cast<float (*)(float)>(sm::backend::cpu::load_object(object, "round_to_half").entry)(2050) == 2052);
  CHECK(refused([&] { return sm::backend::cpu::load_object(object, "kernel").entry; },
                "it has no function kernel"));  // its file's name
  CHECK(refused([&] { return sm::backend::cpu::load_object(object, "other").entry; }, "it has no function other"));
  CHECK(refused([&] { return sm::backend::cpu::load_object(object.substr(0, 100), "round_to_half").entry; },
                "cut short"));
}

TEST_CASE("the loader reaches constants of every width, near and far, and the C library") {
  // Weak constants cannot be folded into the code.
  const std::string module = fmt::format(R"(
    @gap = weak hidden constant [{} x i8] zeroinitializer
    @a = weak hidden constant i8 1
    @b = weak hidden constant i16 20
    @c = weak hidden constant i32 300
    @d = weak hidden constant i64 4000
    @e = weak hidden constant <2 x i64> <i64 50000, i64 600000>
    define void @fill(ptr %out, i64 %count) {{
      %a = load i8, ptr @a      store i8 %a, ptr %out
      %b = load i16, ptr @b     %1 = getelementptr i64, ptr %out, i64 1   store i16 %b, ptr %1
      %c = load i32, ptr @c     %2 = getelementptr i64, ptr %out, i64 2   store i32 %c, ptr %2
      %d = load i64, ptr @d     %3 = getelementptr i64, ptr %out, i64 3   store i64 %d, ptr %3
      %e = load <2 x i64>, ptr @e   %4 = getelementptr i64, ptr %out, i64 4   store <2 x i64> %e, ptr %4, align 8
      %5 = getelementptr i64, ptr %out, i64 6
      call void @llvm.memcpy.p0.p0.i64(ptr %5, ptr @e, i64 %count, i1 false)
      ret void
    }})",
                                         GENERATE(5001, 3'000'001));
  std::vector<std::int64_t> out(8);
  const auto loaded = sm::backend::cpu::load_object(object_of(module), "fill");
  reinterpret_cast<void (*)(std::int64_t*, std::int64_t)>(loaded.entry)(out.data(), 8);
  CHECK(out == std::vector<std::int64_t>{1, 20, 300, 4000, 50000, 600000, 50000, 0});

  const std::string other = object_of(module, foreign_cpu);
  CHECK_NOTHROW(sm::backend::cpu::check_object(other, "fill"));
  CHECK(refused([&] { return sm::backend::cpu::load_object(other, "fill").entry; }, ", and this is "));
}

TEST_CASE_METHOD(OwnCache, "a kernel of each family compiles and links for NEON and AVX-512, and runs here") {
  const auto x = counting({1, 5, 9, 19});
  const std::map<std::string, sm::Lazy<float>> families{
      {"smelt_pointwise", sm::cast<float>(sm::cast<sm::Float16>(x)) * 3},
      {"smelt_window", sm::max_pool2d(x, {.kernel = 3, .stride = 2, .padding = 1})},
      {"smelt_row", sm::softmax(x, -1)},
      {"smelt_column", sm::sum(counting({70, 19}), 0)},
      {"smelt_contraction", sm::relu(sm::conv2d(x, sm::constant(counting({18, 5, 3, 3})), {.padding = 1}))}};
  for (const auto& [name, expression] : families) {
    INFO(name);
    for (const char* architecture : {"aarch64", "x86-64-v4"}) {
      sm::warm_cache({architecture}, expression);
      CHECK(kernels_for(architecture).contains(name));
    }
    CHECK(near(expression, interpreted(expression), {.relative = 1e-6}));
  }
}

TEST_CASE_METHOD(OwnCache, "an export serves only the instruction sets that it was warmed for") {
  const auto x = counting({3});
  const auto run_from_export = [&](const std::string& name) {
    sm::export_cache(scratch.folder() + name);
    sm::set_cache_folder(scratch.folder() + name);
  };
  sm::warm_cache({foreign_cpu}, x * x - x);
  run_from_export("/foreign");
  CHECK(refused(x * x - x, "has no code that runs on cpu"));

  sm::set_cache_folder(root);
  sm::warm_cache({least_cpu}, x * x - x);
  run_from_export("/both");
  CHECK(same(x * x - x, {{3}, {30, 2, 6}}));
}

TEST_CASE_METHOD(OwnCache, "SMELT_CACHE_WARM compiles what a program runs for other machines too") {
  const auto x = counting({3});
  setenv("SMELT_CACHE_WARM", "z80", 1);
  CHECK(refused(x * x + x, "SMELT_CACHE_WARM: 'z80' is not an architecture"));
  setenv("SMELT_CACHE_WARM", fmt::format("{},sm_80", foreign_cpu).c_str(), 1);
  CHECK(same(x * x + x, {{3}, {20, 6, 2}}));
  unsetenv("SMELT_CACHE_WARM");
  CHECK(kernels_for(foreign_cpu).size() == 1);
  CHECK(kernels_for("sm_80").size() == 1);
}

TEST_CASE("the loader refuses a call that it does not know") {
  const std::string object =
      object_of("declare void @stranger()\ndefine void @caller() {\ncall void @stranger()\nret void\n}");
  CHECK(refused([&] { return sm::backend::cpu::load_object(object, "caller").entry; }, "it calls stranger"));
}

TEST_CASE("the loader refuses sections and relocations that would mislead it") {
  const std::string sound = object_of("@a = weak hidden constant i8 1\ndefine ptr @get() { ret ptr @a }");
  const auto refuses = [&](std::uint32_t type, const auto& damage, const std::string& cause) {
    std::string object = sound;
    const auto& header = *reinterpret_cast<Elf64_Ehdr*>(object.data());
    for (Elf64_Shdr& section : std::span(reinterpret_cast<Elf64_Shdr*>(&object[header.e_shoff]), header.e_shnum)) {
      if (section.sh_type == type) damage(section, reinterpret_cast<Elf64_Rela*>(&object[section.sh_offset]));
    }
    return refused([&] { sm::backend::cpu::check_object(object, "get"); }, cause);
  };
  const auto cover_all = [&](Elf64_Shdr& section, auto*) { section.sh_size = sound.size() - section.sh_offset; };
  CHECK(refuses(SHT_PROGBITS, cover_all, "its sections overlap"));
  CHECK(refuses(SHT_PROGBITS, [](Elf64_Shdr& section, auto*) { section.sh_type = SHT_NOBITS; }, "not plain code"));
  CHECK(refuses(SHT_RELA, [](Elf64_Shdr& section, auto*) { section.sh_type = SHT_REL; }, "have no addends"));
  CHECK(refuses(SHT_SYMTAB, [](Elf64_Shdr& section, auto*) { section.sh_size = 0; }, "a symbol that it lacks"));
  CHECK(refuses(SHT_RELA, [](Elf64_Shdr&, Elf64_Rela* first) { first->r_addend = INT64_MIN; }, "out of reach"));
}

TEST_CASE("a module that LLVM rejects is an exception") { CHECK_THROWS_AS(object_of("nonsense"), sm::InternalError); }

TEST_CASE("the thread pool runs each task once, with one thread for each participant") {
  constexpr int threads = 4;
  int wrong = 0;
  for (int tasks = 1; tasks < 300; ++tasks) {
    std::vector<std::atomic<int>> runs(tasks);
    std::array<std::atomic<int>, threads> inside{};
    std::atomic<int> clashes = 0;
    sm::backend::cpu::ThreadPool::instance(threads).run(tasks,
                                                        [&](std::int64_t first, std::int64_t end, int participant) {
                                                          clashes += inside.at(participant)++;
                                                          for (std::int64_t task = first; task < end; ++task) {
                                                            ++runs[task];
                                                          }
                                                          --inside[participant];
                                                        });
    wrong += clashes +
             static_cast<int>(std::count_if(runs.begin(), runs.end(), [](const auto& count) { return count != 1; }));
  }
  CHECK(wrong == 0);
}
