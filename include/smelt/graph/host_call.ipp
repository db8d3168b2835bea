#pragma once

#include "smelt/graph/host_call.hpp"
#include "smelt/graph/reindex.hpp"

namespace smelt::graph {

SMELT_INLINE Value call_host(HostFunction function, Value context, const Values& parts) {
  Node node{.primitive = Primitive::host_call,
            .dtype = parts[0].dtype(),
            .operands = {context.id()},
            .host_function = function};
  std::int64_t length = 0;
  for (const Value part : parts) {
    require_whole_tensor(part);
    core::ensure(part.dtype() == node.dtype, "the parts of a message have one type");
    if (part.shape().numel() > 0) node.operands.push_back(part.id());
    length += part.shape().numel();
  }
  if (length == 0) return reshape(parts[0], {0});
  node.shape = {length};
  return {context.graph(), context.graph().add(std::move(node))};
}

SMELT_INLINE Value part_of(Value message, std::int64_t start, const Shape& shape) {
  return reshape(view(message, core::slice_view(message.shape(), 0, {start, start + shape.numel()})), shape);
}

}  // namespace smelt::graph
