#pragma once

#include <algorithm>

#include "smelt/codegen/body_printer.hpp"
#include "smelt/codegen/inline_ptx.hpp"
#include "smelt/codegen/masked_access.hpp"
#include "smelt/core/join.hpp"

namespace smelt::codegen {

SMELT_INLINE std::string type_name(ir::Type type) {
  constexpr const char* names[] = {"float", "half", "i16", "double", "i8", "i8", "i32", "i64", "i1"};
  const char* element = names[static_cast<int>(type.dtype)];
  if (type.lanes == 1) return element;
  return std::string("<").append(std::to_string(type.lanes)).append(" x ").append(element).append(">");
}

SMELT_INLINE std::string constant_text(DType dtype, core::Number number) {
  const auto single = static_cast<float>(number.real);
  if (dtype == DType::f16) return core::format("0xH{:04X}", Float16(single).bits);
  if (dtype == DType::bf16) return std::to_string(BFloat16(single).bits);
  if (core::is_float(dtype)) return core::format("0x{:016X}", std::bit_cast<std::uint64_t>(number.real));
  return std::to_string(number.integer);
}

/// Every new plan prints all its kernels to find their code, so the commonest pieces are appended, not formatted.
class BodyPrinter {
 public:
  BodyPrinter(const ir::Function& function, const target::Target& target, const core::Vector<Pointer>& memories)
      : function_(function), target_(target), memories_(memories), names_(body_.size()) {}

  PrintedBody print() {
    for (current_ = 0; current_ < std::ssize(body_); ++current_) print(body_[current_]);
    return std::move(printed_);
  }

 private:
  using Instruction = ir::Instruction;
  using Opcode = ir::Opcode;
  using MapOp = graph::MapOp;
  using Type = ir::Type;

  void append(fmt::string_view format, fmt::format_args arguments) {
    printed_.instructions += fmt::vformat(format, arguments);
    printed_.instructions += '\n';
  }

  template <class... Arguments>
  void line(fmt::string_view format, const Arguments&... arguments) {
    append(format, fmt::make_format_args(arguments...));
  }

  /// Prints an instruction with a result. The last one for a loop IR instruction gives that its name.
  const std::string& define_with(fmt::string_view format, fmt::format_args arguments) {
    std::string& name = names_[current_];
    const std::string text = fmt::vformat(format, arguments);
    name = name.empty() ? core::format("%v{}", current_) : core::format("%v{}.{}", current_, ++steps_);
    printed_.instructions.append("  ").append(name).append(" = ").append(text).append("\n");
    return name;
  }

  template <class... Arguments>
  const std::string& define(fmt::string_view format, const Arguments&... arguments) {
    return define_with(format, fmt::make_format_args(arguments...));
  }

  struct Typed {
    std::string type;
    std::string value;
  };

  Typed operand(const Instruction& instruction, int position) const {
    const int id = instruction.operands[position];
    return {type_name(body_[id].type), names_[id]};
  }

  std::string text(const Instruction& instruction, int position) const {
    const int id = instruction.operands[position];
    return type_name(body_[id].type).append(" ").append(names_[id]);
  }

  void declare(const std::string& declaration) {
    if (printed_.declarations.find(declaration) == std::string::npos) printed_.declarations += declaration;
  }

  /// Declares an intrinsic, and gives the text of a call of it.
  std::string call_text(const std::string& result, const std::string& callee, const core::Vector<Typed>& arguments) {
    core::Vector<std::string> types;
    for (const Typed& argument : arguments) types.push_back(argument.type);
    declare(core::format("declare {} @llvm.{}({})\n", result, callee, fmt::join(types, ", ")));
    return core::format("call {} @llvm.{}({})", result, callee, list(arguments));
  }

  static std::string list(const core::Vector<Typed>& arguments) {
    core::Vector<std::string> values;
    for (const auto& [type, value] : arguments) values.push_back(core::format("{} {}", type, value));
    return core::format("{}", fmt::join(values, ", "));
  }

  void print_call(const std::string& result, const std::string& text) {
    if (result == "void") return line("  {}", text);
    define("{}", text);
  }

