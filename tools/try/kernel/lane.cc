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

std::span<Link> usedBy(const Move& move, std::span<Link> links) {
  return move.link < 0 ? links : links.subspan(move.link, 1);
}

char* placeOf(const Move& move, const Link& link) {
  return link.isDirect() ? move.place : link.slot() + move.slotOffset;
}

}  // namespace

Lane::Lane(Protocol protocol, Links from, Links to, Combine combine)
    : protocol_(protocol), from_(std::move(from)), to_(std::move(to)), combine_(combine) {}

void Lane::sliceChunks(size_t elementBytes, size_t slotBytes) {
  stepsPerMove_ = kStepsPerSlice;
  sliceUnit_ = 16 * elementBytes;
  minSlice_ = slotBytes / 16;
}

void Lane::add(const Move& chunk) {
  Move move = chunk;
  move.receives &= !from_.empty();
  move.sends &= !to_.empty();
  if (stepsPerMove_ == kStepsPerSlice) {
    const size_t half = roundUp(divideUp(chunk.bytes, 2), sliceUnit_);
    move.bytes = std::min(chunk.bytes, std::max(half, minSlice_));
    moves_.push_back(move);
    if (move.input) move.input += move.bytes;
    if (move.output) move.output += move.bytes;
    if (move.place) move.place += move.bytes;
    move.bytes = chunk.bytes - move.bytes;
  }
  moves_.push_back(move);
}

char* Lane::allocate(size_t bytes) {
  memory_ = std::make_unique_for_overwrite<char[]>(bytes);
  return memory_.get();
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

std::span<Link> Lane::sourcesOf(const Move& move) {
  return move.receives ? usedBy(move, from_) : std::span<Link>();
}

std::span<Link> Lane::sinksOf(const Move& move) { return move.sends ? usedBy(move, to_) : std::span<Link>(); }

bool Lane::isReady(const Move& move) {
  const auto hasRoom = [&](const Link& link) { return link.canSend(stepsPerMove_); };
  const auto hasData = [&](const Link& link) { return link.canReceive(move.bytes, stepsPerMove_); };
  return std::ranges::all_of(sinksOf(move), hasRoom) && std::ranges::all_of(sourcesOf(move), hasData);
}

// Returns where the move's result is: `target` if it had to be computed, else its only source.
const char* Lane::gather(const Move& move, char* target) {
  const char* result = move.input;
  for (const Link& link : sourcesOf(move)) {
    const char* arrived = placeOf(move, link);
    if (protocol_ != Protocol::kSimple) {
      char* unpacked = result ? scratch(kUnpacked, move.bytes) : target;
      unpack(protocol_, unpacked, arrived, move.bytes);
      arrived = unpacked;
    }
    if (result) combine_(target, result, arrived, move.bytes);
    result = result ? target : arrived;
  }
  return result;
}

void Lane::perform(const Move& move) {
  if (move.bytes > 0) {
    // Compute straight into a place that needs the result anyway.
    char* target = move.output;
    if (!target)
      target = protocol_ == Protocol::kSimple ? placeOf(move, sinksOf(move).front())
                                              : scratch(kResult, move.bytes);
    const char* result = gather(move, target);
    copyUnlessSame(move.output, result, move.bytes);

    for (const Link& link : sinksOf(move)) {
      if (protocol_ != Protocol::kSimple) {
        pack(protocol_, link.slot(), result, move.bytes, link.flag());
      } else if (move.receives || !link.isDirect()) {  // The NIC reads a first hop from the caller's input.
        copyUnlessSame(placeOf(move, link), result, move.bytes);
      }
    }
  }
  if (!move.endsStep) return;
  for (Link& link : sinksOf(move)) link.finishSend(move.slotOffset + move.bytes, stepsPerMove_);
  for (Link& link : sourcesOf(move)) link.finishReceive(stepsPerMove_);
}

}  // namespace braid::tools::rig
