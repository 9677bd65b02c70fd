#pragma once

#include <cstddef>

namespace braid::tools::rig {

constexpr size_t divideUp(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t roundUp(size_t value, size_t unit) { return divideUp(value, unit) * unit; }

}  // namespace braid::tools::rig