  void call(const std::string& result, const std::string& callee, const core::Vector<Typed>& arguments) {
    print_call(result, call_text(result, callee, arguments));
  }

  /// The same by way of a function, which all such calls share. Only the `varying` arguments may differ between them.
  void call_apart(const std::string& result, const std::string& callee, core::Vector<Typed> arguments,
                  std::initializer_list<int> varying) {
    core::Vector<Typed> passed;
    core::Vector<Typed> parameters;
    for (const int position : varying) {
      passed.push_back(arguments[position]);
      arguments[position].value = core::format("%a{}", position);
      parameters.push_back(arguments[position]);
    }
    const std::string inner = call_text(result, callee, arguments);
    const std::string body =
        result == "void" ? inner + "\n  ret void" : core::format("%r = {}\n  ret {} %r", inner, result);
    declare(core::format("define internal {} @{}({}) #0 {{\n  {}\n}}\n", result, callee, list(parameters), body));
    print_call(result, core::format("call {} @{}({})", result, callee, list(passed)));
  }

  /// The suffix that picks an intrinsic's overload.
  static std::string overload(Type type) {
    const bool is_float = core::is_float(type.dtype) && type.dtype != DType::bf16;
    return core::format("{}{}{}", type.lanes == 1 ? "" : core::format("v{}", type.lanes), is_float ? "f" : "i",
                        8 * size_of(type.dtype));
  }

  void call_lanewise(const Instruction& instruction, const char* intrinsic) {
    core::Vector<Typed> arguments;
    arguments.reserve(instruction.operands.size());
    for (int i = 0; i < std::ssize(instruction.operands); ++i) arguments.push_back(operand(instruction, i));
    call(type_name(instruction.type), core::format("{}.{}", intrinsic, overload(instruction.type)), arguments);
  }

  static std::string splat(Type type, core::Number number) {
    const std::string element = constant_text(type.dtype, number);
    return type.lanes == 1 ? element : core::format("splat ({} {})", type_name({type.dtype}), element);
  }

  static std::string sequence(DType dtype, const core::Vector<int>& lanes) {
    const std::string type = type_name({dtype});
    return core::format("<{} {}>", type, fmt::join(core::Words(lanes.begin(), lanes.end()), ", " + type + ' '));
  }

  void binary(const Instruction& instruction, const char* mnemonic) {
    define("{} {}, {}", mnemonic, text(instruction, 0), names_[instruction.operands[1]]);
  }

