#pragma once

#include <deque>

#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/child.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid::test {

// Runs scenarios at once, as they mostly wait. Each has a process, and uses EXPECT.
class SideBySide {
 public:
  void start(const std::string& name, const std::function<void()>& scenario) {
    names_.push_back(name);
    children_.emplace_back([&](const Channel&) {
      setenv("TMPDIR", scratch_.path().c_str(), 1);  // for flight records
      scenario();
    });
  }

  void check() {
    for (size_t index = 0; index < names_.size(); ++index) {
      const std::string failure = children_[index].outcome();
      INFO(names_[index] << ": " << failure);
      CHECK(failure.empty());
    }
  }

 private:
  const ScratchFolder scratch_;
  std::vector<std::string> names_;
  std::deque<Child> children_;
};

inline void configure(bool bonded, bool workers) {
  setenv("NCCL_BRAID_BOND", bonded ? "1" : "0", 1);
  setenv("NCCL_SOCKET_NTHREADS", workers ? "2" : "0", 1);
}

inline bool isBonded() { return std::string(std::getenv("NCCL_BRAID_BOND")) == "1"; }

inline std::string describe(bool bonded, bool workers) {
  return std::string(bonded ? ", bonded" : ", not bonded") + (workers ? ", with workers" : "");
}

}  // namespace braid::test
