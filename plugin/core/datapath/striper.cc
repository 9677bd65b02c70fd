#include "plugin/core/datapath/striper.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "plugin/transport/lane.h"

namespace braid {
namespace {

constexpr double kFade = 0.75;
constexpr double kUntriedBytesPerSecond = 1e9;
// A lane that is left idle as too slow gets one chunk after this many times what that chunk would take.
// So a lane that recovers is noticed, and one that does not costs a few percent.
constexpr double kIdleTimesBeforeProbe = 32;
// One lost packet can make a chunk take seconds, and must not bench its lane for minutes.
constexpr double kLongIdleSeconds = 2;
constexpr double kMinIdleTimesBeforeProbe = 3;
constexpr uint32_t kMaxChunkBytes = 512 << 10;

}  // namespace

void Striper::addLane(size_t lane) {
  if (lanes_.size() <= lane) lanes_.resize(lane + 1);
  if (!std::exchange(lanes_[lane].present, true)) ++count_;
}

size_t Striper::choose(uint32_t bytes, Time now) const {
  size_t best = 0;
  double soonest = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < lanes_.size(); ++i) {
    const Record& lane = lanes_[i];
    if (!lane.present) continue;
    const double perByte =
        lane.recentBytes > 0 ? lane.recentSeconds / lane.recentBytes : 1 / kUntriedBytesPerSecond;
    const double silence = secondsOf(now - lane.since);
    const double hoped = std::min(perByte, lane.latestSecondsPerByte);
    const double rest = std::clamp(kLongIdleSeconds, kMinIdleTimesBeforeProbe * bytes * hoped,
                                   kIdleTimesBeforeProbe * bytes * hoped);
    if (lane.backlog() == 0 && silence > rest) return i;
    // A lane that has stalled is at least as late as its silence is long.
    const double draining =
        lane.backlog() == 0 ? 0 : std::max(static_cast<double>(lane.backlog()) * perByte, silence);
    if (const double arrival = draining + bytes * perByte; arrival < soonest) {
      soonest = arrival;
      best = i;
    }
  }
  return best;
}

void Striper::posted(size_t lane, uint32_t bytes, Time now) {
  Record& record = lanes_[lane];
  if (record.backlog() == 0) record.since = now;
  record.posted += bytes;
}

bool Striper::landed(size_t lane, uint32_t total, Time now) {
  if (lane >= lanes_.size()) return total == 0;
  Record& record = lanes_[lane];
  const uint32_t fresh = total - static_cast<uint32_t>(record.landed);
  if (fresh > record.backlog()) return false;
  if (fresh == 0) return true;
  record.recentBytes = kFade * record.recentBytes + fresh;
  record.recentSeconds = kFade * record.recentSeconds + secondsOf(now - record.since);
  record.latestSecondsPerByte = secondsOf(now - record.since) / fresh;
  record.landed += fresh;
  record.since = now;
  return true;
}

uint32_t chunkBytesFor(uint32_t size, size_t lanes, uint32_t minChunkBytes) {
  const auto share = static_cast<uint32_t>((size + lanes - 1) / lanes);
  const uint32_t bytes = std::max({std::min(share, kMaxChunkBytes), minChunkBytes, kLineBytes});
  return (bytes + kLineBytes - 1) / kLineBytes * kLineBytes;
}

}  // namespace braid
