#include "plugin/core/datapath/matcher.h"

#include "plugin/base/util/text.h"

namespace braid {

Result<RecvRequest*> Matcher::post(std::span<const RecvBuffer> buffers) {
  RecvRequest* request = requests_.take();
  if (request == nullptr) return request;
  request->owner = owner_;
  request->count = request->missing = buffers.size();
  request->reportsOwed = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    Slot& slot = request->slots[i];
    slot.id = requests_.indexOf(request) * kMaxBuffersInReceive + i;
    slot.data = buffers[i].data;
    slot.memory = buffers[i].memory;
    slot.capacity = std::min(buffers[i].capacity, wire::kMaxMessageBytes);
    slot.tag = buffers[i].tag;
    slot.landed = 0;
    slot.filled = false;
    if (Spill::Entry* entry = spill_.oldestUnmatched(slot.tag)) {
      BRAID_TRY(match(slot, entry->size));
      entry->slot = &slot;
      if (entry->landed) BRAID_TRY(deliver(*entry));
    } else {
      open_.push(&slot);
    }
  }
  return request;
}

Result<std::byte*> Matcher::placeEager(const wire::Message& message) {
  if (arriving()) [[unlikely]]
    return placeAgain(message);
  BRAID_TRY(checkSequence(message));
  const wire::EagerLimits& limits =
      (message.flags & wire::Message::kOnLongPath) != 0 ? wire::kLongLimits : wire::kFarLimits;
  if (message.size > limits.messageBytes)
    return malformed(format("an eager message of %u bytes", message.size));
  Slot* slot = takeOpen(message.tag);
  if (slot != nullptr) BRAID_TRY(match(*slot, message.size));
  if (slot != nullptr && !slot->onGpu()) {
    arrivingSlot_ = slot;
    return slot->data;
  }
  arrivingEntry_ = spill_.add(message.tag, message.size, limits);
  if (arrivingEntry_ == nullptr) return malformed("an eager message beyond the sender's credit");
  arrivingEntry_->slot = slot;
  return arrivingEntry_->data();
}

// The same bytes go to the same place, so a GPU that has read some of them already is not misled.
Result<std::byte*> Matcher::placeAgain(const wire::Message& message) {
  if (message.sequence != matched_ - 1 ||
      message.size != (arrivingSlot_ != nullptr ? arrivingSlot_->size : arrivingEntry_->size)) {
    return malformed(format("message %u came where the rest of %u was due", message.sequence, matched_ - 1));
  }
  return arrivingSlot_ != nullptr ? arrivingSlot_->data : arrivingEntry_->data();
}

Status Matcher::eagerLanded() {
  if (Slot* slot = std::exchange(arrivingSlot_, nullptr)) {
    released_ += wire::chargeFor(slot->size);
    fill(*slot);
  } else if (Spill::Entry* entry = std::exchange(arrivingEntry_, nullptr)) {
    entry->landed = true;
    if (entry->slot != nullptr) return deliver(*entry);
  }
  return {};
}

Status Matcher::claim(const wire::Message& message) {
  BRAID_TRY(checkSequence(message));
  Slot* slot = takeOpen(message.tag);
  if (slot == nullptr || slot != grantedSlot(message.slot)) {
    return malformed(format("buffer %u is not the next granted for tag %d", message.slot, message.tag));
  }
  BRAID_TRY(match(*slot, message.size));
  slot->sequence = message.sequence;
  inPlace_.push(slot);
  return {};
}

Status Matcher::claimNext(uint16_t slot, uint32_t size) {
  const Slot* granted = grantedSlot(slot);
  if (granted == nullptr) return malformed(format("buffer %u was not granted", slot));
  return claim(
      {.kind = wire::Kind::kClaim, .slot = slot, .sequence = matched_, .tag = granted->tag, .size = size});
}

std::byte* Matcher::locateChunk(uint16_t slot, uint32_t offset, uint32_t size) {
  const Slot* granted = grantedSlot(slot);
  return granted == nullptr || uint64_t{offset} + size > granted->capacity ? nullptr : granted->data + offset;
}

