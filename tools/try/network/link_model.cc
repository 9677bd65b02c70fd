#include "tools/try/network/link_model.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace braid::tools::rig {
namespace {

constexpr double kUnshared = -1;

Nanoseconds timeFor(double bytes, double rate) {
  return std::max<Nanoseconds>(std::llround(bytes / rate), 1);
}

}  // namespace

void LinkModel::configure(const LinkShape& shape, uint64_t seed) {
  shape_ = shape;
  random_ = seed;
  plan();
  announcedArrival_ = nextArrival_;
}

void LinkModel::open(int flow, int fromNode, int toNode) {
  Flow& opened = flows_[flow];
  opened.from = fromNode;
  opened.to = toNode;
  opened.arrived = opened.first = 0;
  opened.passed = 0;
  if (opened.count == 0) return;
  opened.count = 0;
  moveTo(clock_);
  plan();
}

void LinkModel::write(int flow, uint64_t bytes, Nanoseconds now) {
  if (bytes == 0) return;
  advance(now);
  moveTo(std::max(now, clock_));
  Flow& written = flows_[flow];
  if (written.count == 0) busy_[busyCount_++] = flow;
  const Nanoseconds due = now + shape_.delayMicroseconds * Nanoseconds{1000} + drawJitter();
  while (bytes > 0 && written.count < kMaxSegments) {
    const uint64_t piece = std::min<uint64_t>(bytes, kSegmentBytes);
    written.at(written.count++) = {due, piece};
    bytes -= piece;
  }
  Segment& last = written.at(written.count - 1);
  last = {due, last.bytes + bytes};  // With no room left, the last segment grows and comes later.
  plan();
}

void LinkModel::advance(Nanoseconds now) {
  while (nextEvent_ <= now) {
    moveTo(nextEvent_);
    plan();
  }
}

uint64_t LinkModel::takeNews(Nanoseconds horizon) {
  uint64_t nodes = received_;
  for (int node = 0; node < kMaxNodes; ++node) {
    if (nextArrival_[node] < std::min(announcedArrival_[node], horizon)) nodes |= uint64_t{1} << node;
  }
  received_ = 0;
  announcedArrival_ = nextArrival_;
  return nodes;
}

double LinkModel::linkRate() const { return shape_.megabits > 0 ? shape_.megabits / 8e3 : 1e9; }

double LinkModel::flowRate() const {
  return shape_.flowMegabits > 0 ? std::min(shape_.flowMegabits / 8e3, linkRate()) : linkRate();
}

Nanoseconds LinkModel::drawJitter() {
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  return static_cast<Nanoseconds>((random_ >> 24) % (shape_.jitterMicroseconds * uint64_t{1000} + 1));
}

// No event lies before `time`, so every rate holds until then.
void LinkModel::moveTo(Nanoseconds time) {
  int kept = 0;
  for (const int index : std::span(busy_.data(), busyCount_)) {
    Flow& flow = flows_[index];
    if (flow.count == 0) continue;
    flow.passed += flow.rate * static_cast<double>(time - clock_);
    if (flow.rate > 0 && flow.nextEvent <= time) {
      flow.arrived += flow.at(0).bytes;
      flow.passed = 0;
      flow.first = --flow.count == 0 ? 0 : flow.first + 1;
      received_ |= uint64_t{1} << flow.to;
    }
    if (flow.count > 0) busy_[kept++] = index;
  }
  busyCount_ = kept;
  clock_ = time;
}

// The most crowded link is shared out equally first; what its flows leave of other links goes to the rest.
void LinkModel::shareLinks() {
  struct Port {
    double used = 0;
    int waiting = 0;
  };
  std::array<Port, kMaxNodes> out, in;
  const std::span busy(busy_.data(), busyCount_);
  int waiting = 0;
  for (const int index : busy) {
    Flow& flow = flows_[index];
    flow.rate = flow.at(0).due <= clock_ ? kUnshared : 0;
    if (flow.rate == 0) continue;
    ++out[flow.from].waiting;
    ++in[flow.to].waiting;
    ++waiting;
  }
  const auto offer = [&](const Port& port) { return (linkRate() - port.used) / port.waiting; };
  const auto bestFor = [&](const Flow& flow) {
    return std::min({offer(out[flow.from]), offer(in[flow.to]), flowRate()});
  };
  while (waiting > 0) {
    double minimum = linkRate();
    for (const int index : busy) {
      if (flows_[index].rate == kUnshared) minimum = std::min(minimum, bestFor(flows_[index]));
    }
    for (const int index : busy) {
      Flow& flow = flows_[index];
      if (flow.rate != kUnshared || bestFor(flow) > minimum * (1 + 1e-9)) continue;
      flow.rate = minimum;
      for (Port* port : {&out[flow.from], &in[flow.to]}) *port = {port->used + minimum, port->waiting - 1};
      --waiting;
    }
  }
}

void LinkModel::plan() {
  shareLinks();
  nextEvent_ = kNever;
  nextArrival_.fill(kNever);
  for (const int index : std::span(busy_.data(), busyCount_)) {
    Flow& flow = flows_[index];
    const Segment& segment = flow.at(0);
    const double left = static_cast<double>(segment.bytes) - flow.passed;
    const bool flows = flow.rate > 0;
    const Nanoseconds arrival =
        flows ? clock_ + timeFor(left, flow.rate) : segment.due + timeFor(left, flowRate());
    flow.nextEvent = flows ? arrival : segment.due;
    nextEvent_ = std::min(nextEvent_, flow.nextEvent);
    nextArrival_[flow.to] = std::min(nextArrival_[flow.to], arrival);
  }
}

}  // namespace braid::tools::rig
