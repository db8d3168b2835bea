// Prices fusions that may lose against storing.
//
//   pixel_shuffle(conv(x))   as one GEMM whose N is 4 wide      or      as a GEMM, and a kernel that shuffles
//
// Grouping goes by counts of operations, and cannot see what a view will cost a kernel: its family, its vectors' width
// or its contiguous loads. So a kernel that shows a sign of that is a suspect. For each of a few nodes in it, the
// kernels that compute the node are fused again on their own, with and without storing it, and `Request::price` judges
// both.
#pragma once

#include "smelt/fuse/grouping.hpp"
#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

/// A program, with what it was made from.
struct Draft {
  Program program;
  Grouping grouping;
  core::Vector<int> buffer_of;  // for each node, or -1
  core::Vector<int> kernel_of;  // for each group, or -1
};

/// Fuses a request, but stores some nodes.
using Drafter = core::FunctionRef<Draft(const Request& request, const core::Vector<graph::NodeId>& stored)>;

/// The program in which the nodes that are cheaper to store are stored.
Program cheapest_program(const Request& request, Drafter draft);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/pricing.ipp"
#endif
