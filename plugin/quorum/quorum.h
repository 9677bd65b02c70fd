#pragma once

#include <deque>
#include <list>

#include "plugin/core/peer/routes.h"
#include "plugin/quorum/link.h"

namespace braid::quorum {

// What all ranks must have alike before any steers.
struct Terms {
  uint64_t digest = 0;
  std::string summary;
  tcp::Options socketOptions;
};

struct CommunicatorId {
  uint64_t nccls = 0;
  uint32_t use = 0;  // with NCCL_COMM_ID, NCCL gives every communicator the same one

  auto operator<=>(const CommunicatorId&) const = default;
};

// One communicator's ballot in this process, and the links that spread it. They follow NCCL's own
// connections, which span all nodes once a collective has been set up.
class Quorum {
 public:
  Quorum(CommunicatorId id, const Terms& terms, Epoll& epoll);

  Ballot& ballot() { return ballot_; }

  void addPeer(const Route& route);
  void addLink(Fd accepted);
  // Until then it dials nobody, so a job that steers nothing pays nothing.
  void start(bool sharesNode);

  // Moves every link as far as it can go.
  void advance();
  bool hasLinks() const { return !links_.empty(); }

 private:
  void dial(const Route& route);
  void tellOfDifference(const std::string& peers) const;

  const CommunicatorId id_;
  const Terms& terms_;
  Epoll& epoll_;
  const Hello hello_;
  Ballot ballot_;
  std::deque<Route> peers_;
  bool started_ = false;
  Fd localListener_;
  std::list<Link> links_;
  std::optional<Time> decidedAt_;
};

// The id in a quorum's hello.
CommunicatorId communicatorOf(const Hello& hello);

}  // namespace braid::quorum
