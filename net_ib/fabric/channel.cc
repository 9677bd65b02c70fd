#include "net_ib/fabric/channel.h"

#include "net_ib/fabric/region.h"
#include "plugin/base/util/text.h"

namespace braid::ofi {
namespace {

// Half of what NCCL keeps open, so that a stream of small messages never waits for the delay.
constexpr uint32_t kPacketsWorthAnAck = 4;
// Each piece holds a buffer, and more of those would only crowd the cache.
constexpr uint32_t kMaxStagedBytes = 1 << 20;
// Far more than core's credit allows.
constexpr size_t kMaxInboxBytes = 16 << 20;

template <class Body>
std::byte* putRecord(std::byte* to, Record::Kind kind, const Body& body) {
  return put(put(to, Record{kind, sizeof body}), body);
}

}  // namespace

Result<LaneKey> Channel::join() {
  auto key = exchange_.join(*this);
  if (key.ok()) key_ = *key;
  return key;
}

Status Channel::meet(std::span<const std::byte> peersName, LaneKey peersKey) {
  auto peer = exchange_.peerNamed(peersName);
  BRAID_TRY(peer.status());
  peer_ = *peer;
  peersKey_ = peersKey;
  return {};
}

void Channel::halt() {
  halted_ = true;
  sink_ = nullptr;
  exchange_.cancelReceives(*this);
}

void Channel::fail(const Status& cause) {
  if (failure_.ok()) failure_ = cause;
}

template <class Fill>
bool Channel::sendCell(bool urgent, Fill fill) {
  if (!working() || marks_.full()) return false;
  auto taken =
      exchange_.sendCell(*peer_, {.lane = peersKey_, .sequence = sent_, .urgent = urgent}, this, fill);
  if (!taken.ok()) fail(taken.status());
  refused_ = !taken.ok() || !*taken;
  if (refused_) return false;
  ++sent_;
  probeDue_ = false;
  marks_.push({framesTaken_, chunksFinished_ + outgoing_.size()});
  return true;
}

size_t Channel::send(std::span<const Frame> frames) {
  size_t taken = 0;
  while (taken < frames.size()) {
    // What goes into the cell counts only once the provider has taken that.
    std::array<Range, kMaxOpenChunks> chunks;
    size_t chunkCount = 0;
    size_t next = taken;
    const auto fill = [&](std::byte* at, const std::byte* end) {
      for (; next < frames.size(); ++next) {
        const Frame& frame = frames[next];
        const bool isChunk = frame.kind == Frame::Kind::kChunk;
        if (isChunk && outgoing_.size() + chunkCount == kMaxOpenChunks) break;
        const auto range = isChunk ? sourceOf(frame) : Range();
        std::byte* after = range ? addFrame(frame, at, end) : nullptr;
        if (after == nullptr) break;
        at = after;
        if (isChunk) chunks[chunkCount++] = *range;
      }
      return at;
    };
    if (frames[taken].kind == Frame::Kind::kChunk && outgoing_.full()) break;
    // A receive is done only once its report has settled.
    if (!sendCell(side_ == Side::kReceiver, fill)) break;
    for (const Range& chunk : std::span(chunks).first(chunkCount)) outgoing_.push({chunk, chunk.size});
    framesTaken_ += next - std::exchange(taken, next);
    marks_[marks_.size() - 1] = {framesTaken_, chunksFinished_ + outgoing_.size()};
  }
  return taken;
}

std::optional<Range> Channel::sourceOf(const Frame& chunk) {
  const auto* region = static_cast<const FabricRegion*>(chunk.region);
  auto range = region == nullptr ? std::nullopt : region->rangeOn(exchange_, chunk.data, chunk.size);
  if (!range) fail(outsideRegistration());
  return range;
}

// Null if it does not fit.
std::byte* Channel::addFrame(const Frame& frame, std::byte* at, const std::byte* end) {
  const bool isChunk = frame.kind == Frame::Kind::kChunk;
  const size_t size = isChunk ? sizeof(ChunkNotice) : sizeof(Label) + frame.size;
  if (sizeof(Record) + size > static_cast<size_t>(end - at)) return nullptr;
  const Target& target = frame.target;
  if (isChunk)
    return putRecord(at, Record::Kind::kChunk,
                     ChunkNotice{target.window.key, target.offset, frame.size, target.slot});
  at = put(put(at, Record{Record::Kind::kPacket, static_cast<uint16_t>(size)}), frame.label);
  return std::copy_n(frame.data, frame.size, at);
}

void Channel::probe() {
  if (awaitsAck()) return;
  probeDue_ = true;
  advance();
}

void Channel::peerEnded() {
  acknowledged_ = sent_;
  probeDue_ = false;
  settle();
}

void Channel::acknowledged(uint32_t cells) {
  if (static_cast<int32_t>(cells - acknowledged_) <= 0) return;
  if (static_cast<int32_t>(cells - sent_) > 0)
    return fail(malformed("an acknowledgement of cells never sent"));
  acknowledged_ = cells;
  // The answer to a probe says nothing for a piece that is overdue.
  if (piecesComing_ == 0 && outgoing_.empty()) ++answers_;
  settle();
  if (!untold_.empty()) exchange_.schedule(*this);
}

void Channel::settle() {
  for (; marks_.size() > sent_ - acknowledged_; marks_.pop()) {
    if (static_cast<int32_t>(marks_.front().chunks - chunksFinished_) > 0) return;
    settled_.store(marks_.front().frames, std::memory_order_release);
  }
}

void Channel::arrived(const CellHeader& header, std::span<const std::byte> records) {
  if (peer_ == nullptr || !failure_.ok()) return;
  const uint32_t ahead = header.sequence - received_;
  if (ahead >= kMaxOpenCells)
    return fail(malformed(format("cell %u where %u was due", header.sequence, received_)));
  if (ahead > 0) {
    early_[header.sequence].assign(records.begin(), records.end());
    return;
  }
  Status status = read(records);
  const bool overtaken = !early_.empty();
  for (++received_; status.ok() && !early_.empty(); ++received_) {
    const auto next = early_.extract(received_);
    if (!next) break;
    status = read(next.mapped());
  }
  if (!status.ok()) return fail(status);
  const bool atOnce = header.urgent != 0 || overtaken || packetsSinceAck_ >= kPacketsWorthAnAck;
  exchange_.acknowledge(*peer_, *this, atOnce);
}

Status Channel::read(std::span<const std::byte> records) {
  for (Record record{}; !records.empty() && !halted_;) {
    if (!takeFrom(records, record) || record.size > records.size())
      return malformed("a libfabric message that ends inside a record");
    std::span<const std::byte> body = records.first(record.size);
    records = records.subspan(record.size);
    ChunkNotice notice{};
    PieceWanted piece{};
    if (record.kind == Record::Kind::kPacket && body.size() >= sizeof(Label)) {
      ++packetsSinceAck_;
      BRAID_TRY(keep(record.kind, body));
    } else if (record.kind == Record::Kind::kChunk && takeFrom(body, notice)) {
      BRAID_TRY(expectChunk(notice));
    } else if (record.kind == Record::Kind::kWanted && takeFrom(body, piece) && !wanted_.full()) {
      wanted_.push(piece);
      exchange_.schedule(*this);
    } else {
      return malformed(format("a libfabric record of kind %u", static_cast<unsigned>(record.kind)));
    }
  }
  return {};
}

Status Channel::keep(Record::Kind kind, std::span<const std::byte> body) {
  if (inbox_.size() > kMaxInboxBytes) return malformed("messages beyond the sender's credit");
  const Record record{kind, static_cast<uint16_t>(body.size())};
  const auto head = std::as_bytes(std::span(&record, 1));
  inbox_.insert(inbox_.end(), head.begin(), head.end());
  inbox_.insert(inbox_.end(), body.begin(), body.end());
  return {};
}

Status Channel::expectChunk(const ChunkNotice& notice) {
  std::byte* place = sink_ == nullptr ? nullptr : sink_->locateChunk(notice.slot, notice.offset, notice.size);
  if (place == nullptr || notice.size == 0 || incoming_.full()) return malformed("no grant covers a chunk");
  const auto range = exchange_.endpoint().rangeIn(notice.memory, place, notice.size);
  if (!range) return outsideRegistration();
  incoming_.push({*range, notice.slot});
  exchange_.schedule(*this);
  return {};
}

void Channel::advance() {
  if (!working()) return;
  if (const Status status = side_ == Side::kSender ? sendPieces() : askForPieces(); !status.ok())
    return fail(status);
  const auto fill = [&](std::byte* at, const std::byte* /*end*/) {
    for (uint32_t i = 0; i < untold_.size(); ++i) at = putRecord(at, Record::Kind::kWanted, untold_[i]);
    return at;
  };
  if (!probeDue_ && untold_.empty()) return;
  if (!sendCell(probeDue_, fill)) return exchange_.schedule(*this);
  while (!untold_.empty()) untold_.pop();
}

// A piece is sent only once its receive is posted, so the provider never has to hold one.
Status Channel::askForPieces() {
  const bool staged = !exchange_.endpoint().placesDirectly();
  const uint32_t maximum =
      staged ? std::min(kMaxOpenPieces, kMaxStagedBytes / exchange_.pieceBytes()) : kMaxOpenPieces;
  while (!incoming_.empty() && piecesComing_ < maximum && !untold_.full()) {
    Range& rest = incoming_.front().unasked;
    const PieceWanted piece{exchange_.endpoint().newTag(),
                            static_cast<uint32_t>(std::min<size_t>(rest.size, exchange_.pieceBytes()))};
    auto taken =
        exchange_.receivePiece(rest.part(0, piece.size), staged, piece.tag, incoming_.front().slot, this);
    BRAID_TRY(taken.status());
    if (!*taken) return exchange_.schedule(*this), Status();
    untold_.push(piece);
    ++piecesComing_;
    piecesInMemory_ += staged ? 0 : 1;
    rest = rest.part(piece.size, rest.size - piece.size);
    if (rest.size == 0) incoming_.pop();
  }
  return {};
}

Status Channel::sendPieces() {
  for (; !wanted_.empty(); wanted_.pop()) {
    const PieceWanted& piece = wanted_.front();
    const uint32_t index = chunksPosted_ - chunksFinished_;
    if (index >= outgoing_.size() || piece.size == 0 || piece.size > outgoing_[index].unsent.size)
      return malformed("a request for a piece of no chunk");
    Range& rest = outgoing_[index].unsent;
    auto taken = exchange_.sendPiece(*peer_, rest.part(0, piece.size), piece.tag, chunksPosted_, this);
    BRAID_TRY(taken.status());
    if (!*taken) return exchange_.schedule(*this), Status();
    ++piecesInMemory_;
    rest = rest.part(piece.size, rest.size - piece.size);
    if (rest.size == 0) ++chunksPosted_;
  }
  return {};
}

void Channel::completed(const Operation& operation, const Completion& completion) {
  if (!completion.status.ok()) fail(completion.status);
  if (operation.kind == Operation::Kind::kCellOut) return;
  ++answers_;
  const Range& piece = operation.piece;
  const bool staged = operation.buffer.size > 0;
  piecesInMemory_ -= staged ? 0 : 1;
  if (operation.kind == Operation::Kind::kPieceOut) {
    outgoing_[operation.subject - chunksFinished_].unfinished -= piece.size;
    for (; !outgoing_.empty() && outgoing_.front().unfinished == 0; outgoing_.pop()) ++chunksFinished_;
    return settle();
  }
  --piecesComing_;
  if (!working()) return;
  if (completion.size != piece.size) return fail(malformed("a piece of another size than was asked for"));
  if (staged) copyInOrder(piece.data, operation.buffer.data, piece.size);
  const PieceLanded landed{static_cast<uint32_t>(piece.size), operation.subject};
  if (const Status kept = keep(Record::Kind::kLanded, std::as_bytes(std::span(&landed, 1))); !kept.ok())
    fail(kept);
  if (!incoming_.empty()) exchange_.schedule(*this);
}

}  // namespace braid::ofi
