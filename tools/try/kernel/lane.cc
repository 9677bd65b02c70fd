#include "tools/try/kernel/lane.h"

#include <algorithm>
#include <cstring>

namespace braid::tools::rig {
namespace {

constexpr uint64_t kStepsPerSlice = 2;
constexpr uint64_t kStepsPerSlicedChunk = 4;

enum Scratch { kResult, kUnpacked };

char* scratch(Scratch which, size_t bytes) {
  thread_local std::vector<char> buffers[2];
  if (buffers[which].size() < bytes) buffers[which].resize(bytes);
  return buffers[which].data();
}

void copyUnlessSame(char* to, const char* from, size_t bytes) {
  if (to && to != from) std::memcpy(to, from, bytes);
}

}  // namespace

Lane::Lane(Protocol protocol, Links from, Links to)
    : protocol_(protocol), from_(std::move(from)), to_(std::move(to)) {}

void Lane::sliceChunks(size_t elementBytes, size_t slotBytes) {
  stepsPerMove_ = kStepsPerSlice;
  sliceUnit_ = 16 * elementBytes;
  leastSlice_ = slotBytes / 16;
}

void Lane::add(const Move& chunk) {
  Move move = chunk;
  move.receives &= !from_.empty();
  move.sends &= !to_.empty();
  if (stepsPerMove_ == kStepsPerSlice) {
    const size_t half = roundUp(divideUp(chunk.bytes, 2), sliceUnit_);
    move.bytes = std::min(chunk.bytes, std::max(half, leastSlice_));
    moves_.push_back(move);
    if (move.input) move.input += move.bytes;
    if (move.output) move.output += move.bytes;
    if (move.place) move.place += move.bytes;
    move.bytes = chunk.bytes - move.bytes;
  }
  moves_.push_back(move);
}

bool Lane::isDirect() const {
  return std::ranges::any_of(from_, &Link::isDirect) || std::ranges::any_of(to_, &Link::isDirect);
}

Progress Lane::advance() {
  if (!begun_) begin();
  const size_t first = next_;
  while (next_ < moves_.size() && isReady(moves_[next_])) perform(moves_[next_++]);
  if (next_ > first) return Progress::kMoved;

  const auto drained = [&](const Link& link) { return link.hasDrained(stepsPerMove_); };
  return next_ == moves_.size() && std::ranges::all_of(to_, drained) ? Progress::kDone : Progress::kWaiting;
}

void Lane::begin() {
  begun_ = true;
  if (protocol_ != Protocol::kSimple) return;
  const uint64_t alignment = stepsPerMove_ == kStepsPerSlice ? kStepsPerSlicedChunk : 1;
  for (Link& link : to_) link.beginSending(alignment);
  for (Link& link : from_) link.beginReceiving(alignment);
}

bool Lane::isReady(const Move& move) const {
  const auto hasRoom = [&](const Link& link) { return link.canSend(stepsPerMove_); };
  const auto hasData = [&](const Link& link) { return link.canReceive(move.bytes, stepsPerMove_); };
  return (!move.sends || std::ranges::all_of(to_, hasRoom)) &&
         (!move.receives || std::ranges::all_of(from_, hasData));
}

// Returns where the move's result is: `target` if it had to be computed, else its only source.
const char* Lane::gather(const Move& move, char* target) const {
  const char* result = move.input;
  if (!move.receives) return result;
  for (const Link& link : from_) {
    const char* arrived = link.isDirect() ? move.place : link.slot();
    if (protocol_ != Protocol::kSimple) {
      char* unpacked = result ? scratch(kUnpacked, move.bytes) : target;
      unpack(protocol_, unpacked, arrived, move.bytes);
      arrived = unpacked;
    }
    if (result) addFloats(target, result, arrived, move.bytes);
    result = result ? target : arrived;
  }
  return result;
}

void Lane::perform(const Move& move) {
  const auto destination = [&](const Link& link) { return link.isDirect() ? move.place : link.slot(); };
  if (move.bytes > 0) {
    // Compute straight into a place that needs the result anyway.
    char* target = move.output;
    if (!target)
      target = protocol_ == Protocol::kSimple ? destination(to_.front()) : scratch(kResult, move.bytes);
    const char* result = gather(move, target);
    copyUnlessSame(move.output, result, move.bytes);

    for (const Link& link : to_) {
      if (!move.sends) break;
      if (protocol_ != Protocol::kSimple) {
        pack(protocol_, link.slot(), result, move.bytes, link.flag());
      } else if (move.receives || !link.isDirect()) {  // The NIC reads a first hop from the caller's input.
        copyUnlessSame(destination(link), result, move.bytes);
      }
    }
  }
  if (move.sends) {
    for (Link& link : to_) link.finishSend(move.bytes, stepsPerMove_);
  }
  if (move.receives) {
    for (Link& link : from_) link.finishReceive(stepsPerMove_);
  }
}

}  // namespace braid::tools::rig
