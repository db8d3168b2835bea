// Gives products the narrow operands that a machine's fastest instructions take. Both passes come before grouping.
#pragma once

#include "smelt/fuse/program.hpp"

namespace smelt::fuse {

/// Takes scales and zero points out of the sums of products of dequantised bytes, which leaves sums of integers:
///
///   sum of ((a - za) * sa) * ((b - zb) * sb)    =>    (sum of a * b  -  za * sum of b  -  zb * sum of (a - za)) * sa *
///   sb
///
/// Padding becomes the zero point. The terms of a constant operand are constants, and so end up in the bias.
/// requantizing.hpp and byte_pooling.hpp have what is done between the sums. The result is on the empty graph `result`;
/// nothing if there are no bytes.
std::optional<Request> with_integer_products(const Request& request, graph::Graph& result);

/// Where the request allows, rounds the operands of f32 contractions to bf16. That happens beneath their views, so a
/// value that only contractions read is stored narrow.
std::optional<Request> with_bf16_products(const Request& request, graph::Graph& result);

}  // namespace smelt::fuse

#ifndef SMELT_COMPILED
#include "smelt/fuse/bf16_products.ipp"
#include "smelt/fuse/integer_products.ipp"
#endif
