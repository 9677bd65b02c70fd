#include "net_ib/fabric/exchange.h"

#include <algorithm>

#include "net_ib/fabric/channel.h"
#include "plugin/base/os/random.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid::ofi {
namespace {

using namespace std::chrono_literals;
using Kind = Operation::Kind;

constexpr size_t kPostedCells = 64;
constexpr size_t kMinMessageBytes = 4096;
// Long enough for an answer to leave and take the acknowledgement along.
constexpr Duration kAckDelay = 25us;
constexpr Duration kTimeUntilQuiet = 1s;
constexpr Duration kTimeToDropPieces = 60s;
constexpr Duration kMaxTimeForACopy = 30s;
constexpr int kMaxPassesInTick = 64;
constexpr uint32_t kPassesForEachAckCheck = 8;

size_t wholeLinesUpTo(size_t maximum, const Endpoint& endpoint) {
  return std::min(maximum, endpoint.maxMessageBytes() / kLineBytes * kLineBytes);
}

// The tcp provider of 1.17 crashes if it is closed in the middle of an RMA read, which is how ofi_rxm fetches
// any message that is larger than a cell.
bool crashesIfClosedInAPiece(const fi_info& nic) {
  return std::strcmp(nic.fabric_attr->prov_name, "tcp;ofi_rxm") == 0 &&
         library().version() < FI_VERSION(1, 18);
}

// Such an endpoint is abandoned instead, unless it has a thread of its own.
size_t maxPieceBytesOn(const fi_info& nic) {
  const bool worksUnasked = nic.domain_attr->data_progress != FI_PROGRESS_MANUAL ||
                            std::getenv("FI_OFI_RXM_DATA_AUTO_PROGRESS") != nullptr;
  return crashesIfClosedInAPiece(nic) && worksUnasked ? kCellBytes : kPieceBytes;
}

}  // namespace

Result<std::shared_ptr<Exchange>> Exchange::open(fi_info& nic, bool ll128Excluded) {
  if (nic.ep_attr->max_msg_size < kMinMessageBytes) {
    return Status(Blame::kUsage,
                  format("provider %s sends at most %zu bytes at once, and Braid needs %zu",
                         nic.fabric_attr->prov_name, nic.ep_attr->max_msg_size, kMinMessageBytes));
  }
  auto endpoint = Endpoint::open(nic, ll128Excluded);
  BRAID_TRY(endpoint.status());
  auto exchange = std::make_shared<Exchange>(std::move(*endpoint), nic);
  BRAID_TRY(exchange->postReceives());
  return exchange;
}

Exchange::Exchange(std::unique_ptr<Endpoint> endpoint, const fi_info& nic)
    : endpoint_(std::move(endpoint)),
      cells_(*endpoint_, wholeLinesUpTo(kCellBytes, *endpoint_), kPostedCells),
      staging_(*endpoint_, wholeLinesUpTo(maxPieceBytesOn(nic), *endpoint_), 1),
      bare_(*endpoint_, 0, kMaxOpenPieces),
      postedCells_(std::clamp<size_t>(endpoint_->maxReceives() / 2, 1, kPostedCells)),
      receivesMissing_(postedCells_),
      closingMayCrash_(crashesIfClosedInAPiece(nic) && pieceBytes() > kCellBytes),
      failsRepeatedly_(std::strcmp(nic.fabric_attr->prov_name, "efa") == 0) {}

Exchange::~Exchange() { closeEndpoint(); }  // before its buffers go

void Exchange::closeEndpoint() {
  const auto awaitsPiece = [](OperationPool& pool) {
    return std::ranges::count(pool.all(), Kind::kPieceIn, &Operation::kind) != 0;
  };
  closingMayCrash_ && (awaitsPiece(staging_) || awaitsPiece(bare_)) ? endpoint_->abandon()
                                                                    : endpoint_->close();
}

Result<LaneKey> Exchange::join(Channel& channel) {
  BRAID_TRY(failure_);
  LaneKey key = 0;
  while (key == 0 || channels_.contains(key)) {
    auto drawn = randomValue<LaneKey>();
    BRAID_TRY(drawn.status());
    key = *drawn;
  }
  channels_.emplace(key, &channel);
  lastNews_ = Clock::now();
  return key;
}

