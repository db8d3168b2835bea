// Replaces each softmax between contractions, and its gradient, by a node that keeps the scores on chip.
//
// The maximum of a matrix of scores heads one nest, which every fold joins that can run in the same pass. The folds
// that are left, as those of a backward pass are, form further ones, which compute the scores again.
#pragma once

#include <optional>

#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

/// The request with its nests, on the empty graph `nested`. Nothing if it has none.
std::optional<Request> with_nests(const Request& request, graph::Graph& nested);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/nests/nesting.ipp"
#endif
