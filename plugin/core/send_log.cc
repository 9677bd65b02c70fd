#include "plugin/core/send_log.h"

#include "plugin/base/text.h"

namespace braid {

bool SendLog::hasCreditFor(uint32_t size) const {
  const uint32_t charge = wire::chargeFor(size);
  return charged_ - released_ + charge <= copies_.credit() && copies_.fits(charge);
}

bool SendLog::runningLow() const {
  return charged_ - released_ >= wire::kNearLimits.creditBytes / 2 ||
         entries_.size() >= wire::kMostUnacknowledged / 2;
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

void SendLog::add(int tag, uint32_t charge, SendRequest* inPlace) {
  const uint32_t index = findGrant(tag);
  const bool granted = index < grants_.size();
  if (granted) grants_.erase(index);
  entries_.push({inPlace, tag, charge, granted});
}

std::byte* SendLog::addEager(int tag, uint32_t size) {
  const uint32_t charge = wire::chargeFor(size);
  add(tag, charge, nullptr);
  charged_ += charge;
  return copies_.take(charge);
}

void SendLog::addInPlace(int tag, SendRequest* request) { add(tag, 0, request); }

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
  for (uint32_t index = matched - landed_; index < entries_.size(); ++index) {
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
