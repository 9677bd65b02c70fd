#pragma once

#include <deque>
#include <map>

#include "plugin/core/connect/dial.h"
#include "plugin/core/wire/handshake.h"

namespace braid {

// The close records of the connections closed most recently, for a peer that missed them and calls to ask.
class CloseRecords {
 public:
  void add(const ConnectionKey& key, CloseRecord closeRecord) {
    if (!kept_.emplace(key, std::move(closeRecord)).second) return;
    order_.push_back(key);
    if (order_.size() <= kMax) return;
    kept_.erase(order_.front());
    order_.pop_front();
  }

  const CloseRecord* find(const ConnectionKey& key) const {
    const auto found = kept_.find(key);
    return found == kept_.end() ? nullptr : &found->second;
  }

 private:
  static constexpr size_t kMax = 4096;

  std::map<ConnectionKey, CloseRecord> kept_;
  std::deque<ConnectionKey> order_;  // oldest first
};

}  // namespace braid
