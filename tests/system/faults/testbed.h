// Two hosts joined by cables, and the faults that a kernel can give them.
#pragma once

#include <array>
#include <optional>

#include "tests/fixtures/support/child.h"

namespace braid::test {

inline constexpr int kNear = 0;  // where a stream starts
inline constexpr int kFar = 1;
inline constexpr int kCables = 2;

// Cable N joins 10.0.N.1 on the near host with 10.0.N.2 on the far one.
class Testbed {
 public:
  // Network namespaces with eth0 and eth1, and a cable `boot` that no fault touches. The caller becomes a
  // switch between them, so that a link that goes down is seen by its own host only.
  explicit Testbed(int mtu = 1500);
  // In the lab's guest, on the devices that `tests/fixtures/lab/devices KIND 2` has made.
  explicit Testbed(std::string labKind);

  // Makes the calling process one of this host's. It must come before the plugin is loaded.
  void enter(int host) const;
  // A command that does the same for the program that follows it.
  std::string launcher(int host) const;
  // What Braid calls a host's end of a cable.
  std::string rail(int host, int cable) const;

  // In each direction. 0 is no limit.
  void shape(int cable, int megabits, std::chrono::milliseconds queue = 50ms) const;
  void setLink(int host, int cable, bool up) const;
  // One data packet from the near host is answered with a reset.
  void reset(int cable) const;
  // No new connection can be made over it.
  void refuseCalls(int cable) const;
  void blackHole(int cable) const;
  // In the lab: the hosts forget each other, and ARP gets no answer.
  void setArp(int cable, bool answers) const;
  // Adds an nftables rule for what arrives at a host.
  void filter(int host, int cable, const std::string& match, const std::string& verdict) const;
  // How many packets the cable's rules have hit.
  uint64_t hits(int cable) const;
  // Removes them.
  void repair(int cable) const;

  uint64_t bytesSent(int host, int cable) const;
  // Waits until the near host has sent far more on it than probes would.
  void awaitDataOn(int cable) const;

 private:
  bool inLab() const { return !labKind_.empty(); }
  std::string interface(int host, int cable) const;
  std::string process(int host) const;
  std::string on(int host, const std::string& command) const;
  std::array<std::pair<std::string, std::string>, 2> variables(int host) const;

  std::string labKind_;
  std::array<std::optional<Child>, 2> keepers_;  // of the namespaces
};

// Slow enough to leave the processor idle.
struct SlowTestbed : Testbed {
  explicit SlowTestbed(int mtu = 1500) : Testbed(mtu) {
    for (int cable = 0; cable < kCables; ++cable) shape(cable, 40);
  }
};

struct OneNicTestbed : SlowTestbed {
  OneNicTestbed() {
    for (const int host : {kNear, kFar}) setLink(host, 1, false);
  }
};

enum class Cut : uint8_t { kLinksDown, kBlackHoles, kAllButCalls };

inline void cutOff(const Testbed& bed, Cut cut) {
  for (int cable = 0; cable < kCables; ++cable) {
    if (cut == Cut::kLinksDown) bed.setLink(kFar, cable, false);
    if (cut == Cut::kBlackHoles) bed.blackHole(cable);
    if (cut != Cut::kAllButCalls) continue;
    for (const int host : {kNear, kFar}) bed.filter(host, cable, "tcp flags & syn == 0", "drop");
  }
}

// As await, but asleep between the looks.
void awaitIdly(const std::function<bool()>& condition, const char* file = __builtin_FILE(),
               int line = __builtin_LINE());

}  // namespace braid::test
