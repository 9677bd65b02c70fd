// The pieces of one stage between two processes, in the order of their slices.
//
// Each piece is announced by a record. Records that are queued together leave in one message, the bundle, and
// small pieces ride in it behind their records. A large piece is a message of its own, from and to its place.
// Each stage has its own tags, so that a slice which one side has not started holds up no earlier one.
#pragma once

#include "plugin/base/util/ring.h"
#include "plugin/collnet/channel.h"
#include "plugin/collnet/schedule/plan.h"

namespace braid::collnet {

inline constexpr uint32_t kMaxFlights = 64;
inline constexpr size_t kBundleBytes = 64 << 10;
inline constexpr size_t kMaxBundledPieceBytes = 16 << 10;

struct Record {
  Operation operation;
  uint32_t sliceBegin;
  uint32_t pieceBytes;
};
static_assert(sizeof(Record) == 40 && std::has_unique_object_representations_v<Record>);

// Memory that is registered with all of a group's channels.
struct Registration {
  std::vector<Regions> byChannel;
};

// A slice in progress.
struct Flight {
  Slice slice;
  Plan plan;
  size_t stage = 0;
  std::array<uint32_t, kMaxStages> missing{};  // records and large pieces still to come
  uint32_t unsent = 0;
  Range scratch;
  uint32_t* openSlices = nullptr;  // of its operation
};

class Stream {
 public:
  struct Place {
    Channel* channel;
    size_t channelIndex;
    size_t stage;
    uint32_t maxPosted;  // large pieces; no stage may take all of a connection's requests
    Piece bundle;
  };

  explicit Stream(const Place& place) : place_(place) {}

 protected:
  struct Transfer {
    Flight* flight;
    Piece piece;
    Request* request = nullptr;
  };

  // Gives the number of events that the flight has to wait for.
  uint32_t enqueue(Flight& flight, const Piece& piece);
  const Regions* regionsOf(const Piece& piece) const;
  int bundleTag() const { return static_cast<int>(2 * place_.stage); }
  int pieceTag() const { return bundleTag() + 1; }

  Place place_;
  Ring<Transfer, kMaxFlights> records_;
  Ring<Transfer, kMaxFlights> large_;
  uint32_t postedLarge_ = 0;
  Request* bundleRequest_ = nullptr;
  size_t bundleSize_ = 0;
};

class Outbox : public Stream {
 public:
  using Stream::Stream;

  void push(Flight& flight, const Piece& piece) { flight.unsent += enqueue(flight, piece); }
  Status advance();

 private:
  void pack();
  Result<bool> post();
  Status finish();

  uint32_t packed_ = 0;  // how many of the first records are in the bundle
};

class Inbox : public Stream {
 public:
  using Stream::Stream;

  void expect(Flight& flight, const Piece& piece) { flight.missing[place_.stage] += enqueue(flight, piece); }
  // Unless `thorough`, it spends no system call on a stage that the oldest slice has not reached.
  Status advance(bool thorough);
  // The slice that the peer has announced beyond all that are expected. It stays in the stream.
  Result<std::optional<Slice>> peek();

 private:
  Result<bool> awaitRecord(bool poll);
  Status takeRecords(bool thorough);
  Status takeRecord();
  Status postLarge();
  Status finishLarge();

  size_t taken_ = 0;  // bytes of the bundle
  Record next_{};
  Status failure_;
};

// The failure when two processes are at different operations.
Status disagreement(const std::string& peer, const Operation& theirs, const Operation& expected);

}  // namespace braid::collnet
