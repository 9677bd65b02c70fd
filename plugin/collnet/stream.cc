#include "plugin/collnet/stream.h"

#include <cstring>

#include "plugin/base/util/text.h"

namespace braid::collnet {
namespace {

constexpr const char* kSameCalls = "every rank must make the same NCCL calls with the same sizes and types";

size_t bundledBytes(size_t pieceBytes) { return pieceBytes <= kMaxBundledPieceBytes ? pieceBytes : 0; }

}  // namespace

Status disagreement(const std::string& peer, const Operation& theirs, const Operation& expected) {
  return {Blame::kUsage, format("%s is at %s where %s is due; %s", peer.c_str(), theirs.text().c_str(),
                                expected.text().c_str(), kSameCalls)};
}

uint32_t Stream::enqueue(Flight& flight, const Piece& piece) {
  records_.push({&flight, piece});
  if (piece.size <= kMaxBundledPieceBytes) return 1;
  large_.push({&flight, piece});
  return 2;
}

const Regions* Stream::regionsOf(const Piece& piece) const {
  return piece.registration == nullptr ? nullptr : &piece.registration->byChannel[place_.channelIndex];
}

Status Outbox::advance() {
  while (!records_.empty() || !large_.empty()) {
    auto posted = post();
    BRAID_TRY(posted.status());
    const uint32_t before = records_.size() + large_.size();
    BRAID_TRY(finish());
    // Core may hold a new send back for one test, in case more follow.
    if (!*posted && records_.size() + large_.size() == before) break;
  }
  return {};
}

void Outbox::pack() {
  for (bundleSize_ = 0; packed_ < records_.size(); ++packed_) {
    const auto& [flight, piece, request] = records_[packed_];
    const size_t riding = bundledBytes(piece.size);
    if (bundleSize_ + sizeof(Record) + riding > kBundleBytes) return;
    const Record record{flight->slice.operation, static_cast<uint32_t>(flight->slice.begin),
                        static_cast<uint32_t>(piece.size)};
    std::byte* end = place_.bundle.data + bundleSize_;
    std::memcpy(end, &record, sizeof record);
    if (riding > 0) std::memcpy(end + sizeof record, piece.data, riding);
    bundleSize_ += sizeof record + riding;
  }
}

Result<bool> Outbox::post() {
  bool posted = false;
  if (bundleRequest_ == nullptr && !records_.empty()) {
    if (packed_ == 0) pack();
    auto request =
        place_.channel->send({place_.bundle.data, bundleSize_}, bundleTag(), regionsOf(place_.bundle));
    BRAID_TRY(request.status());
    bundleRequest_ = *request;
    posted = bundleRequest_ != nullptr;
  }
  for (; postedLarge_ < std::min(large_.size(), place_.maxPosted); ++postedLarge_) {
    Transfer& transfer = large_[postedLarge_];
    auto request = place_.channel->send({transfer.piece.data, transfer.piece.size}, pieceTag(),
                                        regionsOf(transfer.piece));
    BRAID_TRY(request.status());
    if (*request == nullptr) break;
    transfer.request = *request;
    posted = true;
  }
  return posted;
}

Status Outbox::finish() {
  if (bundleRequest_ != nullptr) {
    auto done = place_.channel->test(bundleRequest_);
    BRAID_TRY(done.status());
    if (*done) bundleRequest_ = nullptr;
    for (; *done && packed_ > 0; --packed_, records_.pop()) --records_.front().flight->unsent;
  }
  for (; postedLarge_ > 0; --postedLarge_, large_.pop()) {
    auto done = place_.channel->test(large_.front().request);
    if (!done.ok() || !*done) return done.status();
    --large_.front().flight->unsent;
  }
  return {};
}

Status Inbox::advance(bool thorough) {
  BRAID_TRY(postLarge());
  BRAID_TRY(takeRecords(thorough));
  return finishLarge();
}

Status Inbox::takeRecords(bool thorough) {
  while (!records_.empty()) {
    auto arrived = awaitRecord(thorough || records_.front().flight->stage >= place_.stage);
    if (!arrived.ok() || !*arrived) return arrived.status();
    BRAID_TRY(takeRecord());
  }
  return {};
}

Result<std::optional<Slice>> Inbox::peek() {
  BRAID_TRY(takeRecords(true));
  if (!records_.empty()) return std::optional<Slice>();
  auto arrived = awaitRecord(true);
  BRAID_TRY(arrived.status());
  return *arrived ? std::optional(Slice{next_.operation, next_.sliceBegin}) : std::nullopt;
}

// True if `next_` is the next record, and any piece that rides with it is whole.
Result<bool> Inbox::awaitRecord(bool poll) {
  BRAID_TRY(failure_);
  if (taken_ == bundleSize_) {
    if (bundleRequest_ == nullptr) {
      auto request =
          place_.channel->receive({place_.bundle.data, kBundleBytes}, bundleTag(), regionsOf(place_.bundle));
      BRAID_TRY(failure_ = request.status());
      bundleRequest_ = *request;
      poll = true;  // which sends the grant
    }
    if (bundleRequest_ == nullptr || !poll) return false;
    size_t size = 0;
    auto done = place_.channel->test(bundleRequest_, &size);
    BRAID_TRY(failure_ = done.status());
    if (!*done) return false;
    bundleRequest_ = nullptr;
    bundleSize_ = size;
    taken_ = 0;
  }
  const size_t left = bundleSize_ - taken_;
  if (left >= sizeof next_) std::memcpy(&next_, place_.bundle.data + taken_, sizeof next_);
  if (left >= sizeof next_ + bundledBytes(next_.pieceBytes)) return true;
  return failure_ = {Blame::kPeer, place_.channel->peer() + " sent a bundle that ends within a record"};
}

Status Inbox::takeRecord() {
  const auto [flight, piece, request] = records_.front();
  if (next_.operation != flight->slice.operation)
    return disagreement(place_.channel->peer(), next_.operation, flight->slice.operation);
  if (next_.sliceBegin != flight->slice.begin || next_.pieceBytes != piece.size)
    return {Blame::kPeer, place_.channel->peer() + " announced another piece than the one that is due"};
  const size_t riding = bundledBytes(piece.size);
  if (riding > 0) std::memcpy(piece.data, place_.bundle.data + taken_ + sizeof next_, riding);
  taken_ += sizeof next_ + riding;
  --flight->missing[place_.stage];
  records_.pop();
  return {};
}

Status Inbox::postLarge() {
  for (; postedLarge_ < std::min(large_.size(), place_.maxPosted); ++postedLarge_) {
    Transfer& transfer = large_[postedLarge_];
    auto request = place_.channel->receive({transfer.piece.data, transfer.piece.size}, pieceTag(),
                                           regionsOf(transfer.piece));
    if (!request.ok() || *request == nullptr) return request.status();
    transfer.request = *request;
  }
  return {};
}

Status Inbox::finishLarge() {
  for (; postedLarge_ > 0; --postedLarge_, large_.pop()) {
    const Transfer& transfer = large_.front();
    size_t size = 0;
    auto done = place_.channel->test(transfer.request, &size);
    if (!done.ok() || !*done) return done.status();
    if (size != transfer.piece.size) {
      return {Blame::kUsage, format("%s sent %zu bytes where %zu are due; %s", place_.channel->peer().c_str(),
                                    size, transfer.piece.size, kSameCalls)};
    }
    --transfer.flight->missing[place_.stage];
  }
  return {};
}

}  // namespace braid::collnet
