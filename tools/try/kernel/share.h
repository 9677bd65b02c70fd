#pragma once

#include <algorithm>

#include "tools/try/kernel/lane.h"

namespace braid::tools::rig {

inline size_t bytesLeft(size_t offset, size_t end, size_t maximum) {
  return offset < end ? std::min(maximum, end - offset) : 0;
}

// The part of a collective's buffers that falls to one channel. Offsets and sizes are in bytes.
struct Share {
  Protocol protocol;
  Combine combine;
  const char* input;
  char* output;
  size_t elementBytes;
  size_t blockBytes;  // Of all channels together; for all-gather and reduce-scatter, of one rank.
  size_t begin;
  size_t end;
  size_t chunkBytes;

  Lane lane(Links from, Links to) const { return {protocol, std::move(from), std::move(to), combine}; }

  Move moveAt(size_t at, bool addsInput, bool keepsResult) const {
    return {.input = addsInput ? input + at : nullptr,
            .output = keepsResult ? output + at : nullptr,
            .place = output + at,
            .bytes = bytesLeft(at, end, chunkBytes)};
  }

  // A lane that passes every chunk along once.
  Lane pipe(Links from, Links to, bool addsInput, bool keepsResult) const {
    Lane piped = lane(std::move(from), std::move(to));
    for (size_t at = begin; at < end; at += chunkBytes) piped.add(moveAt(at, addsInput, keepsResult));
    return piped;
  }
};

}  // namespace braid::tools::rig
