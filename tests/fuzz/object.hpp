// An input is an ELF object. It is linked and mapped, and never run.
#pragma once

#include <elf.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <smelt/backend/cpu/object_loader.hpp>
#include <smelt/codegen/emitter.hpp>
#include <smelt/codegen/llvm.hpp>
#include <smelt/runtime/targets.hpp>

#include "fuzz/target.hpp"

namespace fuzz::object {

inline void read(std::string_view input) {
  const std::string object(input);
  smelt::backend::cpu::check_object(object, "kernel");
  const bool is_for_x86 = object[offsetof(Elf64_Ehdr, e_machine)] == EM_X86_64;
  if (is_for_x86 == smelt::runtime::target_of(smelt::Device::cpu()).is_arm()) return;
  const smelt::backend::Module module = smelt::backend::cpu::load_object(object, "kernel");
  const auto offset = static_cast<const char*>(module.entry) - static_cast<const char*>(module.handle);
  expect(offset >= 0 && std::cmp_less(offset, module.bytes), "the function lies in its image");
  munmap(module.handle, module.bytes);
}

/// Weak constants cannot be folded into the code, so each takes a relocation.
inline Strings seeds() {
  const char* const modules[] = {"define void @kernel() { ret void }", R"(
    @a = weak hidden constant i8 1
    @b = weak hidden constant i16 2
    @c = weak hidden constant i32 3
    @d = weak hidden constant i64 4
    @e = weak hidden constant <2 x i64> <i64 5, i64 6>
    define void @kernel(ptr %out, i64 %count, half %narrow) {
      %a = load i8, ptr @a          store volatile i8 %a, ptr %out
      %b = load i16, ptr @b         store volatile i16 %b, ptr %out
      %c = load i32, ptr @c         store volatile i32 %c, ptr %out
      %d = load i64, ptr @d         store volatile i64 %d, ptr %out
      %e = load <2 x i64>, ptr @e   store volatile <2 x i64> %e, ptr %out
      %f = fpext half %narrow to float   store volatile float %f, ptr %out
      call void @llvm.memcpy.p0.p0.i64(ptr %out, ptr @e, i64 %count, i1 false)
      ret void
    })"};
  Strings all;
  for (const char* architecture : {"x86-64-v2", "aarch64"}) {
    const smelt::target::Target target = smelt::target::named_target(architecture);
    for (const char* module : modules) {
      all.push_back(smelt::codegen::compile_module(
          fmt::format("target triple = \"{}\"\n{}", smelt::codegen::triple_of(target), module), target));
    }
  }
  return all;
}

inline Strings dictionary() {
  return words(
      "kernel memcpy memmove memset fma fmaf __extendhfsf2 __truncsfhf2 \xFF\xFF\xFF\x7F "
      "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F \xFC\xFF\xFF\xFF\xFF\xFF\xFF\xFF");
}

inline constexpr Target target{read, seeds, dictionary};

}  // namespace fuzz::object