void Exchange::leave(LaneKey key, Peer* peer, Channel& channel) {
  channels_.erase(key);
  std::erase(scheduled_, &channel);
  if (peer != nullptr) std::erase(peer->unacknowledged, &channel);
  for (OperationPool* pool : {&cells_, &staging_}) {
    for (Operation& operation : pool->all()) {
      if (operation.owner != &channel) continue;
      operation.owner = nullptr;
      operation.expiry = Clock::now() + kTimeToDropPieces;
      nextExpiry_ = std::min(nextExpiry_, operation.expiry);
    }
  }
}

Result<Peer*> Exchange::peerNamed(std::span<const std::byte> name) {
  BRAID_TRY(failure_);
  const std::string key(reinterpret_cast<const char*>(name.data()), name.size());
  if (const auto known = peers_.find(key); known != peers_.end()) return &known->second;
  auto address = endpoint_->addressOf(name);
  BRAID_TRY(address.status());
  return &peers_.emplace(key, Peer{*address}).first->second;
}

bool Exchange::progress() {
  if (!failure_.ok()) return false;
  polled_.store(true, std::memory_order_relaxed);
  auto completions = endpoint_->read();
  if (!completions.ok()) {
    shutDown(completions.status());
    return false;
  }
  for (const Completion& completion : *completions) dispatch(completion);
  // Chores wait for an idle pass, so that they do not hold up an answer.
  const bool idle = completions->empty();
  if (idle || receivesMissing_ >= postedCells_ / 4 || !tagsToDrop_.empty()) {
    if (const Status posted = postReceives(); !posted.ok()) shutDown(posted);
  }
  advancing_.swap(scheduled_);
  for (Channel* channel : advancing_) channel->advance();
  advancing_.clear();
  if (!owed_.empty() && (idle || ++busyPasses_ % kPassesForEachAckCheck == 0 || acksAreUrgent_))
    sendDueAcks();
  return !idle;
}

bool Exchange::onTick() {
  if (polled_.exchange(false, std::memory_order_relaxed)) {
    lastPolled_ = Clock::now();
    return true;
  }
  for (int pass = 0;; ++pass) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return true;
    const Time now = Clock::now();
    const bool news = progress();
    polled_.store(false, std::memory_order_relaxed);
    if (news || !scheduled_.empty()) lastNews_ = now;
    if (news && pass < kMaxPassesInTick) continue;
    for (Peer* peer : owed_) peer->ackDue = {};
    sendDueAcks();
    if (now >= nextExpiry_) dropExpiredReceives(now);
    // The connections that it concerns find out by their own means.
    if (const Status stray = failure_.ok() ? endpoint_->strayError() : Status(); !stray.ok())
      log::detail(stray.message());
    return now - std::max(lastNews_, lastPolled_) < kTimeUntilQuiet;
  }
}

void Exchange::schedule(Channel& channel) {
  if (std::ranges::count(scheduled_, &channel) == 0) scheduled_.push_back(&channel);
}

void Exchange::acknowledge(Peer& peer, Channel& channel, bool atOnce) {
  if (std::ranges::count(peer.unacknowledged, &channel) == 0) peer.unacknowledged.push_back(&channel);
  if (std::ranges::count(owed_, &peer) == 0) owed_.push_back(&peer);
  if (atOnce) peer.ackDue = {};
  acksAreUrgent_ |= atOnce;
}

void Exchange::sendDueAcks() {
  const Time now = Clock::now();
  acksAreUrgent_ = false;
  for (Peer* peer : owed_) {
    if (peer->ackDue == Time::max()) peer->ackDue = now + kAckDelay;
    while (failure_.ok() && now >= peer->ackDue && !peer->unacknowledged.empty()) {
      auto sent =
          sendCell(*peer, {}, nullptr, [](std::byte* start, const std::byte* /*end*/) { return start; });
      if (sent.ok() && !*sent) break;
      if (sent.ok()) continue;
      for (Channel* channel : peer->unacknowledged) channel->fail(sent.status());
      peer->unacknowledged.clear();
    }
    if (peer->unacknowledged.empty()) peer->ackDue = Time::max();
  }
  std::erase_if(owed_, [](const Peer* peer) { return peer->unacknowledged.empty(); });
}

std::byte* Exchange::beginCell(Peer& peer, CellHeader& header, std::byte* start) {
  header.acks = std::min<size_t>(peer.unacknowledged.size(), kMaxAcksInCell);
  std::byte* end = put(start, header);
  for (const Channel* channel : std::span(peer.unacknowledged).first(header.acks))
    end = put(end, channel->ack());
  return end;
}

