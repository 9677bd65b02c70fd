#include "tools/reducer/session.h"

#include "plugin/base/net/tcp.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "tools/reducer/follower.h"

namespace braid::tools::reducer {
namespace {

constexpr Duration kTimeToAssemble = std::chrono::seconds(150);  // longer than the workers wait

collnet::ReducerSchedule scheduleFor(const collnet::Application& application) {
  return {static_cast<int>(application.workers), static_cast<int>(application.reducers),
          static_cast<int>(application.reducerIndex)};
}

}  // namespace

size_t Session::memoryFor(const collnet::Application& application) {
  return collnet::Engine::memoryFor(scheduleFor(application)) +
         application.workers * collnet::Channel::kMaxBufferedBytes;
}

Session::Session(Network& network, int device, uint64_t number, const collnet::Application& first)
    : name_("group " + std::to_string(number)),
      terms_(first),
      memoryBytes_(memoryFor(first)),
      deadline_(Clock::now() + kTimeToAssemble),
      site_(network, device),
      schedule_(scheduleFor(first)),
      channels_(first.workers),
      controlSockets_(first.workers) {}

Session::~Session() {
  requestStop();
  if (thread_.joinable()) thread_.join();
}

Result<Session::Seat> Session::seat(const collnet::Application& application, const Endpoint& from) {
  if (application.workers != terms_.workers || application.reducers != terms_.reducers)
    return Status(Blame::kUsage, "its group's other workers gave other numbers");
  if (thread_.joinable() || ended_ || channels_[application.rank])
    return Status(Blame::kUsage, format("its group has had a node %u already", application.rank));
  auto channel = std::make_unique<collnet::Channel>(
      site_, format("node %u at %s", application.rank, from.address.text().c_str()));
  auto address = channel->listen();
  BRAID_TRY(address.status());
  channel->aimAt(application.address);
  channels_[application.rank] = std::move(channel);
  return Seat{*address, &controlSockets_[application.rank]};
}

bool Session::assemble() {
  if (thread_.joinable() || ended_) return false;
  auto complete = openChannels();
  if (complete.ok() && !*complete) return true;
  controlSockets_.clear();
  Status failure = complete.status();
  try {
    if (failure.ok()) thread_ = std::thread([this] { serve(); });
  } catch (const std::system_error& error) {
    failure = {Blame::kSystem, format("cannot start a thread: %s", error.what())};
  }
  if (!failure.ok()) {
    std::erase(channels_, nullptr);
    collnet::Channel::abandon(channels_, failure);
    end(failure);
  }
  return false;
}

Result<bool> Session::openChannels() {
  size_t open = 0;
  for (const auto& channel : channels_) {
    auto done = channel ? channel->open() : false;
    BRAID_TRY(done.status());
    open += *done ? 1 : 0;
  }
  if (open == channels_.size()) return true;
  for (size_t rank = 0; rank < channels_.size(); ++rank) {
    std::byte any{};
    if (channels_[rank] && !tcp::receiveSome(controlSockets_[rank], {&any, 1}).ok())
      return Status(Blame::kPeer, channels_[rank]->peer() + " gave up before all had joined");
  }
  if (Clock::now() < deadline_) return false;
  return Status(Blame::kPeer, format("only %zu of %zu nodes joined", open, channels_.size()));
}

void Session::serve() {
  log::startUp(format("%s began with %u nodes, the first being %s", name_.c_str(), terms_.workers,
                      channels_[0]->peer().c_str()));
  Status outcome;
  try {
    outcome = Follower(schedule_, std::move(channels_)).run(stopping_);
  } catch (const std::bad_alloc&) {
    outcome = {Blame::kSystem, "out of memory"};
  }
  end(outcome);
}

void Session::end(const Status& outcome) {
  outcome.ok() ? log::startUp(name_ + " ended") : log::warn(name_ + " ended: " + outcome.message());
  ended_ = true;
}

}  // namespace braid::tools::reducer
