#include "plugin/core/connect/server_handshake.h"

#include "plugin/base/util/text.h"
#include "plugin/core/connect/client_handshake.h"
#include "plugin/core/connect/socket_budget.h"

namespace braid {

// The sender may have committed, and must not take the end for that of its connection.
ServerHandshake::~ServerHandshake() {
  if (returnLane_) returnLane_->abandon();
  if (setup_ && socket_) socket_->resetOnClose();
}

ServerHandshake::Outcome ServerHandshake::advance() {
  if (setup_) return reply_ ? offerLane() : awaitCommit();
  auto whole = reader_.read([&](std::span<std::byte> room) { return socket_->receive(room); });
  failure_ = whole.status();
  if (!whole.ok()) return Outcome::kUnknownCaller;
  return *whole ? answerHello() : Outcome::kPending;
}

ServerHandshake::Outcome ServerHandshake::answerHello() {
  using Kind = Hello::Kind;
  if (hello().kind == Kind::kQuorum) return Outcome::kQuorum;
  failure_ = {Blame::kPeer, "its token belongs to no open listener"};
  if (processOf(hello().token) != processOf(plane_.ownToken()))
    return answer({.kind = Kind::kUnknownToken}, Outcome::kUnknownCaller);
  peer_ = plane_.peers.of(processOf(hello().caller));
  peer_->noteHeard(from_.address, timing::now());
  if (hello().kind == Kind::kControl) return acceptControlSocket();

  const Directory::Entry entry = plane_.directory.find(hello().key());
  const std::optional<CloseRecord> closeRecord = entry.receiver ? entry.receiver->closeRecord()
                                                 : entry.sender ? entry.sender->closeRecord()
                                                                : entry.closeRecord;
  if (closeRecord) return answerEnded(*closeRecord);
  if (hello().kind == Kind::kReconnect && entry.sender) return answerReconnectRequest(*entry.sender);
  if (hello().kind == Kind::kLane && entry.device) return answerLane(entry);
  return answer({.kind = Kind::kUnknownToken}, Outcome::kUnknownCaller);
}

// The peer must have the socket before the answer leaves, since hellos that name it follow at once.
ServerHandshake::Outcome ServerHandshake::acceptControlSocket() {
  socket_->endHandshake();
  const auto control = std::make_shared<ControlSocket>(std::move(socket_), hello().controlSocket,
                                                       plane_.host.settings.peerTimeout);
  peer_->addAccepted(control);
  control->answer(Hello{.kind = Hello::Kind::kAccepted});
  return Outcome::kDone;
}

ServerHandshake::Outcome ServerHandshake::answerReconnectRequest(SendConnection& sender) {
  if (hello().failure.ok()) return Outcome::kUnknownCaller;
  sender.onReconnectRequest(hello().epoch, hello().rail, hello().condition, hello().failure);
  return answer({.kind = Hello::Kind::kAccepted});
}

ServerHandshake::Outcome ServerHandshake::answerLane(const Directory::Entry& entry) {
  device_ = *entry.device;
  // The sender begins on another fabric only if the two have nothing better in common.
  const Fabric& first = hello().railList.rails[0].fabric;
  if (!entry.receiver && first != device_.rail().info().fabric && device_.hasFallback() &&
      first == device_.rail(device_.firstFallback).info().fabric) {
    device_ = device_.fallenBack(callerName());
  }
  Hello reply{.kind = Hello::Kind::kDeclined, .name = plane_.name, .rank = plane_.rank};
  reply.failure = acceptLane(entry.receiver.get(), reply);
  if (!reply.failure.ok()) return decline(std::move(reply));
  plane_.directory.noteFailure(hello().key(), {}, {});
  reply_ = std::move(reply);
  return offerLane();
}

ServerHandshake::Outcome ServerHandshake::offerLane() {
  auto canOffer = setup_->canOffer();
  if (canOffer.ok() && !*canOffer) return Outcome::kPending;
  Hello reply = std::exchange(reply_, std::nullopt).value_or(Hello());
  reply.failure = canOffer.status();
  if (!canOffer.ok()) {
    setup_.reset();
    return decline(std::move(reply));
  }
  reply.kind = Hello::Kind::kAccepted;
  reply.offer = setup_->offer();
  return answer(std::move(reply), Outcome::kPending);
}

ServerHandshake::Outcome ServerHandshake::decline(Hello reply) {
  const bool hasOtherRails = device_.rails.size() > 1 || hello().railList.count > 1;
  if (reply.kind == Hello::Kind::kDeclined) {
    failAccept(reply.failure, reply.failure.blame() != Blame::kUsage && hasOtherRails
                                  ? timing::kTimeToTryAnotherRail
                                  : Duration());
  }
  return answer(std::move(reply));
}

Status ServerHandshake::acceptLane(RecvConnection* receiver, Hello& reply) {
  const Hello& call = hello();
  if (!call.railList.isSound()) return malformed("a hello with a damaged list of rails");
  auto railList = plane_.sockets.railListOf(device_);
  BRAID_TRY(railList.status());
  reply.railList = *railList;
  BRAID_TRY(call.failure);
  if (!call.tuner.agreesWith(plane_.tunerDigest)) return errors::tunersDiffer(call.tuner, plane_.tunerDigest);

  auto index = railForLane();
  BRAID_TRY(index.status());
  const Capabilities& can = device_.can(*index);
  const bool isBulk = call.role == LaneRole::kBulk && call.bulkIndex < kMaxBulkLanes;
  if (!isBulk && call.role != LaneRole::kMessages)
    return malformed("a hello for a lane that was not offered");
  if (isBulk && can.ridesHandshake && !perProcess<SocketBudget>().hasSpare(timing::now()))
    return errors::shortOfSockets();
  const std::shared_ptr<ControlSocket> control = isBulk ? nullptr : peer_->accepted(call.controlSocket);
  if (!isBulk && !control) {
    reply.kind = Hello::Kind::kNoControl;
    return errors::controlSocketLost();
  }
  BRAID_TRY(checkLink(device_.rail(*index)));
  if (receiver != nullptr) BRAID_TRY(receiver->cover(*index));

  auto setup = device_.rail(*index).openLane({Side::kReceiver, call.role});
  BRAID_TRY(setup.status());
  BRAID_TRY((*setup)->meet(call.offer));
  setup_ = std::move(*setup);
  rail_ = *index;
  transportIsReady_ = can.ridesHandshake;
  if (control && can.needsReturnLane) returnLane_ = control->openWriter(call.returnLane);
  return {};
}

// Where the socket is the lane, the listen address that it came through says which NIC it uses.
Result<uint8_t> ServerHandshake::railForLane() const {
  const Hello& call = hello();
  const auto fits = [&](size_t rail) { return device_.rail(rail).info().fabric == call.fabric; };
  if (call.rail >= device_.rails.size() || !fits(call.rail))
    return errors::noCommonFabric(printable(call.fabric), printable(device_.rail().info().fabric));
  for (size_t rail = 0; device_.can(call.rail).ridesHandshake && rail < device_.rails.size(); ++rail) {
    if (fits(rail) && device_.rail(rail).info().interface == interface_) return static_cast<uint8_t>(rail);
  }
  return call.rail;
}

ServerHandshake::Outcome ServerHandshake::awaitCommit() {
  auto ready = setup_->ready();
  if (!ready.ok()) return failAccept(ready.status(), timing::kTimeToTryAnotherRail);
  transportIsReady_ = *ready;
  if (!committed_) {
    std::byte commit{};
    auto bytes = socket_->receive({&commit, 1});
    if (const Duration timeout = plane_.host.settings.peerTimeout; !bytes.ok())
      return failAccept(bytes.status(), timeout > Duration::zero() ? timeout : Duration::max());
    if (*bytes == 0) return plane_.directory.find(hello().key()).device ? Outcome::kPending : Outcome::kDone;
    if (commit != kCommit) {
      return failAccept(
          commit == kGiveUp ? errors::laneGivenUp() : malformed("the handshake does not end in a commit"),
          timing::kTimeToTryAnotherRail);
    }
    committed_ = true;
    socket_->endHandshake();
  }
  if (*ready) handOver();
  return *ready || !plane_.directory.find(hello().key()).device ? Outcome::kDone : Outcome::kPending;
}

void ServerHandshake::handOver() {
  const Directory::Entry entry = plane_.directory.find(hello().key());
  const bool isNew = !entry.receiver;
  if (!entry.device || (isNew ? hello().role == LaneRole::kBulk : entry.device->rails != device_.rails))
    return;
  const auto receiver = isNew ? std::make_shared<RecvConnection>(peerPaths()) : entry.receiver;
  receiver->attach({.lane = setup_->finish(std::exchange(socket_, nullptr)->release()),
                    .returnLane = std::move(returnLane_),
                    .role = hello().role,
                    .bulkIndex = hello().bulkIndex,
                    .rail = rail_,
                    .epoch = hello().epoch});
  if (isNew && !plane_.directory.addReceiver(hello().key(), device_, receiver)) receiver->discard();
}

PeerPaths ServerHandshake::peerPaths() const {
  std::vector<Path> paths = planPaths(plane_.host, device_, hello().railList, std::nullopt);
  // Behind address translation the sender is seen at none of its own addresses.
  const auto isSeen = [&](const Path& path) { return path.route.destination.address == from_.address; };
  if (!paths.empty() && std::ranges::none_of(paths, isSeen))
    peer_->noteHeard(paths[0].route.destination.address, timing::now());
  return {peer_,
          callerName(),
          device_,
          std::move(paths),
          dialFactoryFor({plane_, peer_, device_, hello().caller, hello().token}),
          plane_.host.settings.peerTimeout,
          hello().rank};
}

// A new socket's buffer always has room for it. If the caller has gone, that shows at the next step.
ServerHandshake::Outcome ServerHandshake::answer(Hello reply, Outcome outcome) {
  if (peer_) reply.token = hello().token;
  (void)socket_->send(reply.encode());
  return outcome;
}

ServerHandshake::Outcome ServerHandshake::answerEnded(const CloseRecord& closeRecord) {
  return answer(
      {.kind = Hello::Kind::kEnded, .landed = closeRecord.landed.value_or(0), .failure = closeRecord.cause});
}

// NCCL's accept fails after `grace`, unless the sender has called again by then.
ServerHandshake::Outcome ServerHandshake::failAccept(const Status& cause, Duration grace) {
  if (hello().role != LaneRole::kBulk) {
    plane_.directory.noteFailure(hello().key(), cause.within("accepting " + callerName()),
                                 grace == Duration::max() ? Time::max() : timing::now() + grace);
  }
  return Outcome::kDone;
}

std::string ServerHandshake::callerName() const { return hello().name + " at " + from_.address.text(); }

}  // namespace braid
