// Makes several accesses to one memory in the widest aligned vectors that they fill between them.
//
//   x[4*i], x[4*i + 1], x[4*i + 2], x[4*i + 3], x[4*i + 4]      =>      x[4*i + lane(4)], x[4*i + 4]
#pragma once

#include "smelt/ir/access.ipp"
#include "smelt/ir/builder.hpp"

namespace smelt::ir {

/// Visits each request that is a vector already, and the elements of the others in the widest vectors that they fill.
SMELT_INLINE void Builder::merge_requests(int memory, const core::Vector<Request>& requests,
                                          core::FunctionRef<void(const Request&)> visit) {
  core::Vector<Request> elements;
  Registers unvisited;
  for (const Request& request : requests) {
    const Access access = analyze(memory, request.offset, request.mask);
    const bool is_whole = access.lanes > 1 && !access.by_lane;
    if (is_whole) visit(request);
    for (int position = 0; position < access.lanes && !is_whole; ++position) {
      const Bindings here(lane(1), position);
      elements.push_back({request.offset.substitute(here), in_lowest_terms(request.mask.substitute(here))});
      unvisited.emplace(key_of_load(memory, elements.back().offset, elements.back().mask),
                        extract(request.value, position));
    }
  }
  const std::int64_t widest = std::min(function_.memories[memory].alignment, target_.vector_bytes);
  for (int lanes = static_cast<int>(widest / size_of(function_.memories[memory].dtype)); lanes > 0; lanes /= 2) {
    for (const Request& first : elements) {
      if (!first.offset.is_multiple_of(lanes)) continue;
      const auto key = [&](int position) { return key_of_load(memory, first.offset + position, first.mask); };
      core::Vector<Register> values;
      for (int position = 0; position < lanes && unvisited.contains(key(position)); ++position) {
        values.push_back(unvisited.at(key(position)));
      }
      if (std::ssize(values) < lanes) continue;
      for (int position = 0; position < lanes; ++position) unvisited.erase(unvisited.find(key(position)));
      visit({first.offset + lane(lanes), first.mask, values[0].builder != nullptr ? make_vector(values) : Register()});
    }
  }
}

SMELT_INLINE void Builder::load_together(int memory, const core::Vector<Request>& requests) {
  if (function_.memories[memory].writable) return;
  merge_requests(memory, requests, [&](const Request& request) {
    const Register vector = load(memory, request.offset, request.mask);
    for (int position = 0; position < vector.type.lanes; ++position) {
      const Bindings here(lane(1), position);
      remembered(key_of_load(memory, request.offset.substitute(here), request.mask.substitute(here)),
                 [&] { return extract(vector, position); });
    }
  });
}

SMELT_INLINE void Builder::store_together(int memory, const core::Vector<Request>& requests) {
  merge_requests(memory, requests,
                 [&](const Request& request) { store(memory, request.offset, request.value, request.mask); });
}

}  // namespace smelt::ir
