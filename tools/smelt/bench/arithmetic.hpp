// The formulas of a case file, such as `args.batch * args.channels * dtypeBytes(args.dtype) * 2`.
#pragma once

#include <map>
#include <smelt/core/dtype.hpp>

#include "bench/field.hpp"

namespace smelt::command {

/// What `args.NAME` stands for.
using Variables = std::map<std::string, Field>;

/// Each takes a value as it stands, or as a formula in a string.
double read_number(const Field& field, const Variables& variables);
std::int64_t read_integer(const Field& field, const Variables& variables);
DType read_dtype(const Field& field, const Variables& variables);

}  // namespace smelt::command