  void print(const Instruction& instruction) {
    const std::string type = type_name(instruction.type);
    std::string& name = names_[current_];
    switch (instruction.opcode) {
      case Opcode::literal: name = splat(instruction.type, instruction.number); break;
      case Opcode::sequence: name = sequence(instruction.type.dtype, instruction.lanes); break;
      case Opcode::scalar: name = core::format("%s{}", instruction.scalar); break;
      case Opcode::task: name = "%task"; break;
      case Opcode::thread: call("i32", "nvvm.read.ptx.sreg.tid.x", {}); break;
      case Opcode::scratch_address: name = "ptrtoint (ptr addrspace(3) @shared to i32)"; break;
      case Opcode::address: define("ptrtoint ptr {} to i64", memories_[instruction.memory].name); break;
      case Opcode::map: print_map(instruction); break;
      case Opcode::fma: call_lanewise(instruction, "fmuladd"); break;
      case Opcode::mma: target_.is_gpu ? print_assembly(instruction) : print_dot(instruction); break;
      case Opcode::shift_left: binary(instruction, "shl"); break;
      case Opcode::shift_right: binary(instruction, "lshr"); break;
      case Opcode::divide_unsigned: binary(instruction, "udiv"); break;
      case Opcode::remainder_unsigned: binary(instruction, "urem"); break;
      case Opcode::less_unsigned: binary(instruction, "icmp ult"); break;
      case Opcode::bitcast: define("bitcast {} to {}", text(instruction, 0), type); break;
      case Opcode::extract: define("extractelement {}, i32 {}", text(instruction, 0), instruction.lane); break;
      case Opcode::insert:
        define("insertelement {}, {}, i32 {}", text(instruction, 0), text(instruction, 1), instruction.lane);
        break;
      case Opcode::shuffle:
        define("shufflevector {}, {}, <{} x i32> {}", text(instruction, 0), text(instruction, 1),
               instruction.type.lanes, sequence(DType::i32, instruction.lanes));
        break;
      case Opcode::shuffle_xor:
        call("i32", "nvvm.shfl.sync.bfly.i32",
             {{"i32", "-1"}, operand(instruction, 0), {"i32", std::to_string(instruction.lane_mask)}, {"i32", "31"}});
        break;
      case Opcode::uniform:
        call("i32", "nvvm.shfl.sync.idx.i32", {{"i32", "-1"}, operand(instruction, 0), {"i32", "0"}, {"i32", "31"}});
        break;
      case Opcode::load:
      case Opcode::store:
      case Opcode::stream:
      case Opcode::prefetch: print_access(instruction); break;
      case Opcode::local: printed_.locals += core::format("  %l{} = alloca {}\n", current_, type); break;
      case Opcode::read: define("load {}, ptr %l{}", type, instruction.operands[0]); break;
      case Opcode::write: line("  store {}, ptr %l{}", text(instruction, 1), instruction.operands[0]); break;
      case Opcode::barrier: call("void", "nvvm.barrier0", {}); break;
      case Opcode::warp_barrier: call("void", "nvvm.bar.warp.sync", {{"i32", "-1"}}); break;
      case Opcode::loop:
      case Opcode::end_loop:
      case Opcode::branch:
      case Opcode::otherwise:
      case Opcode::end_branch: print_control(instruction); break;
      default: print_assembly(instruction);
    }
  }

  void print_dot(const Instruction& instruction) {
    const target::MatrixInstruction& dot = *instruction.matrix;
    printed_.needs = printed_.needs | dot.needs;
    if (dot.intrinsic == nullptr) return print_dot_in_halves(instruction);
    const int lanes = instruction.type.lanes;
    const char* element = dot.operands == DType::bf16 ? "bfloat" : target_.is_arm() ? "i8" : nullptr;
    core::Vector<Typed> arguments{operand(instruction, 2), operand(instruction, 0), operand(instruction, 1)};
    for (int side = 1; side <= 2 && element != nullptr; ++side) {
      const std::string type = core::format("<{} x {}>", dot.k * lanes, element);
      arguments[side] = {type, define("bitcast {} to {}", text(instruction, side - 1), type)};
    }
    call(arguments[0].type, fmt::format(fmt::runtime(dot.intrinsic), 32 * lanes), arguments);
  }

  /// An operand's even bytes or its odd ones, in 16 bits.
  std::string print_half(const Instruction& instruction, int position, DType dtype, bool is_odd) {
    const int lanes = instruction.type.lanes;
    const std::string halves = core::format("<{} x i16>", 2 * lanes);
    if (body_[instruction.operands[position]].type.lanes > lanes) {
      core::Vector<int> half(lanes);
      std::iota(half.begin(), half.end(), is_odd ? lanes : 0);
      const std::string words = define("shufflevector {0}, {0}, <{1} x i32> {2}", text(instruction, position), lanes,
                                       sequence(DType::i32, half));
      return define("bitcast {} {} to {}", type_name(instruction.type), words, halves);
    }
    std::string bits = define("bitcast {} to {}", text(instruction, position), halves);
    if (!is_odd) bits = define("shl {} {}, splat (i16 8)", halves, bits);
    return define("{} {} {}, splat (i16 8)", dtype == DType::i8 ? "ashr" : "lshr", halves, bits);
  }

