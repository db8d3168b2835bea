// Modules and their training, and all of smelt.hpp.
#pragma once

// clang-format off
// What only modules need. Like the headers in core/push_options.hpp, these must come in before Smelt's options.
#include <functional>
#include <map>

#include "smelt/smelt.hpp"

#include "smelt/core/push_options.hpp"

#include "smelt/nn/activation.hpp"
#include "smelt/nn/adam.hpp"
#include "smelt/nn/batch_norm.hpp"
#include "smelt/nn/beam_search.hpp"
#include "smelt/nn/clip.hpp"
#include "smelt/nn/collections.hpp"
#include "smelt/nn/convolution.hpp"
#include "smelt/nn/dropout.hpp"
#include "smelt/nn/embedding.hpp"
#include "smelt/nn/init.hpp"
#include "smelt/nn/linear.hpp"
#include "smelt/nn/losses.hpp"
#include "smelt/nn/lr_scheduler.hpp"
#include "smelt/nn/module.hpp"
#include "smelt/nn/normalization.hpp"
#include "smelt/nn/quantization.hpp"
#include "smelt/nn/recomputed.hpp"
#include "smelt/nn/recurrent.hpp"
#include "smelt/nn/sequencer.hpp"
#include "smelt/nn/sequential.hpp"
#include "smelt/nn/sgd.hpp"
#include "smelt/nn/stateless.hpp"
#include "smelt/nn/tables.hpp"
#include "smelt/nn/transformer.hpp"
#include "smelt/nn/vectors.hpp"
#include "smelt/nn/weight_norms.hpp"

#include "smelt/core/pop_options.hpp"
// clang-format on
