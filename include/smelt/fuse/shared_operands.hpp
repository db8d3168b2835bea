// Makes one contraction of several that share an operand, as the projections to queries, keys and values do.
//
//   q = x wq + bq;   k = x wk      =>      y = x [wq, wk] + [bq, -0];   q = y[:, :n];   k = y[:, n:]
//
// The shared operand is then read once, by one launch. As much of the epilogues as is alike is joined too. What is left
// of them moves to the readers, so products stay apart unless that is next to nothing.
#pragma once

#include <optional>

#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

/// The request with such products joined, on the empty graph `joined`. Nothing if it has none.
std::optional<Request> with_products_joined(const Request& request, graph::Graph& joined);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/shared_operands.ipp"
#endif
