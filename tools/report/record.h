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
  std::string peer;  // "host (pid 123)"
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
  double transferBytes = 0;
  double transferSeconds = 0;
  uint64_t retransmits = 0;
  std::vector<RecordedEvent> events;
};

struct Record {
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
  double started = 0;
  double written = 0;
  double paused = 0;
  double pausedSeconds = 0;
  std::vector<Sample> samples;
  std::vector<RecordedConnection> connections;
};

inline constexpr size_t kMaxRecordBytes = 16 << 20;

// Throws with the reason if the text is no whole record of a known version.
Record parseRecord(std::string_view text);

}  // namespace braid::tools::report
