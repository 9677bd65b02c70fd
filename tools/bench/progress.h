// A line on stderr that each trial overwrites. Silent unless stderr is a terminal.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include "tools/bench/trial.h"

namespace braid::bench {

class Progress {
 public:
  // `total` is the number of trials, or 0 if that is unknown.
  explicit Progress(size_t total = 0) : total_(total) {}
  ~Progress() {
    if (isShown_) std::fputs(kEraseLine, stderr);
  }

  void begin(const Trial& trial) {
    if (!isShown_) return;
    fmt::print(stderr, "{}[{}{}] {} over {} ", kEraseLine, ++begun_, total_ ? fmt::format("/{}", total_) : "",
               trial.what.name(), trial.arm.name());
  }

 private:
  static constexpr const char* kEraseLine = "\r\033[K";

  bool isShown_ = isatty(STDERR_FILENO);
  size_t total_;
  size_t begun_ = 0;
};

}  // namespace braid::bench
