// Cuts a producer and its consumer into the same tiles, so that what passes between them stays in a thread's cache.
//
//   t[h] = conv(x)[h];  y[h] = max over r of t[2*h + r - 1]
//     =>   for each tile b:   t[j] = conv(x)[16*b - 1 + j] for j < 17;   y[8*b + i] = max over r of t[2*i + r]
//
// The last group's tile is chosen, and each one before it gets the tile that the next one reads. Where tiles overlap,
// work is repeated, and that is priced against the trips through memory that a chain saves.
#pragma once

#include "smelt/fuse/readers.hpp"

namespace smelt::fuse {

/// A chain's tiles, with the weights that all of them read, take at most the request's `cache_bytes`.
void chain_groups(const Request& request, const Readers& readers, Grouping& grouping);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/chains.ipp"
#endif