Result<bool> Exchange::postCell(Peer& peer, size_t acks, Operation& cell, size_t size) {
  const Range bytes = cell.buffer.part(0, size);
  const bool injects = size <= endpoint_->maxInjectedBytes();
  auto taken = injects ? endpoint_->inject(bytes, peer.address) : endpoint_->send(bytes, peer.address, &cell);
  const bool sent = taken.ok() && *taken;
  if (injects || !sent) cells_.giveBack(&cell);
  if (!sent) return taken;
  for (Channel* channel : std::span(peer.unacknowledged).first(acks)) channel->ackLeft();
  peer.unacknowledged.erase(peer.unacknowledged.begin(),
                            peer.unacknowledged.begin() + static_cast<ptrdiff_t>(acks));
  if (peer.unacknowledged.empty()) peer.ackDue = Time::max();
  return true;
}

Result<bool> Exchange::sendPiece(Peer& peer, const Range& piece, uint64_t tag, uint32_t chunk,
                                 OperationOwner* owner) {
  auto operation = bare_.take(Kind::kPieceOut, owner);
  BRAID_TRY(operation.status());
  (*operation)->piece = piece;
  (*operation)->subject = chunk;
  return keepIfTaken(**operation, endpoint_->sendTagged(piece, peer.address, tag, *operation));
}

Result<bool> Exchange::receivePiece(const Range& piece, bool staged, uint64_t tag, uint32_t slot,
                                    OperationOwner* owner) {
  auto taken = (staged ? staging_ : bare_).take(Kind::kPieceIn, owner);
  BRAID_TRY(taken.status());
  Operation& operation = **taken;
  operation.piece = piece;
  operation.tag = tag;
  operation.subject = slot;
  if (owner == nullptr) {
    operation.expiry = Clock::now() + kTimeToDropPieces;
    nextExpiry_ = std::min(nextExpiry_, operation.expiry);
  }
  return keepIfTaken(operation, endpoint_->receiveTagged(staged ? operation.buffer : piece, tag, &operation));
}

Result<bool> Exchange::keepIfTaken(Operation& operation, Result<bool> taken) {
  if (!taken.ok() || !*taken) poolOf(operation).giveBack(&operation);
  return taken;
}

OperationPool& Exchange::poolOf(const Operation& operation) {
  if (operation.kind == Kind::kCellIn || operation.kind == Kind::kCellOut) return cells_;
  return operation.buffer.size > 0 ? staging_ : bare_;
}

void Exchange::cancelReceives(const OperationOwner& owner) {
  for (Operation& operation : bare_.all()) {
    if (failure_.ok() && operation.owner == &owner && operation.kind == Kind::kPieceIn)
      endpoint_->cancel(&operation);
  }
}

void Exchange::dropExpiredReceives(Time now) {
  nextExpiry_ = Time::max();
  for (Operation& operation : staging_.all()) {
    if (!failure_.ok() || operation.kind != Kind::kPieceIn || operation.owner != nullptr) continue;
    if (now >= operation.expiry) {
      operation.expiry = Time::max();
      endpoint_->cancel(&operation);
    }
    nextExpiry_ = std::min(nextExpiry_, operation.expiry);
  }
}

Status Exchange::postReceives() {
  for (; receivesMissing_ > 0; --receivesMissing_) {
    auto cell = cells_.take(Kind::kCellIn, nullptr);
    BRAID_TRY(cell.status());
    auto taken = keepIfTaken(**cell, endpoint_->receive((*cell)->buffer, *cell));
    if (!taken.ok() || !*taken) return taken.status();
  }
  for (; !tagsToDrop_.empty(); tagsToDrop_.pop_back()) {
    auto taken = receivePiece({}, true, tagsToDrop_.back(), 0, nullptr);
    if (!taken.ok() || !*taken) return taken.status();
  }
  return {};
}

