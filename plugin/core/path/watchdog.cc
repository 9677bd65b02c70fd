#include "plugin/core/path/watchdog.h"

namespace braid {
namespace {

using namespace std::chrono_literals;

constexpr Duration kProbeInterval = 200ms;
constexpr Duration kSuspectSilence = 1200ms;
constexpr Duration kLongSilence = 10s;
constexpr uint8_t kMaxDoublings = 5;
constexpr Duration kOutageWorthAWarning = 3s;
// Longer gaps between ticks mean that this process was stopped, which is no fault of the peer.
constexpr Duration kMaxTimeInATick = 1s;

}  // namespace

std::optional<Watchdog::Finding> Watchdog::inspect(Lanes& lanes, const Device& device, bool pending,
                                                   uint32_t landed, Time now) {
  pending_ = pending;
  const bool advanced = std::exchange(landed_, landed) != landed;
  if (advanced) {
    noProgress_ = false;
    silences_ = 0;
  }
  if (!pending && std::exchange(probing_, false)) lanes.forEach([](QueuedLane& lane) { lane->relax(); });
  if (advanced || !pending) {
    stalledSince_ = now;
    suspicion_.reset();
    endOutage();
    return std::nullopt;
  }

  const bool probes = now - stalledSince_ >= kProbeInterval && now >= nextProbe_;
  if (probes) nextProbe_ = now + kProbeInterval;
  probing_ |= probes;
  if (probes) suspicion_.reset();
  std::optional<Finding> finding;
  lanes.forEach([&](QueuedLane& lane) {
    if (finding) return;
    // Only a change counts: a socket may well work while the NIC that has its address is down.
    const bool up = device.rails[lane.rail]->isUp();
    if (std::exchange(lane.linkWasUp, up) && !up) {
      finding = {&lane, {Blame::kSystem, device.rail(lane.rail).info().name + " is down"}};
    } else if (const Duration silence = probes ? lane->silence(now) : Duration();
               silence == Duration::max()) {
      finding = {&lane, {Blame::kPeer, "the connection was reset"}, false};
    } else if (const Duration quiet = std::min(silence, now - stalledSince_);
               quiet > maxWait() && !suspicion_) {
      suspicion_ = {{{Blame::kPeer, "packets go unanswered"}, lane.rail, lane.path, true},
                    quiet > kLongSilence};
    }
  });
  return finding;
}

Watchdog::Verdict Watchdog::judge(bool cutOff, bool peerIsSlow, Time now) {
  const Duration elapsed = std::min(now - std::exchange(lastJudged_, now), kMaxTimeInATick);
  if (cutOff) lastCutOff_ = now;
  // Lanes that open, and then fail before they carry anything, do not end an outage.
  if (!pending_ || peerIsSlow || now - lastCutOff_ > 3 * maxWait()) endOutage();
  if (!pending_ || (!cutOff && outage_ == Duration::zero())) return Verdict::kWait;
  outage_ += elapsed;
  if (!cutOff) return Verdict::kWait;
  if (timeout_ > Duration::zero() && outage_ >= timeout_) return Verdict::kGiveUp;
  return outage_ >= kOutageWorthAWarning && !std::exchange(warned_, true) ? Verdict::kWarn : Verdict::kWait;
}

void Watchdog::lanesAreNew(Time now) {
  if (std::exchange(suspicion_, std::nullopt)) silences_ = std::min<uint8_t>(silences_ + 1, kMaxDoublings);
  noProgress_ = true;
  stalledSince_ = now;
}

// It grows, so that paths which are all very slow are not swapped for ever.
Duration Watchdog::maxWait() const { return kSuspectSilence * (1 << std::max(silences_ - 1, 0)); }

void Watchdog::endOutage() { outage_ = {}, warned_ = false; }

}  // namespace braid
