// Flight records as `braid report` reads them. Times are seconds since 1970.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace braid::tools::report {

struct RecordedEvent {
  double time = 0;
  std::string text;
};

struct RecordedConnection {
  std::string id;
  bool sends = false;
  std::string peer;      // "host (pid 123)"
  std::string peerRank;  // the launcher's
  int senderRank = -1;
  std::string device;
  std::string nic;
  std::string state;
  std::string waitingFor;
  std::string failure;
  std::string failureCode;
  bool cutOff = false;
  double opened = 0;
  double moved = 0;
  uint64_t openRequests = 0;
  uint64_t messages = 0;
  uint64_t bytes = 0;
  uint64_t wireBytes = 0;
  double transferBytes = 0;
  double transferSeconds = 0;
  uint64_t retransmits = 0;
  std::vector<RecordedEvent> events;
};

struct RecordedCall {
  uint64_t number = 0;  // among the communicator's collectives, from 1; 0 for sends and receives
  std::string kind;
  uint64_t sequence = 0;  // NCCL's, among the calls of this kind
  std::string type;
  uint64_t bytes = 0;
  int root = 0;
  std::string algorithm;
  std::string protocol;
  double called = 0;
  double entered = 0;  // these two are 0 if not known
  double left = 0;

  bool isRunning() const { return entered > 0 && left == 0; }
};

// One rank's view of it.
struct RecordedCommunicator {
  struct Sample {
    double time;
    double number;   // of the collective that had just ended
    double seconds;  // until then, in the collectives that need all ranks
    double otherSeconds;
  };

  std::string id;
  std::string name;
  int rank = -1;
  int ranks = 0;
  double opened = 0;
  bool closed = false;
  bool timed = false;
  uint64_t called = 0;
  uint64_t finished = 0;
  std::vector<Sample> samples;
  std::vector<RecordedCall> calls;

  // Between the samples around that value of `time` or `number`. There must be some.
  Sample sampleAt(double Sample::*axis, double value) const;
};

struct Record {
  struct Pause {
    double start;
    double seconds;
  };
  struct Sample {
    double time;
    double sent;
    double received;
  };

  std::string file;
  std::string kind;
  std::string reason;
  std::string process;  // as its peers name it
  std::string id;       // tells namesakes apart; empty in the first release's records
  std::string node;
  std::string rank;
  std::string gpu;
  std::string job;
  bool ended = false;
  double started = 0;
  double written = 0;
  double paused = 0;
  double pausedSeconds = 0;
  std::vector<Pause> pauses;
  std::vector<Sample> samples;
  std::vector<RecordedCommunicator> communicators;
  std::vector<RecordedConnection> connections;
};

inline constexpr size_t kMaxRecordBytes = 16 << 20;

// Throws with the reason if the text is no whole record of a known version.
Record parseRecord(std::string_view bytes);

}  // namespace braid::tools::report
