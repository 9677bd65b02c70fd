#include "plugin/core/datapath/send_log.h"

#include "plugin/base/util/text.h"

namespace braid {

bool SendLog::asksForReport() {
  if (!copies_.isConstrained() || charged_ - released_ < copies_.credit() / 2 || !acknowledged(askedAt_))
    return false;
  askedAt_ = nextSequence() - 1;
  return true;
}

bool SendLog::runningLow() const {
  const uint32_t credit = copies_.isConstrained() ? copies_.credit() : wire::kNearLimits.creditBytes;
  return charged_ - released_ >= std::min(credit, wire::kNearLimits.creditBytes) / 2 ||
         entries_.size() >= wire::kMaxUnacknowledged / 2;
}

uint32_t SendLog::findGrant(int tag) {
  uint32_t index = 0;
  while (index < grants_.size() && grants_[index].tag != tag) ++index;
  return index;
}

const wire::Grant* SendLog::grantFor(int tag) {
  const uint32_t index = findGrant(tag);
  return index < grants_.size() ? &grants_[index] : nullptr;
}

bool SendLog::takeGrant(int tag) {
  const uint32_t index = findGrant(tag);
  const bool granted = index < grants_.size();
  if (granted) grants_.erase(index);
  return granted;
}

std::byte* SendLog::addEager(int tag, uint32_t size) {
  charged_ += wire::chargeFor(size);
  std::byte* copy = copies_.take(wire::chargeFor(size)) + Frame::kHeadroomBytes;
  entries_.push({copy, tag, size, true, takeGrant(tag)});
  return copy;
}

void SendLog::addInPlace(int tag, SendRequest* request) {
  entries_.push({request, tag, 0, false, takeGrant(tag)});
}

bool SendLog::confirmedBeyond(uint32_t landed) {
  for (uint32_t index = landed - landed_; index < entries_.size(); ++index) {
    if (entries_[index].source == nullptr) return true;
  }
  return false;
}

void SendLog::rewind(const wire::Report& report) {
  while (!grants_.empty()) grants_.pop();
  unsent_ = entries_.size();
  examined_ = 0;
  matchedAtResume_ = report.matched;
  tornAtResume_ = report.kind == wire::Kind::kResumeTorn;
}

SendLog::Replay SendLog::nextReplay() {
  const Entry& entry = entries_[entries_.size() - unsent_];
  const uint32_t sequence = nextSequence() - unsent_;
  return {.sequence = sequence,
          .tag = entry.tag,
          .inPlace = entry.eager != 0 ? nullptr : static_cast<SendRequest*>(entry.source),
          .copy = static_cast<const std::byte*>(entry.source),
          .size = entry.size,
          .matched = static_cast<int32_t>(sequence - matchedAtResume_) < 0,
          .torn = tornAtResume_ && sequence + 1 == matchedAtResume_};
}

void SendLog::replayed(bool takesGrant) {
  Entry& entry = entries_[entries_.size() - unsent_--];
  entry.usedGrant = takesGrant && takeGrant(entry.tag);
}

Status SendLog::checkReport(const wire::Report& report) const {
  const uint32_t matched = report.matched - landed_;
  if (matched > entries_.size() || report.landed - landed_ > matched) {
    return malformed(format("a report of %u messages landed and %u matched, of %u sent", report.landed,
                            report.matched, nextSequence()));
  }
  if (report.released - released_ > charged_ - released_)
    return malformed("a report of credit that was never used");
  return {};
}

Status SendLog::addGrant(const wire::Grant& grant, uint32_t matched) {
  // An eager message may have crossed the grant on the way.
  for (uint32_t index = matched - landed_; index < entries_.size() - unsent_; ++index) {
    Entry& entry = entries_[index];
    if (entry.tag != grant.tag || entry.usedGrant != 0) continue;
    entry.usedGrant = 1;
    return {};
  }
  if (grants_.full()) return malformed("more grants than a receiver has buffers");
  grants_.push(grant);
  return {};
}

}  // namespace braid
