#pragma once

#include "plugin/base/ring.h"
#include "plugin/core/credit_ring.h"

namespace braid {

struct SendRequest;

// The messages that the receiver has not acknowledged, with a copy of the eager ones, and the grants that no
// message has used. Between them they mirror the receiver's matching: each buffer takes the first message
// with its tag that no earlier buffer took.
class SendLog {
 public:
  explicit SendLog(uint32_t creditBytes) : copies_(creditBytes) {}

  uint32_t nextSequence() const { return landed_ + entries_.size(); }
  bool full() const { return entries_.full(); }
  bool acknowledged(uint32_t sequence) const { return sequence - landed_ >= entries_.size(); }

  bool hasCreditFor(uint32_t size) const;
  // So much is unacknowledged that a report is likely to be there, and worth a system call.
  bool runningLow() const;

  // The grant that the next message with this tag will use, if it has arrived.
  const wire::Grant* grantFor(int tag);

  // Gives the place for the message's copy.
  std::byte* addEager(int tag, uint32_t size);
  void addInPlace(int tag, SendRequest* request);

  Status checkReport(const wire::Report& report) const;
  Status addGrant(const wire::Grant& grant, uint32_t matched);

  // Calls `finish` for each in-place message that has now landed.
  template <class Finish>
  void acknowledge(const wire::Report& report, Finish finish) {
    released_ = report.released;
    for (; landed_ != report.landed; ++landed_, entries_.pop()) {
      const Entry& entry = entries_.front();
      copies_.free(entry.charge);
      if (entry.inPlace != nullptr) finish(*entry.inPlace);
    }
  }

  void releaseMemory() { copies_.releaseMemory(); }

 private:
  struct Entry {
    SendRequest* inPlace;
    int32_t tag;
    uint32_t charge : 31;
    uint32_t usedGrant : 1;
  };

  void add(int tag, uint32_t charge, SendRequest* inPlace);
  uint32_t findGrant(int tag);

  uint32_t landed_ = 0;
  uint32_t charged_ = 0;
  uint32_t released_ = 0;

  CreditRing copies_;
  Ring<Entry, wire::kMostUnacknowledged> entries_;
  Ring<wire::Grant, kMostSlots> grants_;
};

}  // namespace braid