  /// The even bytes and then the odd ones are multiplied in 16 bits, where nothing saturates.
  void print_dot_in_halves(const Instruction& instruction) {
    const target::MatrixInstruction& dot = *instruction.matrix;
    const int lanes = instruction.type.lanes;
    const std::string halves = core::format("<{} x i16>", 2 * lanes);
    Typed sum = operand(instruction, 2);
    for (const bool is_odd : {false, true}) {
      core::Vector<Typed> factors;
      for (const DType dtype : {dot.operands, dot.b_operands()}) {
        factors.push_back({halves, print_half(instruction, static_cast<int>(factors.size()), dtype, is_odd)});
      }
      if (target_.is_arm()) {
        const Typed products{halves, define("mul {} {}, {}", halves, factors[0].value, factors[1].value)};
        const bool is_signed = dot.mixes_signs || dot.operands == DType::i8;
        call(sum.type, core::format("aarch64.neon.{}addlp.v4i32.v8i16", is_signed ? "s" : "u"), {products});
      } else {
        call(sum.type,
             lanes == 4   ? "x86.sse2.pmadd.wd"
             : lanes == 8 ? "x86.avx2.pmadd.wd"
                          : "x86.avx512.pmaddw.d.512",
             factors);
      }
      sum.value = define("add {} {}, {}", sum.type, sum.value, names_[current_]);
    }
  }

  /// The numbers start after those of the module's own metadata.
  std::string loop_metadata(int loop) {
    if (!body_[loop].stays_rolled) return "";
    printed_.declarations += core::format("!{0} = distinct !{{!{0}, !{{!\"llvm.loop.unroll.disable\"}}}}\n", loop + 2);
    return core::format(", !llvm.loop !{}", loop + 2);
  }

  void print_control(const Instruction& instruction) {
    const int opener = instruction.operands[0];
    switch (instruction.opcode) {
      case Opcode::loop:
        line("  br label %enter{0}\nenter{0}:\n  br label %loop{0}\nloop{0}:", current_);
        define("phi {0} [0, %enter{1}], [%next{1}, %latch{1}]", type_name(instruction.type), current_);
        break;
      case Opcode::end_loop:
        line("  br label %latch{0}\nlatch{0}:\n  %next{0} = add nuw nsw {1}, 1", opener, text(instruction, 0));
        line("  %more{0} = icmp ugt {1}, %next{0}", opener, text(body_[opener], 0));
        line("  br i1 %more{0}, label %loop{0}, label %done{0}{1}\ndone{0}:", opener, loop_metadata(opener));
        break;
      case Opcode::branch:
        line("  br {1}, label %then{0}, label %else{0}\nthen{0}:", current_, text(instruction, 0));
        break;
      case Opcode::otherwise: line("  br label %done{0}\nelse{0}:", opener); break;
      default: line("  br label %done{0}\ndone{0}:", opener);
    }
  }

  void print_map(const Instruction& instruction) {
    const DType dtype = body_[instruction.operands[0]].type.dtype;
    const auto by_type = [&](const char* on_floats, const char* on_signed, const char* on_unsigned) {
      binary(instruction, core::is_float(dtype) ? on_floats : core::is_signed_integer(dtype) ? on_signed : on_unsigned);
    };
    switch (instruction.op) {
      case MapOp::cast: print_cast(instruction, dtype, instruction.type.dtype); break;
      case MapOp::negate: define("fneg {}", text(instruction, 0)); break;
      case MapOp::abs: call_lanewise(instruction, "fabs"); break;
      case MapOp::floor: call_lanewise(instruction, "floor"); break;
      case MapOp::ceil: call_lanewise(instruction, "ceil"); break;
      case MapOp::round: call_lanewise(instruction, "rint"); break;
      case MapOp::trunc: call_lanewise(instruction, "trunc"); break;
      case MapOp::sqrt: call_lanewise(instruction, "sqrt"); break;
      case MapOp::add: by_type("fadd", "add", "add"); break;
      case MapOp::subtract: by_type("fsub", "sub", "sub"); break;
      case MapOp::multiply: by_type("fmul", "mul", "mul"); break;
      case MapOp::divide: by_type("fdiv", "sdiv", "udiv"); break;
      case MapOp::minimum: call_lanewise(instruction, "minimum"); break;
      case MapOp::maximum: call_lanewise(instruction, "maximum"); break;
      case MapOp::logical_and: binary(instruction, "and"); break;
      case MapOp::logical_or: binary(instruction, "or"); break;
      case MapOp::logical_xor: binary(instruction, "xor"); break;
      case MapOp::shift_left: binary(instruction, "shl"); break;
      case MapOp::shift_right: binary(instruction, core::is_signed_integer(dtype) ? "ashr" : "lshr"); break;
      case MapOp::equal: by_type("fcmp oeq", "icmp eq", "icmp eq"); break;
      case MapOp::not_equal: by_type("fcmp une", "icmp ne", "icmp ne"); break;
      case MapOp::less: by_type("fcmp olt", "icmp slt", "icmp ult"); break;
      case MapOp::less_equal: by_type("fcmp ole", "icmp sle", "icmp ule"); break;
      case MapOp::select:
        define("select {}, {}, {}", text(instruction, 0), text(instruction, 1), text(instruction, 2));
        break;
      default: core::throw_internal_error("the builder expands every operation that LLVM lacks");
    }
  }

