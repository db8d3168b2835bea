#pragma once

#include "smelt/core/join.hpp"
#include "smelt/fuse/printer.hpp"
#include "smelt/graph/printer.hpp"

namespace smelt::fuse {

inline std::string axes_text(const Variables& axes) {
  core::Vector<std::string> parts;
  for (const Variable axis : axes) parts.push_back(core::format("i{} < {}", axis.id, axis.extent));
  return axes.empty() ? "one point" : core::format("{}", fmt::join(parts, ", "));
}

inline std::string access_text(int parameter, const Index& offset, const Mask& mask) {
  return core::format("p{}[{}]{}", parameter, to_string(offset), mask.always() ? "" : " if " + to_string(mask));
}

inline std::string term_text(const Term& term) {
  std::string operands;
  for (const TermId operand : term.operands) operands += core::format(" t{}", operand);
  const auto typed = [&](const char* name, const std::string& rest) {
    return core::format("{} {}{}{}{}", name, term.dtype, operands, rest.empty() ? "" : " ", rest);
  };
  switch (term.kind) {
    case Term::Kind::load: return typed("load", access_text(term.parameter, term.index, term.mask));
    case Term::Kind::gather: return typed("gather", access_text(term.parameter, term.index, term.mask));
    case Term::Kind::scalar: return typed("scalar", std::to_string(term.scalar));
    case Term::Kind::literal: return typed("literal", to_string(term.number, term.dtype));
    case Term::Kind::index: return typed("index", to_string(term.index));
    case Term::Kind::test: return typed("test", to_string(term.mask));
    case Term::Kind::map: return typed(name_of(term.op), "");
    case Term::Kind::stage:
      return core::format("stage {}{}", term.stage, term.member > 0 ? core::format(".{}", term.member) : "");
    case Term::Kind::check: return typed("check", "flag=" + access_text(term.parameter, 0, term.mask));
    case Term::Kind::random: return typed("random", core::format("[{}] stream={}", to_string(term.index), term.stream));
  }
  return "";
}

SMELT_INLINE std::string combiners_text(const Members& members) {
  core::Vector<std::string> names;
  for (std::size_t at = 0; at < members.size(); at += width_of(members[at].combiner)) {
    const Member& member = members[at];
    names.push_back(member.combiner == Combiner::position ? "position of " : "");
    names.back() += member.combiner == Combiner::moments ? "moments" : name_of(member.op);
  }
  return core::format("{}", fmt::join(names, ", "));
}

inline std::string stage_text(const Kernel& kernel, const Stage& stage) {
  std::string text = "    ";
  if (stage.stores.empty())
    text += core::format("stage {} = reduce {} ", &stage - kernel.stages.data(), combiners_text(stage.members()));
  if (stage.scattered_extent > 0) text += core::format("scatter {} at t{} ", name_of(stage.op), stage.value);
  if (!stage.tile.empty()) text += core::format("at {} ", axes_text(stage.tile));
  text += core::format("over {}:\n", axes_text(stage.axes));
  for (const TermId id : kernel.needed_by(stage))
    text += core::format("      t{} = {}\n", id, term_text(kernel.terms[id]));
  std::string yielded;
  for (const Member& member : stage.members()) yielded += core::format(" t{}", member.value);
  if (stage.stores.empty()) text += core::format("      yield{}\n", yielded);
  for (const Store& store : stage.stores) {
    text +=
        core::format("      store t{} to {}\n", store.value, access_text(store.parameter, store.offset, store.mask));
  }
  return text;
}

SMELT_INLINE std::string to_string(const Kernel& kernel) {
  std::string text = core::format("{} kernel: {}\n", name_of(kernel.family), operators_text(kernel, " + "));
  for (const Parameter& parameter : kernel.parameters) {
    text += core::format("  p{}: buffer {}, {}{} {}\n", &parameter - kernel.parameters.data(), parameter.buffer,
                         parameter.is_constant ? "constant, " : "", parameter.offsets.size(), parameter.dtype);
  }
  if (const std::optional<Contraction>& gemm = kernel.contraction) {
    text += core::format("  A is t{} and B is t{}; batch: {}; M: {}; N: {}; K: {}\n", gemm->a, gemm->b,
                         axes_text(gemm->batch), axes_text(gemm->m), axes_text(gemm->n), axes_text(gemm->k));
  }
  if (!kernel.tiles.empty()) text += core::format("  in a chain's tiles {}\n", axes_text(kernel.tiles));
  text += core::format("  for {}:\n", axes_text(kernel.outer));
  for (const Stage& stage : kernel.stages) text += stage_text(kernel, stage);
  return text;
}

SMELT_INLINE std::string operators_text(const Kernel& kernel, std::string_view separator) {
  const core::Vector<std::string> names(kernel.operators.begin(), kernel.operators.end());
  return names.empty() ? "a copy" : core::format("{}", fmt::join(names, separator));
}

}  // namespace smelt::fuse
