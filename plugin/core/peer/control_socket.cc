#include "plugin/core/peer/control_socket.h"

#include "plugin/base/config/timing.h"
#include "plugin/base/util/bytes.h"
#include "plugin/core/events.h"

namespace braid {
namespace {

using wire::ControlHeader;

constexpr size_t kUsualUnreadBytes = 512;
// A receiver's reports are bounded by its buffers and by what was sent. This is far beyond that.
constexpr size_t kMaxUnreadBytes = 4 << 20;
// From then on a lane leaves the system call to others, so there is one for each sweep over the connections.
constexpr uint32_t kEmptyPollsBeforeSharing = 8;

}  // namespace

// The receiver's end of a return lane.
class ReturnWriter final : public Lane {
 public:
  ReturnWriter(std::shared_ptr<ControlSocket> control, uint32_t number)
      : control_(std::move(control)), number_(number) {
    announce(ControlHeader::Kind::kJoined);
  }
  ~ReturnWriter() override { announce(lastFrame_); }

  // A lane has one batch waiting at most, so a sender that does not read costs little memory.
  Result<size_t> send(std::span<const Frame> frames) override {
    const std::lock_guard lock(control_->mutex_);
    settle();
    BRAID_TRY(control_->ending_);
    if (settled_ != taken_) return size_t{0};
    for (const Frame& frame : frames) {
      control_->write({number_, ControlHeader::Kind::kPacket, static_cast<uint16_t>(frame.size), frame.label},
                      frame.data);
    }
    taken_ += frames.size();
    settledAtByte_ = control_->flushedBytes_ + control_->output_.size();
    settle();
    BRAID_TRY(control_->ending_);
    return frames.size();
  }

  uint64_t settled() override {
    if (settled_ == taken_) return settled_;
    const std::lock_guard lock(control_->mutex_);
    settle();
    return settled_;
  }

  Status poll(LaneSink& /*sink*/) override { return {}; }

  Health health(Attention attention, Time now) override {
    const std::lock_guard lock(control_->mutex_);
    return control_->health(attention, now);
  }

  void abandon() override { lastFrame_ = ControlHeader::Kind::kAbandoned; }

 private:
  void announce(ControlHeader::Kind kind) {
    const std::lock_guard lock(control_->mutex_);
    control_->write({number_, kind});
    control_->flush();
  }

  void settle() {
    control_->flush();
    if (control_->flushedBytes_ >= settledAtByte_) settled_ = taken_;
  }