// A chunk on a bulk lane may land before its claim has been read.
Status Matcher::chunkLanded(uint16_t slot, uint32_t size) {
  Slot* granted = grantedSlot(slot);
  if (granted == nullptr || size > granted->capacity - granted->landed) {
    return malformed(format("buffer %u was not granted room for %u more bytes", slot, size));
  }
  granted->landed += size;
  return {};
}

bool Matcher::finishInPlace(uint64_t report) {
  const uint32_t before = inPlace_.size();
  for (; !inPlace_.empty() && inPlace_.front()->landed >= inPlace_.front()->size; inPlace_.pop()) {
    requestOf(inPlace_.front()->id).reportsOwed = report;
    fill(*inPlace_.front());
  }
  return inPlace_.size() != before;
}

bool Matcher::rewind() {
  for (RecvRequest& request : requests_.all()) {
    request.reportsOwed = std::min<uint64_t>(request.reportsOwed, 1);
    for (Slot& slot : request.slots) {
      slot.granted.store(false, std::memory_order_relaxed);
      slot.landed = 0;
    }
  }
  granted_ = regrantsDue_ = 0;
  for (uint32_t index = 0; index < inPlace_.size(); ++index)
    regrantsDue_ += inPlace_[index]->size > 0 ? 1 : 0;
  return arriving();
}

const Slot& Matcher::grantNext() {
  Slot* slot = nullptr;
  for (uint32_t index = 0; regrantsDue_ > 0 && slot == nullptr; ++index) {
    if (inPlace_[index]->size == 0 || inPlace_[index]->granted.load(std::memory_order_relaxed)) continue;
    slot = inPlace_[index];
    --regrantsDue_;
  }
  if (slot == nullptr) slot = open_[granted_++];
  slot->granted.store(true, std::memory_order_release);
  return *slot;
}

uint32_t Matcher::landed() {
  if (!inPlace_.empty()) return inPlace_.front()->sequence;
  return matched_ - (arriving() ? 1 : 0);
}

bool Matcher::hasOpenSlotIn(const Registration* memory) {
  return std::ranges::any_of(requests_.all(), [&](const RecvRequest& request) {
    return std::ranges::any_of(request.slots,
                               [&](const Slot& slot) { return !slot.filled && slot.memory == memory; });
  });
}

Slot* Matcher::grantedSlot(uint16_t id) {
  if (id / kMaxBuffersInReceive >= requests_.all().size()) return nullptr;
  Slot& slot = requestOf(id).slots[id % kMaxBuffersInReceive];
  return slot.granted.load(std::memory_order_acquire) ? &slot : nullptr;
}

Slot* Matcher::takeOpen(int tag) {
  for (uint32_t index = 0; index < open_.size(); ++index) {
    Slot* slot = open_[index];
    if (slot->tag != tag) continue;
    open_.erase(index);
    if (index < granted_) --granted_;
    return slot;
  }
  return nullptr;
}

Status Matcher::checkSequence(const wire::Message& message) {
  if (message.sequence != matched_ || arriving())
    return malformed(format("message %u came where %u was due", message.sequence, matched_));
  ++matched_;
  return {};
}

Status Matcher::match(Slot& slot, uint32_t size) {
  if (size > slot.capacity) return errors::oversized(size, slot.capacity, slot.tag);
  slot.size = size;
  return {};
}

Status Matcher::deliver(Spill::Entry& entry) {
  // The message counts as landed, so new lanes would not bring it again.
  if (const Status placed = registry_.deposit(entry.slot->memory, entry.slot->data, entry.data(), entry.size);
      !placed.ok())
    return {placed.blame(), placed.message(), Code::kBadAddress};
  fill(*entry.slot);
  released_ += spill_.markDelivered(entry);
  return {};
}

void Matcher::fill(Slot& slot) {
  slot.granted.store(false, std::memory_order_relaxed);
  slot.filled = true;
  --requestOf(slot.id).missing;
}

}  // namespace braid
