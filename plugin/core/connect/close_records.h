#pragma once

#include <deque>
#include <map>

#include "plugin/core/connect/dial.h"
#include "plugin/core/wire/handshake.h"

namespace braid {

// The last words of the connections closed most recently, for a peer that missed them and calls to ask.
class Farewells {
 public:
  void add(const ConnectionKey& key, Farewell farewell) {
    if (!kept_.emplace(key, std::move(farewell)).second) return;
    order_.push_back(key);
    if (order_.size() <= kMost) return;
    kept_.erase(order_.front());
    order_.pop_front();
  }

  const Farewell* find(const ConnectionKey& key) const {
    const auto found = kept_.find(key);
    return found == kept_.end() ? nullptr : &found->second;
  }

 private:
  static constexpr size_t kMost = 4096;

  std::map<ConnectionKey, Farewell> kept_;
  std::deque<ConnectionKey> order_;  // oldest first
};

}  // namespace braid
