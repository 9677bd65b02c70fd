// One connection from the near host to the far one that never runs dry, with every byte checked.
#pragma once

#include <memory>

#include "tests/fixtures/support/plugin.h"
#include "tests/system/faults/testbed.h"

namespace braid::test {

// Each end is a process, which sleeps whenever the plugin has no news.
class Stream {
 public:
  static constexpr size_t kMixedSizes = 0;
  static constexpr size_t kMaxBytes = 512 << 10;
  using Seconds = std::chrono::duration<double>;

  // Returns once data flows. The plugin's settings are those of the caller's environment.
  explicit Stream(const Testbed& bed, size_t messageBytes = kMixedSizes);
  ~Stream();

  pid_t pid(int host) const { return ends_[host]->pid(); }
  uint64_t bytes() const;
  // The longest time between two messages since the last call.
  Seconds takeLongestGap();
  // Whether a warning has this text.
  bool warned(int host, const std::string& text = "") const;
  std::string log(int host) const;
  // Once a request has failed, and a later one too.
  Result error(int host) const;

  // Waits for more data than the connection can have had on its way.
  void awaitFlow() const;
  void awaitWarning(int host, const std::string& text) const;
  // Throws unless all that was sent has arrived, over the expected transport.
  void finish();

 private:
  struct Board;
  class End;

  Board* board_;  // in shared memory
  std::array<std::optional<Child>, 2> ends_;
};

}  // namespace braid::test
