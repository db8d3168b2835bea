// Smelt: tensors, expressions and operators. Reading and writing files is in the headers under smelt/io/.
#pragma once

// clang-format off
#include "smelt/core/push_options.hpp"

#include "smelt/backend/devices.hpp"
#include "smelt/expr/compute.hpp"
#include "smelt/expr/eval.hpp"
#include "smelt/expr/plan.hpp"
#include "smelt/ops/activation.hpp"
#include "smelt/ops/convolution.hpp"
#include "smelt/ops/creation.hpp"
#include "smelt/ops/linear.hpp"
#include "smelt/ops/normalization.hpp"
#include "smelt/ops/padding.hpp"
#include "smelt/ops/pointwise.hpp"
#include "smelt/ops/pooling.hpp"
#include "smelt/ops/reduction.hpp"
#include "smelt/ops/views.hpp"
#include "smelt/runtime/stats.hpp"

#include "smelt/core/pop_options.hpp"
// clang-format on