  void print_cast(const Instruction& instruction, DType from, DType to) {
    if (from == DType::bf16 || to == DType::bf16) return print_bfloat_cast(instruction, to);
    if (from == DType::f32 && to == DType::f16) {
      print_rounding(instruction, "half");
      return;
    }
    if (from == DType::f32 && core::is_byte(to) && target_.is_gpu) return print_saturation(instruction);
    const bool widens = from == DType::boolean || size_of(to) > size_of(from);
    const bool from_signed = core::is_signed_integer(from);
    const char* mnemonic = widens ? (from_signed ? "sext" : "zext") : size_of(to) < size_of(from) ? "trunc" : "bitcast";
    if (core::is_float(to)) {
      mnemonic = core::is_float(from) ? (widens ? "fpext" : "fptrunc") : from_signed ? "sitofp" : "uitofp";
    }
    const bool may_overflow = core::is_float(from) && !core::is_float(to);
    if (may_overflow) mnemonic = core::is_signed_integer(to) ? "fptosi" : "fptoui";
    const std::string type = type_name(instruction.type);
    define("{} {} to {}", mnemonic, text(instruction, 0), type);
    // Out of range, LLVM's result is poison, which would spread to whatever uses it.
    if (may_overflow) define("freeze {} {}", type, names_[current_]);
  }

  void print_saturation(const Instruction& instruction) {
    const int lanes = instruction.type.lanes;
    const Typed source = operand(instruction, 0);
    std::string bytes = "poison";
    for (int lane = 0; lane < lanes; ++lane) {
      const std::string single =
          lanes == 1 ? source.value : define("extractelement {}, i32 {}", text(instruction, 0), lane);
      const std::string word =
          define(R"(call i32 asm "cvt.rzi.{}.f32 $0, $1;", "=r,f"(float {}) memory(none) nounwind willreturn)",
                 ptx_operand_type(instruction.type.dtype), single);
      const std::string byte = define("trunc i32 {} to i8", word);
      if (lanes > 1)
        bytes = define("insertelement {} {}, i8 {}, i32 {}", type_name(instruction.type), bytes, byte, lane);
    }
  }

  /// Rounds f32s to LLVM's type `element`. A GPU's pair goes a lane at a time: where it is stored, LLVM 21 would drop
  /// the conversion and store the low bits.
  Typed print_rounding(const Instruction& instruction, const char* element) {
    const int lanes = instruction.type.lanes;
    const std::string type = lanes == 1 ? element : core::format("<{} x {}>", lanes, element);
    if (!target_.is_gpu || lanes != 2) return {type, define("fptrunc {} to {}", text(instruction, 0), type)};
    std::string pair = "poison";
    for (int lane = 0; lane < lanes; ++lane) {
      const std::string wide = define("extractelement {}, i32 {}", text(instruction, 0), lane);
      const std::string narrow = define("fptrunc float {} to {}", wide, element);
      pair = define("insertelement {} {}, {} {}, i32 {}", type, pair, element, narrow, lane);
    }
    return {type, pair};
  }

