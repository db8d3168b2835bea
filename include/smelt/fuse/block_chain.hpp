// A chain for a GPU, in which a block takes a tile and keeps what passes between the kernels in shared memory.
#pragma once

#include "smelt/fuse/kernel.hpp"

namespace smelt::fuse {

/// A contraction, a window over its result, and perhaps a contraction of that. It is an offer: the program has the
/// whole kernels too, and a schedule takes whichever it expects to be faster.
///
/// The first kernel is not cut, so that its operands are packed once and not for each tile. Its result is a matrix
/// with a column for each channel, and it is asked for those rows that a tile needs.
struct BlockChain {
  core::Vector<int> kernels = {};  // the positions of the whole ones
  Variables tiles = {};
  std::int64_t channels = 0;
  Variables positions = {};           // in a tile of the first result, which lies in their order and then the channels'
  Index row = {};                     // of each of those in the matrix. Under padding, it is another position's or none
  core::Vector<Kernel> readers = {};  // the kernels after the first, cut to one tile
};

}  // namespace smelt::fuse
