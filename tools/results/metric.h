// A figure that any program prints, found by the user's pattern.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace braid::results {

// What one run's output gave.
struct Reading {
  double value = 0;     // The median of the matches that count.
  double rounding = 0;  // Half of its last printed digit.
  size_t matches = 0;   // Those that were skipped too.
  std::string whyNone;  // Follows the file's name, with the cure; empty if there is a value.
};

class Metric {
 public:
  // Throws std::invalid_argument unless the pattern is valid and has one group.
  Metric(const std::string& pattern, size_t skip);

  const std::string& pattern() const { return pattern_; }
  size_t skip() const { return skip_; }

  // Takes any bytes. NCCL's own lines, and those over 4 KiB, are not searched.
  Reading read(std::string_view output) const;

 private:
  struct Compiled;

  std::string pattern_;
  size_t skip_;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace braid::results
