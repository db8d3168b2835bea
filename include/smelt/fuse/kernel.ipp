#pragma once

#include <algorithm>

#include "smelt/fuse/kernel.hpp"
#include "smelt/graph/bends.hpp"

namespace smelt::fuse {

SMELT_INLINE Members Stage::members() const {
  Members all = others;
  if (value >= 0) all.insert(all.begin(), {value, op, combiner});
  return all;
}

SMELT_INLINE void Stage::set_members(const Members& members) {
  value = members[0].value;
  op = members[0].op;
  combiner = members[0].combiner;
  others = Members(members.begin() + 1, members.end());
}

SMELT_INLINE int Kernel::members_before(int stage) const {
  int count = stage;
  while (stage-- > 0) count += static_cast<int>(stages[stage].others.size());
  return count;
}

SMELT_INLINE TermId Kernel::add_map(MapOp op, DType dtype, core::Vector<TermId> operands) {
  return add({.kind = Term::Kind::map,
              .dtype = graph::is_comparison(op) ? DType::boolean : dtype,
              .op = op,
              .operands = std::move(operands)});
}

SMELT_INLINE TermId Kernel::add_result(int stage, int member) {
  const DType dtype = terms[stages[stage].members()[member].value].dtype;
  return add({.kind = Term::Kind::stage, .dtype = dtype, .stage = stage, .member = member});
}

SMELT_INLINE TermId Kernel::add(Term term) {
  terms.push_back(std::move(term));
  return static_cast<TermId>(terms.size()) - 1;
}

SMELT_INLINE core::Words Term::key() const {
  core::Words words{static_cast<int>(kind), static_cast<int>(dtype), static_cast<int>(op), number.bits()};
  words.insert(words.end(), {parameter, scalar, stage, member, stream});
  words.insert(words.end(), operands.begin(), operands.end());
  index.encode(words);
  mask.encode(words);
  return words;
}

SMELT_INLINE TermId Kernel::find_or_add(Term term) {
  const core::Words key = term.key();
  for (TermId id = 0; id < std::ssize(terms); ++id) {
    if (terms[id].kind == term.kind && terms[id].operands == term.operands && terms[id].key() == key) return id;
  }
  return add(std::move(term));
}

SMELT_INLINE TermId Kernel::guard(TermId value, const Mask& mask, core::Number fill) {
  const DType dtype = terms[value].dtype;
  const bool masks_itself = terms[value].kind == Term::Kind::load && terms[value].mask == mask && fill.bits() == 0;
  if (mask.always() || masks_itself) return value;
  const TermId condition = add({.kind = Term::Kind::test, .dtype = DType::boolean, .mask = mask});
  const TermId otherwise = add({.kind = Term::Kind::literal, .dtype = dtype, .number = fill});
  return add({.kind = Term::Kind::map, .dtype = dtype, .op = MapOp::select, .operands = {condition, value, otherwise}});
}

SMELT_INLINE core::Vector<TermId> Kernel::needed_by(const core::Vector<TermId>& roots,
                                                    const core::Vector<TermId>& given) const {
  core::Vector<int> is_needed(terms.size(), 0);
  core::Vector<TermId> needed;
  needed.reserve(terms.size());
  for (const TermId root : roots) is_needed[root] = 1;
  for (auto id = static_cast<TermId>(terms.size()); id-- > 0;) {
    if (is_needed[id] == 0) continue;
    needed.push_back(id);
    if (std::ranges::count(given, id) > 0) continue;
    for (const TermId operand : terms[id].operands) is_needed[operand] = 1;
  }
  std::reverse(needed.begin(), needed.end());
  return needed;
}

SMELT_INLINE core::Vector<TermId> Kernel::needed_by(const Stage& stage) const {
  core::Vector<TermId> roots;
  for (const Member& member : stage.members()) roots.push_back(member.value);
  for (const Store& store : stage.stores) roots.push_back(store.value);
  return needed_by(roots);
}

SMELT_INLINE core::Vector<TermId> Kernel::varying_in(const Stage& stage) const {
  core::Vector<TermId> needed = needed_by(stage);
  if (stage.axes.empty()) return needed;
  core::Vector<int> varies(terms.size(), 0);
  for (const TermId id : needed) {
    for (const Variable axis : stage.axes) varies[id] |= depends_on({id}, axis) ? 1 : 0;
    for (const TermId operand : terms[id].operands) varies[id] |= varies[operand];
  }
  core::erase_if(needed, [&](TermId id) { return varies[id] == 0; });
  return needed;
}

SMELT_INLINE core::Vector<const Term*> Kernel::loads_of(const core::Vector<TermId>& needed) const {
  core::Vector<const Term*> loads;
  for (const TermId id : needed) {
    if (terms[id].kind == Term::Kind::load) loads.push_back(&terms[id]);
  }
  return loads;
}

SMELT_INLINE const Term* Kernel::largest_load(const core::Vector<TermId>& needed) const {
  const Term* largest = nullptr;
  std::int64_t widest = -1;
  for (const TermId id : needed) {
    const Term& term = terms[id];
    if (!term.reads_memory()) continue;
    const std::int64_t reach = term.index.range().size();
    // Rows outweigh the positions that pick them, which come earlier.
    const auto runs_along_row = [&](const Index::Summand& summand) {
      const graph::Atom& atom = *summand.atom;
      const bool is_axis = atom.kind == graph::Atom::Kind::variable && atom.variable.id < variable_count;
      return is_axis && summand.factor == 1 && is_affine_along(term, atom.variable);
    };
    if (term.kind == Term::Kind::load ? reach > widest : std::ranges::any_of(term.index.summands(), runs_along_row)) {
      widest = std::max(widest, reach);
      largest = &term;
    }
  }
  return largest;
}

SMELT_INLINE bool Kernel::is_affine_along(const Term& gather, Variable axis) const {
  const core::Vector<TermId> needed = needed_by(gather.operands);
  for (const TermId id : needed) {
    if (terms[id].kind == Term::Kind::stage && contains(outer, axis)) return false;
  }
  return !depends_on(needed, axis);
}

SMELT_INLINE bool Kernel::depends_on(const core::Vector<TermId>& needed, Variable variable) const {
  for (const TermId id : needed) {
    if (terms[id].index.depends_on(variable) || terms[id].mask.depends_on(variable)) return true;
  }
  return false;
}

SMELT_INLINE bool Kernel::is_constant(const core::Vector<TermId>& needed) const {
  for (const TermId id : needed) {
    const Term& term = terms[id];
    if (term.kind == Term::Kind::scalar || term.kind == Term::Kind::check) return false;
    if (term.reads_memory() && !parameters[term.parameter].is_constant) return false;
  }
  return true;
}

SMELT_INLINE std::int64_t Kernel::cost_of(const core::Vector<TermId>& needed) const {
  std::int64_t cost = 0;
  for (const TermId id : needed) {
    const Term& term = terms[id];
    cost += term.kind == Term::Kind::map      ? graph::cost_of(term.op)
            : term.kind == Term::Kind::random ? target::instructions::random
                                              : 1;
  }
  return cost;
}

SMELT_INLINE void Kernel::for_each_index(core::FunctionRef<void(const Index&)> visit) const {
  for (const Stage& stage : stages) for_each_index(stage, visit);
}

SMELT_INLINE void Kernel::for_each_index(const Stage& stage, core::FunctionRef<void(const Index&)> visit) const {
  for (const TermId id : needed_by(stage)) {
    visit(terms[id].index);
    for (const Index& condition : terms[id].mask.conditions()) visit(condition);
  }
  for (const Store& store : stage.stores) {
    visit(store.offset);
    for (const Index& condition : store.mask.conditions()) visit(condition);
  }
}

SMELT_INLINE void Kernel::substitute(const Bindings& bindings) {
  for (Term& term : terms) {
    term.index = term.index.substitute(bindings);
    term.mask = term.mask.substitute(bindings);
  }
  for (Store& store : stages.back().stores) {
    store.offset = store.offset.substitute(bindings);
    store.mask = store.mask.substitute(bindings);
  }
}

SMELT_INLINE void Kernel::substitute_guarded(Variable axis, const Index& index) {
  core::Vector<Term*> affected;
  for (Term& term : terms) {
    const bool moves = term.index.depends_on(axis) || term.mask.depends_on(axis);
    // Past the end a check would see the zeros of masked loads, which need not pass it.
    if (term.kind == Term::Kind::check ? moves || depends_on(needed_by(term.operands), axis)
                                       : moves && term.reads_memory()) {
      affected.push_back(&term);
    }
  }
  substitute({axis, index});
  for (Term* load : affected) load->mask.require_within(index, axis.extent);
}

SMELT_INLINE std::int64_t first_step(const Index& index, Variable axis) {
  constexpr std::int64_t shortest_piece = 4;
  if (const auto stride = index.stride(axis)) return *stride;
  const Index interior = interior_of(index, axis, shortest_piece);
  Bindings origin;
  interior.for_each_atom([&](const graph::Atom& atom) { origin.bind(atom.variable, 0); });
  const std::int64_t start = interior.substitute(origin).constant();
  return interior.substitute(origin.bind(axis, 1)).constant() - start;
}

SMELT_INLINE const char* name_of(Family family) {
  constexpr const char* names[] = {"pointwise", "window", "column", "row", "contraction", "scatter", "nested"};
  return names[static_cast<int>(family)];
}

}  // namespace smelt::fuse
