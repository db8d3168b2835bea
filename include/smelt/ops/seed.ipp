#pragma once

#include "smelt/expr/scan.hpp"
#include "smelt/ops/seed.hpp"

namespace smelt {

SMELT_INLINE Lazy<std::int64_t> Seed::draw() const {
  if (value_.defined()) return value_;
  const expr::AnyTree drawn = expr::erase(expr::Scalar<std::int64_t>{expr::draw_seed()});
  return expr::Walker::make_lazy<Lazy<std::int64_t>>(expr::ScanTrace::vary_by_step(drawn));
}

}  // namespace smelt
