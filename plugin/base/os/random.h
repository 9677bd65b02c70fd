#pragma once

#include <unistd.h>

#include <cerrno>

#include "plugin/base/util/status.h"

namespace braid {

// A value that nobody can guess.
template <class T>
Result<T> randomValue() {
  T value;
  if (getentropy(&value, sizeof value) != 0) return Status::fromErrno("cannot get random bytes", errno);
  return value;
}

}  // namespace braid
