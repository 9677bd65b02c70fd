#include "plugin/collnet/channel.h"

#include "plugin/base/util/text.h"
#include "plugin/collnet/final_message.h"
#include "plugin/core/network.h"

namespace braid::collnet {
namespace {

// One receive is the note's.
static_assert(Channel::kMaxReceives + 1 == kMaxSlots / kMaxBuffersInReceive);
static_assert(Channel::kMaxBufferedBytes >=
              2 * size_t{wire::kFarLimits.creditBytes + wire::chargeFor(wire::kFarLimits.messageBytes)});

constexpr int kNoteTag = -1;

static_assert(sizeof(Address) == sizeof(Handle));

Status registerWith(Connection* connection, std::span<std::byte> memory, HeldRegistration& into) {
  if (connection == nullptr) return {};
  auto registration = connection->registerMemory({memory.data(), memory.size(), MemoryKind::kHost});
  if (registration.ok())
    into = HeldRegistration(*registration,
                            {std::static_pointer_cast<Connection>(connection->shared_from_this())});
  return registration.status();
}

}  // namespace

void Withdrawal::operator()(const braid::Registration* memory) const {
  if (const auto owner = connection.lock()) owner->withdraw(memory);
}

Site::Site(Network& network, int device)
    : network_(network), device_(device), context_(network.openContext(-1, {}, wire::kFarLimits)) {}

Site::~Site() { network_.reclaim(context_); }

const Settings& Site::settings() const { return network_.devices().host().settings; }

Result<Address> Channel::listen() {
  Address address;
  auto listener = site_.network_.listen(site_.context_, site_.device_, address.data());
  BRAID_TRY(listener.status());
  listener_ = *listener;
  return address;
}

Result<bool> Channel::accept() {
  if (receiver_ != nullptr) return true;
  auto connection = site_.network_.accept(listener_);
  if (!connection.ok()) return connection.status().within(peer_);
  receiver_ = *connection;
  if (receiver_ != nullptr) site_.network_.closeListener(std::exchange(listener_, 0));
  return receiver_ != nullptr;
}

Result<bool> Channel::dial() {
  if (sender_ != nullptr) return true;
  auto connection = site_.network_.connect(site_.context_, site_.device_, -1, target_.data());
  if (!connection.ok()) return explain(connection.status());
  sender_ = *connection;
  return sender_ != nullptr;
}

Result<bool> Channel::open() {
  auto accepted = accept();
  BRAID_TRY(accepted.status());
  auto dialled = dial();
  BRAID_TRY(dialled.status());
  return *accepted && *dialled;
}

Result<Regions> Channel::registerMemory(std::span<std::byte> memory) {
  Regions regions;
  BRAID_TRY(registerWith(sender_, memory, regions.sending));
  BRAID_TRY(registerWith(receiver_, memory, regions.receiving));
  return regions;
}

Result<Request*> Channel::send(std::span<const std::byte> bytes, int tag, const Regions* regions) {
  auto request =
      sender_->send(bytes.data(), bytes.size(), tag, regions == nullptr ? nullptr : regions->sending.get());
  return request.ok() ? request : explain(request.status());
}

Result<Request*> Channel::receive(std::span<std::byte> room, int tag, const Regions* regions) {
  const RecvBuffer buffer{room.data(), room.size(), tag,
                          regions == nullptr ? nullptr : regions->receiving.get()};
  auto request = receiver_->receive({&buffer, 1});
  return request.ok() ? request : explain(request.status());
}

Result<bool> Channel::test(Request* request, size_t* size) {
  int bytes = 0;
  auto done = request->owner->test(*request, &bytes);
  if (size != nullptr) *size = bytes;
  return done.ok() ? done : explain(done.status());
}

Status Channel::checkPeer() {
  const Status failure = listenForNote();
  return failure.ok() ? peersCause_ : failure.within(peer_);
}

// A connection that has failed still hands over what came before the end.
Status Channel::explain(const Status& failure) {
  (void)listenForNote();
  return peersCause_.ok() ? failure.within(peer_) : peersCause_;
}

Status Channel::listenForNote() {
  if (receiver_ == nullptr || !peersCause_.ok()) return {};
  if (noteRequest_ == nullptr) {
    const auto room = std::as_writable_bytes(std::span(&peersNote_, 1));
    BRAID_TRY(registerWith(receiver_, room, peersNoteRegions_.receiving));
    const RecvBuffer buffer{room.data(), room.size(), kNoteTag, peersNoteRegions_.receiving.get()};
    auto request = receiver_->receive({&buffer, 1}, true);
    if (!request.ok() || *request == nullptr) return request.status();
    noteRequest_ = *request;
  }
  auto done = receiver_->test(*noteRequest_, nullptr);
  if (!done.ok() || !*done) return done.status();
  peersCause_ = {wire::checkedBlame(peersNote_.blame),
                 (peersNote_.relayed != 0 ? "" : peer_ + " reports: ") + printable(peersNote_.text),
                 Code::kRelayed};
  return {};
}

bool Channel::isRelayed(const Status& cause) { return cause.code() == Code::kRelayed; }

Request* Channel::sendNote(const Status& cause) {
  ownNote_ = {cause.blame(), isRelayed(cause)};
  cause.message().copy(ownNote_.text.data(), ownNote_.text.size());
  const auto bytes = std::as_writable_bytes(std::span(&ownNote_, 1));
  if (sender_ == nullptr || !registerWith(sender_, bytes, ownNoteRegions_.sending).ok()) return nullptr;
  auto request = sender_->send(bytes.data(), bytes.size(), kNoteTag, ownNoteRegions_.sending.get());
  return request.ok() ? *request : nullptr;
}

void Channel::abandon(const Channels& channels, const Status& cause) {
  std::vector<Request*> notes;
  for (const auto& channel : channels) {
    // Whoever sent the cause has closed already.
    if (Request* note = channel->peersCause_.ok() ? channel->sendNote(cause) : nullptr) notes.push_back(note);
  }
  flushFinalMessage([&] {
    std::erase_if(notes, [](Request* note) {
      auto done = note->owner->test(*note, nullptr);
      return !done.ok() || *done;
    });
    return notes.empty();
  });
  for (const auto& channel : channels) {
    // A note can be stuck behind data, or come later than the end of the other connection.
    if (channel->sender_ != nullptr) channel->sender_->giveReasonForClosing(cause);
    if (channel->receiver_ != nullptr) channel->receiver_->giveReasonForClosing(cause);
    channel->close();
  }
}

void Channel::close() {
  if (listener_ != 0) site_.network_.closeListener(std::exchange(listener_, 0));
  if (sender_ != nullptr) site_.network_.close(std::exchange(sender_, nullptr));
  if (receiver_ != nullptr) site_.network_.close(std::exchange(receiver_, nullptr));
}

}  // namespace braid::collnet