  void print_bfloat_cast(const Instruction& instruction, DType to) {
    const Type word{DType::i32, instruction.type.lanes};
    const std::string words = type_name(word);
    const auto with = [&](const char* mnemonic, const std::string& value, std::int64_t constant) {
      return define("{} {} {}, {}", mnemonic, words, value, splat(word, {0, constant}));
    };
    const Typed source = operand(instruction, 0);
    if (to == DType::f32) {
      const std::string bits = with("shl", define("zext {} {} to {}", source.type, source.value, words), 16);
      define("bitcast {} {} to {}", words, bits, type_name(instruction.type));
      return;
    }
    // x86's instruction flushes subnormals, so it is not for the precision `exact`.
    const bool may_flush = target_.allows.bf16 && target_.has(target::Feature::avx512_bf16) && word.lanes >= 8;
    if (may_flush) printed_.needs = printed_.needs | target::Features{target::Feature::avx512_bf16};
    if (may_flush || target_.has(target::Feature::bf16_conversions)) {
      const Typed rounded = print_rounding(instruction, "bfloat");
      define("bitcast {} {} to {}", rounded.type, rounded.value, type_name(instruction.type));
      return;
    }
    const std::string bits = define("bitcast {} {} to {}", source.type, source.value, words);
    const std::string bias = with("add", with("and", with("lshr", bits, 16), 1), 0x7FFF);
    const std::string rounded = with("lshr", define("add {} {}, {}", words, bits, bias), 16);
    const std::string is_number = define("fcmp ord {0} {1}, {1}", source.type, source.value);
    define("select {0} {1}, {2} {3}, {2} {4}", type_name({DType::boolean, word.lanes}), is_number, words, rounded,
           splat(word, {0, 0x7FC0}));
    define("trunc {} {} to {}", words, names_[current_], type_name(instruction.type));
  }

  /// Passes each lane of each operand in a register of its own, and gathers the results into a vector.
  void print_assembly(const Instruction& instruction) {
    const InlinePtx ptx = inline_ptx(instruction, function_);
    core::Vector<Typed> arguments;
    for (int position = 0; position < std::ssize(instruction.operands); ++position) {
      const Type type = body_[instruction.operands[position]].type;
      for (int lane = 0; lane < type.lanes; ++lane) {
        Typed argument = operand(instruction, position);
        if (type.lanes > 1) {
          argument = {type_name({type.dtype}), define("extractelement {}, i32 {}", text(instruction, position), lane)};
        }
        if (ptx.takes_pointer && position == 0) argument = address_of(instruction);
        arguments.push_back(std::move(argument));
      }
    }
    const std::string callee = core::format(R"(asm {}"{}", "{}"({}) convergent)", ptx.has_effects ? "sideeffect " : "",
                                            ptx.text, ptx.constraints, list(arguments));
    if (!ptx.constraints.starts_with('=')) return line("  call void {}", callee);
    const std::string element = type_name({instruction.type.dtype});
    const int lanes = instruction.type.lanes;
    const std::string fields = lanes == 1 ? element : "{" + repeated(element, lanes) + "}";
    const std::string results = define("call {} {}", fields, callee);
    std::string vector = "poison";
    for (int lane = 0; lane < lanes && lanes > 1; ++lane) {
      const std::string result = define("extractvalue {} {}, {}", fields, results, lane);
      vector = define("insertelement {} {}, {} {}, i32 {}", type_name(instruction.type), vector, element, result, lane);
    }
  }

  /// Whether a value is made of literals alone, as a few steps back show.
  bool is_known(int id, int steps = 4) const {
    const Instruction& instruction = body_[id];
    if (instruction.opcode == Opcode::literal) return true;
    return steps > 0 && (instruction.opcode == Opcode::shuffle || instruction.opcode == Opcode::insert) &&
           std::ranges::all_of(instruction.operands, [&](int operand) { return is_known(operand, steps - 1); });
  }

  /// The same mask, by way of a task number that LLVM cannot know not to be negative.
  std::string hidden_from_llvm(const Typed& mask, int lanes) {
    const std::string never = define("icmp slt i64 %first, 0");
    const std::string one_lane = define("insertelement {} poison, i1 {}, i32 0", mask.type, never);
    const std::string all_lanes =
        define("shufflevector {0} {1}, {0} poison, <{2} x i32> zeroinitializer", mask.type, one_lane, lanes);
    return define("xor {} {}, {}", mask.type, mask.value, all_lanes);
  }

