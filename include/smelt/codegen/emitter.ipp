// The module around a body: its globals and the target's calling convention.
#pragma once

#include "smelt/codegen/body_printer.hpp"
#include "smelt/codegen/cluster_ptx.hpp"
#include "smelt/codegen/emitter.hpp"
#include "smelt/core/join.hpp"
#include "smelt/ir/verifier.hpp"

namespace smelt::codegen {

class ModulePrinter {
 public:
  ModulePrinter(const ir::Function& function, const target::Target& target) : function_(function), target_(target) {
    if (target.is_gpu && function.scratch_bytes > 0) define_shared();
    for (const ir::Memory& memory : function.memories) declare(memory);
    for (int scalar = 0; scalar < std::ssize(function.scalars); ++scalar) {
      pass(type_name({function.scalars[scalar]}), "", core::format("%s{}", scalar));
    }
    // Only inline PTX reads these, by their names there, so LLVM makes no copy of them.
    for (int map = 0; map < std::ssize(function.tensor_maps); ++map) {
      add_parameter("ptr", " byval([128 x i8]) align 64", core::format("%map{}", map));
    }
    body_ = print_body(function, target, pointers_);
  }

  std::string print() const {
    return core::format("target triple = \"{}\"\n{}\n{}\n{}", triple_of(target_), globals_,
                        target_.is_gpu ? gpu_kernel() : cpu_functions(), body_.declarations);
  }

 private:
  static constexpr int global_space = 1;
  static constexpr int shared_space = 3;

  void declare(const ir::Memory& memory) {
    using ir::Space;
    const bool is_table = memory.space == Space::table;
    const int address_space = !target_.is_gpu ? 0 : memory.space == Space::scratch ? shared_space : global_space;
    const Pointer pointer{address_space, core::format("{}m{}", is_table ? "@" : "%", pointers_.size())};
    pointers_.push_back(pointer);

    // Read-only memory gets non-coherent loads, which ptxas may move above the wait for the kernel that writes it.
    const bool is_read_only = !memory.writable && !function_.starts_early;
    const std::string attributes =
        core::format(" noalias{} align {}", is_read_only ? " readonly" : "", memory.alignment);
    if (is_table) {
      define_table(memory, pointer);
    } else if (memory.space == Space::argument) {
      pass(pointer.type(), attributes, pointer.name);
    } else if (target_.is_gpu) {
      shared_parts_ +=
          core::format("  {} = getelementptr i8, {} @shared, i64 {}\n", pointer.name, pointer.type(), memory.start);
    } else {
      unpacking_ += core::format("  {} = getelementptr i8, ptr %scratch, i64 {}\n", pointer.name, memory.start);
      add_parameter(pointer.type(), attributes, pointer.name);
    }
  }

  void define_shared() {
    const int alignment = target_.has(target::Feature::wgmma) ? target::swizzled_group_bytes : 128;
    globals_ += dynamic_shared_bytes(function_) > 0
                    ? core::format("@shared = external addrspace(3) global [0 x i8], align {}\n", alignment)
                    : core::format("@shared = internal addrspace(3) global [{} x i8] undef, align {}\n",
                                   function_.scratch_bytes, alignment);
  }

  void define_table(const ir::Memory& memory, const Pointer& pointer) {
    const std::string element = type_name({memory.dtype});
    core::Vector<std::string> contents;
    for (const core::Number number : memory.contents) {
      contents.push_back(element + ' ' + constant_text(memory.dtype, number));
    }
    globals_ +=
        core::format("{} = internal addrspace({}) constant [{} x {}] [{}], align {}\n", pointer.name,
                     pointer.address_space, memory.elements, element, fmt::join(contents, ", "), memory.alignment);
  }

  void add_parameter(const std::string& type, const std::string& attributes, const std::string& name) {
    parameters_.push_back(core::format("{}{} {}", type, attributes, name));
  }

  void pass(const std::string& type, const std::string& attributes, const std::string& name) {
    unpacking_ += core::format("  {0}.at = getelementptr i64, ptr %arguments, i64 {1}\n  {0} = load {2}, ptr {0}.at\n",
                               name, passed_++, type);
    add_parameter(type, attributes, name);
  }

