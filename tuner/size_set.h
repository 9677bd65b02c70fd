// A set of message sizes, kept as ranges that neither overlap nor adjoin.
#pragma once

#include <algorithm>
#include <map>

namespace braid::tuner {

class SizeSet {
 public:
  using Size = unsigned __int128;  // so that a range can end after the largest size

  struct Range {
    Size begin;
    Size end;
  };

  void add(Range range) {
    if (range.begin >= range.end) return;
    auto next = begins_.lower_bound(range.begin);
    while (next != begins_.end() && next->second <= range.end) {
      range = {std::min(range.begin, next->second), std::max(range.end, next->first)};
      next = begins_.erase(next);
    }
    begins_.emplace_hint(next, range.end, range.begin);
  }

  // The smallest size, `from` or above, that the set lacks.
  Size gapFrom(Size from) const {
    const auto next = begins_.upper_bound(from);
    return next != begins_.end() && next->second <= from ? next->first : from;
  }

  bool overlaps(Range range) const {
    const auto next = begins_.upper_bound(range.begin);
    return next != begins_.end() && next->second < range.end;
  }

 private:
  std::map<Size, Size> begins_;  // of each range, by its end
};

}  // namespace braid::tuner
