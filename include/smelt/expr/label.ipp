#pragma once

#include "smelt/expr/label.hpp"
#include "smelt/graph/graph.hpp"

namespace smelt::expr {

SMELT_INLINE graph::Value Label::lower(graph::Value x) const {
  if (text.empty()) core::fail("label: the text is empty");
  x.graph().note_label(x.id(), text);
  return x;
}

}  // namespace smelt::expr