  std::string gpu_kernel() const {
    return core::format(
        R"(define ptx_kernel void @{0}({1}) convergent nounwind{6} {{
entry:
{2}  %task = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
{3}  ret void
}}

!nvvm.annotations = !{{!0, !1}}
!0 = !{{ptr @{0}, !"kernel", i32 1}}
!1 = !{{ptr @{0}, !"maxntidx", i32 {4}{5}}}
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x())",
        function_.name, fmt::join(parameters_, ", "), body_.locals + shared_parts_, body_.instructions,
        function_.threads,
        function_.takes_all_registers ? core::format(R"(, !"minctasm", i32 {})", function_.resident_blocks) : "",
        cluster_attribute(function_));
  }

  /// LLVM takes `noalias` only from parameters, so the entry point unpacks the arguments and calls the body.
  std::string cpu_functions() const {
    return core::format(R"(define internal void @tasks({1}, i64 %first, i64 %end) #0 {{
entry:
{2}  br label %each
each:
  %task = phi i64 [%first, %entry], [%following, %finished]
{3}  br label %finished
finished:
  %following = add nuw nsw i64 %task, 1
  %unfinished = icmp ult i64 %following, %end
  br i1 %unfinished, label %each, label %exit
exit:
  ret void
}}

define void @{0}(ptr %arguments, i64 %first, i64 %end, ptr %scratch) #0 {{
{4}  call void @tasks({1}, i64 %first, i64 %end)
  ret void
}}

attributes #0 = {{ noinline nounwind "no-builtins" {5}{6} }})",
                        function_.name, fmt::join(parameters_, ", "), body_.locals, body_.instructions, unpacking_,
                        cpu_preferences(), cpu_extensions());
  }

  std::string cpu_extensions() const {
    std::string used;
    for (const target::Extension& extension : target::extensions) {
      if (body_.needs.contains({extension.feature})) used.append(",+").append(extension.name);
    }
    return used.empty() ? "" : core::format(R"( "target-features"="{}{}")", features_of(target_), used);
  }

  std::string cpu_preferences() const {
    // By default LLVM orders instructions for an in-order core, and hoists loads until a full register tile spills.
    if (target_.is_arm()) return R"("tune-cpu"="neoverse-n1")";
    return core::format(R"("min-legal-vector-width"="{0}" "prefer-vector-width"="{0}")", 8 * target_.vector_bytes);
  }

  const ir::Function& function_;
  const target::Target& target_;
  core::Vector<Pointer> pointers_;
  std::string globals_;
  std::string shared_parts_;
  core::Vector<std::string> parameters_;
  std::string unpacking_;
  int passed_ = 0;
  PrintedBody body_;
};

SMELT_INLINE std::string triple_of(const target::Target& target) {
  return target.is_gpu     ? "nvptx64-nvidia-cuda"
         : target.is_arm() ? "aarch64-unknown-linux-gnu"
                           : "x86_64-unknown-linux-gnu";
}

SMELT_INLINE std::string features_of(const target::Target& target) {
  using target::Feature;
  if (target.is_gpu) return core::format("+ptx{}", target.ptx_version);
  constexpr std::pair<Feature, const char*> names[] = {
      {Feature::sse4_2, "+sse4.2"},
      {Feature::avx2, "+avx2"},
      {Feature::fma, "+fma"},
      {Feature::f16c, "+f16c"},
      {Feature::avx512, "+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"},
      {Feature::neon, "+neon,+fix-cortex-a53-835769"}};
  core::Vector<std::string> present;
  for (const auto& [feature, name] : names) {
    if (target.has(feature)) present.push_back(name);
  }
  return core::format("{}", fmt::join(present, ","));
}

SMELT_INLINE std::string emit_module(const ir::Function& function, const target::Target& target) {
  ir::verify(function, target);
  return ModulePrinter(function, target).print();
}

}  // namespace smelt::codegen
