#pragma once

#include <stdexcept>

#include "plugin/base/util/status.h"

namespace braid::tools {

// The command reports failures by exceptions, where the plugin's code returns them.
template <class T>
T valueOf(Result<T> result, const std::string& context = "") {
  if (!result.ok())
    throw std::runtime_error((context.empty() ? "" : context + ": ") + result.status().message());
  return std::move(*result);
}

}  // namespace braid::tools
