#pragma once

#include <condition_variable>

#include "plugin/quorum/quorum.h"

namespace braid::quorum {

// The quorums of this process, and the thread that serves them once one has a link. It is never destroyed.
// Its calls are safe from any thread.
class Quorums {
 public:
  explicit Quorums(Terms terms) : terms_(std::move(terms)) {}

  // For each of NCCL's net contexts. They all open before the communicator's first rank joins.
  CommunicatorId open(uint64_t ncclsId);
  void addPeer(CommunicatorId id, const Route& route);
  // Takes the socket of a quorum's hello, unless it names no communicator of this process.
  bool answer(Fd& socket, const Hello& hello);

  // For each rank's tuner. Empty if no net context has this id.
  std::optional<CommunicatorId> join(uint64_t ncclsId);
  // Ends one open or join.
  void release(CommunicatorId id);

  struct Rank {
    CommunicatorId communicator;
    uint64_t id;
    size_t ranks;
    bool sharesNode;
  };
  // The outcome, or none if this call is to be left to NCCL. It may wait for a moment.
  Result<std::optional<uint64_t>> consult(const Rank& rank, uint64_t call, uint64_t fingerprint);
  void leave(const Rank& rank);

 private:
  struct Entry {
    Entry(CommunicatorId id, const Terms& terms, Epoll& epoll) : quorum(id, terms, epoll) {}

    Quorum quorum;
    int users = 0;
    bool joined = false;
    std::map<uint64_t, Time> deadlines;  // of the waits at checkpoints, which this process's ranks share
  };

  Status startServing();
  void advance(Entry& entry);
  void serve();

  const Terms terms_;
  std::mutex mutex_;
  std::condition_variable decided_;
  Epoll epoll_;
  bool threadRuns_ = false;
  int tickMs_ = 0;  // only the thread's
  std::map<uint64_t, uint32_t> uses_;
  std::map<CommunicatorId, Entry> entries_;
};

}  // namespace braid::quorum
