#pragma once

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "plugin/base/util/clock.h"

namespace braid::recorder {

// A copy, since NCCL may be unloaded with its strings. A longer text is cut.
template <size_t kBytes>
class Word {
 public:
  Word() = default;
  Word(std::string_view text) { text.copy(letters_.data(), kBytes - 1); }
  std::string_view view() const { return letters_.data(); }

 private:
  std::array<char, kBytes> letters_{};
};

// The latest calls of one rank in one of NCCL's communicators. NCCL's launching thread adds them, its proxy
// says when their kernels run, and the recorder reads. Only reading allocates.
class Communicator {
 public:
  struct Identity {
    uint64_t id = 0;  // the same on all ranks
    Word<64> name;
    int rank = -1;
    int ranks = 0;
  };

  // In NCCL's words.
  struct Operation {
    Word<16> kind;
    uint64_t sequence = 0;  // among the calls of its kind
    Word<16> type;
    uint64_t count = 0;
    int root = 0;
    Word<16> algorithm;
    Word<8> protocol;
  };

  struct Call {
    Communicator* owner = nullptr;
    uint64_t index = 0;
    uint64_t number = 0;  // among the collectives, from 1; 0 for sends and receives
    Operation operation;
    Time called;
    Time entered;  // these two stay zero unless its kernel is timed
    Time left;
    uint64_t gpuStart = 0;
    uint16_t runningChannels = 0;
  };

  // How long this rank had spent in calls, when it left one.
  struct Sample {
    Time time;
    uint64_t number = 0;
    double seconds = 0;  // in the collectives that need all ranks
    double otherSeconds = 0;
  };

  struct Summary {
    Identity identity;
    Time opened;
    Time lastCalled;
    bool timed = false;
    uint64_t called = 0;
    Sample finished;
    std::optional<Time> runningSince;  // when a kernel last started or stopped, if one runs
    bool closed = false;
  };

  struct History : Summary {
    std::vector<Sample> samples;
    std::vector<Call> calls;
  };

  // More than a GPU's queue holds, so that a call is still here when its kernel runs.
  static constexpr size_t kMaxCalls = 2048;
  static constexpr size_t kMaxSamples = 60;

  Communicator();

  // Also for reuse. NCCL's proxy may report a kernel after the close, so a communicator is never freed.
  void open(const Identity& identity, bool timed, Time now);
  void identify(uint64_t id, int rank);
  void close();
  void distrustTimes();

  void beginLaunch(Time now);
  Call& addCollective(const Operation& operation);
  // Before its launch, which may then claim it. The claim gives null if there is none.
  void addBroadcast(std::string_view type, uint64_t count, int root, Time now);
  Call* claimBroadcast();
  // Those of one launch make one call.
  Call& addSendOrReceive(std::string_view type, uint64_t count);

  // For each channel of the call's kernel.
  void enter(Call& call, uint64_t gpuNanoseconds, Time now);
  void leave(Call& call, uint64_t gpuNanoseconds, Time now);

  Summary summary() const;
  // Its calls end just after the one that the GPU is at, or with the latest if that is not known.
  History history(uint64_t maxCalls) const;

 private:
  Call& add(const Operation& operation, uint64_t number);

  mutable std::mutex mutex_;
  Summary summary_;
  uint64_t broadcasts_ = 0;
  Call* unclaimedBroadcast_ = nullptr;
  Call* sendsOfLaunch_ = nullptr;
  uint64_t nextIndex_ = 0;
  uint64_t reachedIndex_ = 0;
  uint32_t runningChannels_ = 0;
  uint64_t countedUntil_ = 0;  // on the GPU's clock
  uint64_t sampleCount_ = 0;
  std::array<Sample, kMaxSamples> samples_{};
  std::array<Call, kMaxCalls> calls_{};
};

// Of one element of NCCL's type.
uint64_t bytesOfType(std::string_view type);

}  // namespace braid::recorder
