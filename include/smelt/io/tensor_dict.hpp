// TensorDict, without the file formats.
#pragma once

#include "smelt/core/tensor_dict.hpp"