  const std::shared_ptr<ControlSocket> control_;
  const uint32_t number_;
  ControlHeader::Kind lastFrame_ = ControlHeader::Kind::kClosed;
  uint64_t taken_ = 0;
  uint64_t settled_ = 0;
  uint64_t settledAtByte_ = 0;
};

ControlSocket::ControlSocket(std::unique_ptr<Socket> socket, uint32_t number, Duration peerTimeout)
    : number_(number), socket_(std::move(socket)) {
  const auto quarter = std::chrono::duration_cast<std::chrono::seconds>(peerTimeout / 4);
  socket_->probeWhenIdleFor(peerTimeout == Duration::zero()
                                ? timing::kControlKeepalive
                                : std::clamp(quarter, timing::kFastKeepalive, timing::kControlKeepalive));
  output_.reserve(kUsualUnreadBytes);
}

void ControlSocket::answer(const Hello& hello) {
  const std::vector<std::byte> bytes = hello.encode();
  const std::lock_guard lock(mutex_);
  output_.insert(output_.begin(), bytes.begin(), bytes.end());
  flush();
}

std::unique_ptr<ReturnReader> ControlSocket::openReader() {
  const std::lock_guard lock(mutex_);
  auto reader = std::make_unique<ReturnReader>(shared_from_this(), ++lastLane_);
  readers_.emplace(reader->number(), reader.get());
  return reader;
}

std::unique_ptr<Lane> ControlSocket::openWriter(uint32_t lane) {
  return std::make_unique<ReturnWriter>(shared_from_this(), lane);
}

Status ControlSocket::onTick(Time now) {
  const std::lock_guard lock(mutex_);
  flush();
  read();
  health(Attention::kIdle, now);
  return ending_;
}

Health ControlSocket::lastHealth() {
  const std::lock_guard lock(mutex_);
  return health_;
}

void ControlSocket::abort(const Status& cause) {
  const std::lock_guard lock(mutex_);
  end(cause);
}

void ControlSocket::read() {
  ++reads_;
  for (bool filled = true; filled && socket_;) {
    auto bytes = socket_->poll(std::span(input_).subspan(buffered_));
    if (!bytes.ok()) return end(bytes.status());
    if (*bytes == 0) return;
    buffered_ += *bytes;
    filled = buffered_ == input_.size();

    std::span<const std::byte> rest = std::span(input_).first(buffered_);
    for (ControlHeader header{}; rest.size() >= sizeof header;
         rest = rest.subspan(sizeof header + header.size)) {
      std::memcpy(&header, rest.data(), sizeof header);
      if (header.size > kMaxControlBytes) return end(malformed("an oversized frame on a control socket"));
      if (rest.size() < sizeof header + header.size) break;
      if (const Status status = deliver(header, rest.first(sizeof header + header.size)); !status.ok())
        return end(status);
    }
    buffered_ = rest.size();
    std::memmove(input_.data(), rest.data(), rest.size());
  }
}

Status ControlSocket::deliver(const ControlHeader& header, std::span<const std::byte> frame) {
  using Kind = ControlHeader::Kind;
  if (header.kind < Kind::kPacket || header.kind > Kind::kAbandoned)
    return malformed("an unknown frame on a control socket");
  const auto found = readers_.find(header.lane);
  if (found == readers_.end() || !found->second->ending_.ok()) return {};  // the lane has been fenced
  ReturnReader& reader = *found->second;
  if (header.kind == Kind::kJoined) {
    reader.joined_ = true;
  } else if (header.kind != Kind::kPacket) {
    reader.ending_ = errors::returnLaneEnded(header.kind == Kind::kClosed);
  } else if (reader.frames_.size() > kMaxUnreadBytes) {
    reader.ending_ = malformed("more reports than a receiver has reason for");
  } else {
    reader.frames_.insert(reader.frames_.end(), frame.begin(), frame.end());
  }
  return {};
}

void ControlSocket::write(const ControlHeader& header, const std::byte* payload) {
  if (!socket_) return;
  const auto bytes = std::as_bytes(std::span(&header, 1));
  output_.insert(output_.end(), bytes.begin(), bytes.end());
  output_.insert(output_.end(), payload, payload + header.size);
}

void ControlSocket::flush() {
  if (output_.empty() || !socket_) return;
  auto sent = socket_->send(output_);
  if (!sent.ok()) return end(sent.status());
  output_.erase(output_.begin(), output_.begin() + static_cast<ptrdiff_t>(*sent));
  flushedBytes_ += *sent;
}

// The kernel is asked once for all the connections that wait.
Health ControlSocket::health(Attention attention, Time now) {
  if (!socket_) return {.ended = true};
  if (attention == Attention::kProbing) probeUntil_ = now + timing::kIdleInspectInterval;
  const Duration maxAge = attention == Attention::kIdle ? timing::kIdleInspectInterval : timing::kTick;
  if (now - inspectedAt_ >= maxAge) {
    inspectedAt_ = now;
    health_ = socket_->health(now < probeUntil_);
  }
  return health_;
}

void ControlSocket::end(const Status& cause) {
  if (!socket_) return;
  socket_->resetOnClose();
  socket_.reset();
  ending_ = cause;
  retired_ = true;
}

ReturnReader::ReturnReader(std::shared_ptr<ControlSocket> control, uint32_t number)
    : control_(std::move(control)), number_(number) {
  frames_.reserve(kUsualUnreadBytes);
}

ReturnReader::~ReturnReader() {
  const std::lock_guard lock(control_->mutex_);
  control_->readers_.erase(number_);
}

Result<bool> ReturnReader::hasJoined() {
  const std::lock_guard lock(control_->mutex_);
  if (!joined_) control_->read();
  BRAID_TRY(ending());
  return joined_;
}

Status ReturnReader::poll(LaneSink& sink) {
  const std::unique_lock lock(control_->mutex_, std::try_to_lock);
  if (!lock) return {};  // another thread is at it, and reads for all
  if (emptyPolls_ < kEmptyPollsBeforeSharing || readsSeen_ == control_->reads_) control_->read();
  readsSeen_ = control_->reads_;
  emptyPolls_ = frames_.empty() ? std::min(emptyPolls_ + 1, kEmptyPollsBeforeSharing) : 0;
  Status delivered = deliverTo(sink);
  frames_.clear();
  return delivered.ok() ? ending() : delivered;
}

Status ReturnReader::deliverTo(LaneSink& sink) {
  std::span<const std::byte> rest = frames_;
  for (ControlHeader header{}; takeFrom(rest, header); rest = rest.subspan(header.size)) {
    auto place = sink.placePacket(header.label, header.size);
    BRAID_TRY(place.status());
    std::copy_n(rest.data(), header.size, *place);
    BRAID_TRY(sink.packetLanded(header.label, header.size));
  }
  return {};
}

// Its end is left to poll(), which gives it after the last report.
Health ReturnReader::health(Attention attention, Time now) {
  const std::lock_guard lock(control_->mutex_);
  const Health health = control_->health(attention, now);
  return health.ended ? Health() : health;
}

}  // namespace braid
