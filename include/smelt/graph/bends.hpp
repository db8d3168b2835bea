// Indices that are affine in pieces, as those of a clamped, reflected or wrapped border are.
//
//   min(max(i - 1, 0), 9)   bends at i = 1 and at i = 10, and is i - 1 in its interior
#pragma once

#include <cstdlib>

#include "smelt/graph/index.hpp"

namespace smelt::graph {

/// `index` where `atom` is known to be `value`.
inline Index with_atom(const Index& index, const Atom& known, const Index& value) {
  Index sum = index.constant();
  for (const auto& [atom, factor] : index.summands()) {
    Index part = value;
    if (atom->kind == Atom::Kind::variable) {
      part = Index({atom, 1});
    } else if (atom->kind != known.kind || atom->left != known.left || atom->right != known.right) {
      const Index left = with_atom(atom->left, known, value);
      const Index right = with_atom(atom->right, known, value);
      part = atom->kind == Atom::Kind::minimum    ? min(left, right)
             : atom->kind == Atom::Kind::quotient ? left / right.constant()
                                                  : left % right.constant();
    }
    sum = sum + part * factor;
  }
  return sum;
}

/// An atom of affine operands that bends at most once in any `run` consecutive positions of `axis`.
inline std::optional<Atom> find_bend(const Index& index, Variable axis, std::int64_t run) {
  std::optional<Atom> found;
  index.for_each_atom([&](const Atom& atom) {
    if (found || atom.kind == Atom::Kind::variable) return;
    const std::optional<std::int64_t> left = atom.left.stride(axis);
    const std::optional<std::int64_t> right = atom.right.stride(axis);
    if (!left || !right || (*left == 0 && *right == 0)) return;
    if (atom.kind == Atom::Kind::minimum || std::abs(*left) * (run - 1) < atom.right.constant()) found = atom;
  });
  return found;
}

/// The piece of `index` along `axis` in which the middle of all its variables' ranges lies.
inline Index interior_of(Index index, Variable axis, std::int64_t run) {
  const auto in_middle = [](const Index& part) {
    Bindings middle;
    part.for_each_atom([&](const Atom& atom) {
      if (atom.kind == Atom::Kind::variable) middle.bind(atom.variable, atom.variable.extent / 2);
    });
    return part.substitute(middle).constant();
  };
  while (const std::optional<Atom> bend = find_bend(index, axis, run)) {
    if (bend->kind == Atom::Kind::minimum) {
      index = with_atom(index, *bend, in_middle(bend->left - bend->right) <= 0 ? bend->left : bend->right);
      continue;
    }
    const std::int64_t divisor = bend->right.constant();
    const Index quotient = in_middle(bend->left) / divisor;
    index = with_atom(index, *bend, bend->kind == Atom::Kind::quotient ? quotient : bend->left - quotient * divisor);
  }
  return index;
}

}  // namespace smelt::graph