// A failure that names no operation, as of an injected cell, shows as an acknowledgement that never comes.
void Exchange::dispatch(const Completion& completion) {
  if (completion.context == nullptr || (!completion.status.ok() && !isOperation(completion.context))) return;
  auto& operation = static_cast<Operation&>(*completion.context);
  if (operation.kind == Kind::kFree) return;
  if (operation.kind == Kind::kCellIn) {
    sort({operation.buffer.data, std::min(completion.size, operation.buffer.size)});
    ++receivesMissing_;
  } else if (operation.owner != nullptr) {
    operation.owner->completed(operation, completion);
    // The piece may be on its way, and with no receive it would hold up its sender's whole endpoint.
    if (operation.kind == Kind::kPieceIn && completion.status.errorNumber() == ECANCELED)
      tagsToDrop_.push_back(operation.tag);
  }
  if (completion.status.ok() || !failsRepeatedly_ || completion.status.errorNumber() == ECANCELED)
    return poolOf(operation).giveBack(&operation);
  // EFA may fail one operation several times, so it is never reused.
  operation.kind = Kind::kFree;
  operation.owner = nullptr;
}

bool Exchange::isOperation(const fi_context2* context) {
  return std::ranges::any_of(std::array{&cells_, &staging_, &bare_}, [&](OperationPool* pool) {
    return std::ranges::any_of(pool->all(),
                               [&](const Operation& operation) { return &operation == context; });
  });
}

// What names no lane is an unknown caller's, or was meant for one that has closed.
void Exchange::sort(std::span<const std::byte> cell) {
  CellHeader header{};
  if (!takeFrom(cell, header)) return;
  for (size_t i = 0; i < header.acks; ++i) {
    Ack ack{};
    if (!takeFrom(cell, ack)) return;
    if (const auto found = channels_.find(ack.lane); found != channels_.end())
      found->second->acknowledged(ack.cells);
  }
  if (const auto found = channels_.find(header.lane); found != channels_.end())
    found->second->arrived(header, cell);
}

Status Exchange::copy(const Range& from, const Range& to) {
  struct Waiter final : OperationOwner {
    void completed(const Operation& /*operation*/, const Completion& completion) override {
      ++done;
      if (!completion.status.ok()) status = completion.status;
    }
    int done = 0;
    Status status;
  } waiter;
  auto self = peerNamed(endpoint_->name());
  BRAID_TRY(self.status());
  const uint64_t tag = endpoint_->newTag();
  const Time deadline = Clock::now() + kMaxTimeForACopy;
  for (int posted = 0; waiter.done < 2; progress()) {
    BRAID_TRY(failure_);
    auto taken = posted == 0   ? receivePiece(to, false, tag, 0, &waiter)
                 : posted == 1 ? sendPiece(**self, from, tag, 0, &waiter)
                               : Result<bool>(false);
    if (taken.ok() && *taken) ++posted;
    if (!taken.ok()) waiter.status = taken.status();
    if (Clock::now() > deadline) waiter.status = {Blame::kSystem, "it got no answer"};
    if (!waiter.status.ok()) break;
  }
  if (!waiter.status.ok()) shutDown(waiter.status.within("the NIC cannot reach GPU memory"));
  return failure_;
}

Status Exchange::deposit(const std::byte* from, const Range& to) {
  BRAID_TRY(failure_);
  auto cell = cells_.take(Kind::kCellOut, nullptr);
  BRAID_TRY(cell.status());
  Status status;
  for (size_t done = 0; done < to.size && status.ok(); done += cellBytes()) {
    const size_t size = std::min<size_t>(cellBytes(), to.size - done);
    std::memcpy((*cell)->buffer.data, from + done, size);
    status = copy((*cell)->buffer.part(0, size), to.part(done, size));
  }
  cells_.giveBack(*cell);
  return status;
}

Status Exchange::fetch(const Range& from) {
  BRAID_TRY(failure_);
  auto cell = cells_.take(Kind::kCellOut, nullptr);
  BRAID_TRY(cell.status());
  Status status = copy(from, (*cell)->buffer.part(0, from.size));
  cells_.giveBack(*cell);
  return status;
}

void Exchange::shutDown(const Status& cause) {
  if (!failure_.ok()) return;
  closeEndpoint();
  failChannels(cause);
}

// Peers still get their acknowledgements.
void Exchange::freeze() {
  if (!failure_.ok()) return;
  for (Peer* peer : owed_) peer->ackDue = {};
  sendDueAcks();
  failChannels({Blame::kSystem, "the process is exiting"});
}

void Exchange::failChannels(const Status& cause) {
  failure_ = cause;
  for (const auto& [key, channel] : channels_) channel->fail(cause);
}

}  // namespace braid::ofi