  /// The constant goes last for one address, where it folds into the instruction, and first for many.
  Typed address_of(const Instruction& instruction) {
    const Pointer& memory = memories_[instruction.memory];
    const bool is_scattered = body_[instruction.operands[0]].type.lanes > 1;
    const std::int64_t unfolded = instruction.offset - folded_elements(instruction);
    const std::string constant = core::format("i64 {}", unfolded);
    const std::string moving = text(instruction, 0);
    const std::string step = core::format("getelementptr {}, {}", type_name({instruction.type.dtype}), memory.type());
    const std::string base = define("{} {}, {}", step, memory.name, is_scattered ? constant : moving);
    return {memory.type(), define("{} {}, {}", step, base, is_scattered ? moving : constant)};
  }

  void print_access(const Instruction& instruction) {
    const Type type = instruction.type;
    const bool is_scattered = body_[instruction.operands[0]].type.lanes > 1;
    const bool is_load = instruction.opcode == Opcode::load;
    if (instruction.opcode == Opcode::prefetch && target_.is_gpu) return print_assembly(instruction);
    const Typed address = address_of(instruction);
    if (instruction.opcode == Opcode::prefetch) {
      return call("void", "prefetch.p0", {address, {"i32", "0"}, {"i32", "2"}, {"i32", "1"}});
    }
    if (!instruction.has_mask() && !is_scattered) {
      if (!is_load) {
        return line("  store {}, {} {}, align {}{}", text(instruction, 1), address.type, address.value,
                    instruction.alignment, instruction.opcode == Opcode::stream ? ", !nontemporal !{i32 1}" : "");
      }
      define("load {}, {} {}, align {}", type_name(type), address.type, address.value, instruction.alignment);
      return;
    }
    print_masked(instruction, {type, is_load, is_scattered}, address);
  }

  void print_masked(const Instruction& instruction, const MaskedAccess& access, Typed address) {
    const Type type = access.type;
    const Type flags{DType::boolean, type.lanes};
    const bool is_masked = instruction.has_mask();
    Typed mask{type_name(flags), is_masked ? names_[instruction.operands.back()] : splat(flags, {0, 1})};
    if (access.needs_hidden_mask(target_)) mask.value = hidden_from_llvm(mask, type.lanes);
    const Typed alignment{"i32", std::to_string(size_of(type.dtype))};
    if (access.is_scattered) address.type = core::format("<{} x ptr>", type.lanes);
    const std::string callee = core::format("masked.{}.{}.{}p0", access.intrinsic(), overload(type),
                                            access.is_scattered ? core::format("v{}", type.lanes) : "");
    const bool branches = is_masked && access.goes_by_lane(target_) && !is_known(instruction.operands.back());
    branches_ += branches ? type.lanes : 0;
    const bool is_apart = branches && branches_ > MaskedAccess::most_branches;
    const std::string result = access.is_load ? type_name(type) : "void";
    const auto call_with = [&](const core::Vector<Typed>& arguments, std::initializer_list<int> varying) {
      if (is_apart) return call_apart(result, callee, arguments, varying);
      call(result, callee, arguments);
    };
    if (access.is_load) return call_with({address, alignment, mask, {result, "zeroinitializer"}}, {0, 2});
    call_with({operand(instruction, 1), address, alignment, mask}, {0, 1, 3});
  }

  const ir::Function& function_;
  const core::Vector<Instruction>& body_ = function_.body;
  const target::Target& target_;
  const core::Vector<Pointer>& memories_;
  core::Vector<std::string> names_;
  int current_ = 0;
  int steps_ = 0;     // which tell apart the results on the way to an instruction's own
  int branches_ = 0;  // that masked accesses would take, if none were apart
  PrintedBody printed_;
};

SMELT_INLINE PrintedBody print_body(const ir::Function& function, const target::Target& target,
                                    const core::Vector<Pointer>& memories) {
  return BodyPrinter(function, target, memories).print();
}

}  // namespace smelt::codegen
