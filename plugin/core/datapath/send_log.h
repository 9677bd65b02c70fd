#pragma once

#include "plugin/base/util/ring.h"
#include "plugin/core/datapath/copy_ring.h"

namespace braid {

struct SendRequest;

// The messages that the receiver has not acknowledged, with a copy of the eager ones, and the grants that no
// message has used. Between them they mirror the receiver's matching: each buffer takes the first message
// with its tag that no earlier buffer took.
class SendLog {
 public:
  explicit SendLog(const wire::EagerLimits& limits) : copies_(limits) {}

  uint32_t nextSequence() const { return landed_ + entries_.size(); }
  uint32_t landed() const { return landed_; }
  uint32_t landedOrConfirmed() const { return landed_ + confirmedEntries_; }
  bool empty() const { return entries_.empty(); }
  // Whether any message may still have to be sent again.
  bool holdsData() const { return entries_.size() > confirmedEntries_; }
  bool full() const { return entries_.full(); }
  bool acknowledged(uint32_t sequence) const { return sequence - landed_ >= entries_.size(); }

  // After true, addEager() may follow.
  bool makeRoomFor(uint32_t size) { return copies_.makeRoom(wire::chargeFor(size), charged_ - released_); }
  // Whether the message just added should ask for a report: the receiver's own pace suits a full credit.
  bool asksForReport();
  // So much is unacknowledged that a report is likely to be there, and worth a system call.
  bool runningLow() const;

  // The grant that the next message with this tag will use, if it has arrived.
  const wire::Grant* grantFor(int tag);

  // Gives the place for the message's copy.
  std::byte* addEager(int tag, uint32_t size);
  void addInPlace(int tag, SendRequest* request);

  // A message that the present lanes have yet to carry.
  struct Replay {
    uint32_t sequence;
    int tag;
    SendRequest* inPlace;  // or else:
    const std::byte* copy;
    uint32_t size;
    bool matched;  // the receiver knows of it, and has chosen its buffer
    bool torn;
  };

  // Forgets the grants, and starts a replay of all that the receiver lacks by this first report.
  void rewind(const wire::Report& report);
  bool replaying() const { return unsent_ > 0; }
  Replay nextReplay();
  void replayed(bool takesGrant);

  Status checkReport(const wire::Report& report) const;
  Status addGrant(const wire::Grant& grant, uint32_t matched);

  // Calls `finish` for each in-place message that has now landed.
  template <class Finish>
  void acknowledge(uint32_t landed, Finish finish) {
    for (; landed_ != landed; ++landed_, entries_.pop()) {
      const Entry& entry = entries_.front();
      if (entry.eager != 0) {
        copies_.free(wire::chargeFor(entry.size));
      } else if (entry.source == nullptr) {
        --confirmedEntries_;
      } else {
        finish(*static_cast<SendRequest*>(entry.source));
      }
      examined_ -= examined_ > 0 ? 1 : 0;
    }
    unsent_ = std::min(unsent_, entries_.size());
  }

  // Lets go of the in-place messages that the lanes have confirmed, as `finishIfPlaced` says. It goes in
  // order, so the receiver's next report must count them all as landed.
  template <class FinishIfPlaced>
  void confirm(FinishIfPlaced finishIfPlaced) {
    for (; examined_ < entries_.size() - unsent_; ++examined_) {
      Entry& entry = entries_[examined_];
      if (entry.eager != 0) continue;
      if (!finishIfPlaced(*static_cast<SendRequest*>(entry.source))) return;
      entry.source = nullptr;
      ++confirmedEntries_;
    }
  }
  // Whether a receiver that has only this much lacks a message that was confirmed.
  bool confirmedBeyond(uint32_t landed);

  void release(uint32_t total) { released_ = total; }

  void releaseMemory() { copies_.releaseMemory(); }

 private:
  struct Entry {
    void* source;  // the copy of an eager message, or else the request until it is confirmed
    int32_t tag;
    uint32_t size : 30;  // of an eager message
    uint32_t eager : 1;
    uint32_t usedGrant : 1;
  };

  bool takeGrant(int tag);
  uint32_t findGrant(int tag);

  uint32_t landed_ = 0;
  uint32_t charged_ = 0;
  uint32_t released_ = 0;
  uint32_t askedAt_ = UINT32_MAX;  // the sequence of the last message that has asked
  uint32_t unsent_ = 0;            // how many of the last entries
  uint32_t examined_ = 0;          // how many of the first entries confirm() has passed
  uint32_t confirmedEntries_ = 0;
  uint32_t matchedAtResume_ = 0;
  bool tornAtResume_ = false;

  CopyRing copies_;
  Ring<Entry, wire::kMaxUnacknowledged> entries_;
  Ring<wire::Grant, kMaxSlots> grants_;
};

}  // namespace braid
