#pragma once

#include <memory>

namespace smelt::core {

/// An old name, which is being removed.
template <class T>
using Shared = std::shared_ptr<const T>;

}  // namespace smelt::core
