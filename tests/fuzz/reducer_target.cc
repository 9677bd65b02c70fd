// Workers' bundles into a reducer's engine, which CollNet's members run too. This file stands in for
// channel.cc. An input is the group's numbers and then messages, each after a mask of the workers that send
// it.
#include <list>
#include <map>

#include "plugin/collnet/schedule/server_schedules.h"
#include "plugin/core/connection/connection.h"
#include "tests/fuzz/target.h"
#include "tools/reducer/follower.h"

namespace braid::fuzz {
namespace {

struct Posted : Request {
  std::span<std::byte> room;
  bool takesBundle = false;
};

struct ScriptedGroup {
  std::map<const collnet::Channel*, std::list<std::string_view>> bundles;
  std::span<std::byte> registered;
  std::list<Posted> posted;

  // The engine maps its memory in one piece, within which the sanitizer sees nothing.
  Request* post(std::span<const std::byte> bytes, bool takesBundle) {
    require(bytes.data() >= registered.data() &&
                bytes.data() + bytes.size() <= registered.data() + registered.size(),
            "a piece is in the engine's memory");
    return &posted.emplace_back(
        Posted{{}, {const_cast<std::byte*>(bytes.data()), bytes.size()}, takesBundle});
  }
};

ScriptedGroup scriptedGroup;

bool playWorkers(std::string_view bytes) {
  Input input(bytes);
  const int workers = 1 + input.take<uint8_t>() % 3;
  const int reducers = 1 + input.take<uint8_t>() % 3;
  const collnet::ReducerSchedule schedule(workers, reducers, input.take<uint8_t>() % reducers);
  char noNetwork = 0;
  const collnet::Site site(reinterpret_cast<Network&>(noNetwork), 0);
  collnet::Channels channels(workers);
  for (auto& channel : channels) channel = std::make_unique<collnet::Channel>(site, "a worker");
  while (!input.empty()) {
    const auto senders = input.take<uint8_t>();
    const std::string_view bundle = input.takeCounted();
    for (int rank = 0; rank < workers; ++rank) {
      if ((senders >> rank & 1) != 0) scriptedGroup.bundles[channels[rank].get()].push_back(bundle);
    }
  }
  const std::atomic<bool> stopping{false};
  const Status outcome = tools::reducer::Follower(schedule, std::move(channels)).run(stopping);
  if (!outcome.ok()) requirePrintable(outcome.message());
  return outcome.ok();
}

Seeds reducerSeeds() {
  using collnet::Collective;
  const auto bundle = [](uint8_t senders, const collnet::Operation& operation, uint32_t pieceBytes) {
    const size_t riding = pieceBytes <= collnet::kMaxBundledPieceBytes ? pieceBytes : 0;
    return encoded(senders) +
           counted(encoded(collnet::Record{operation, 0, pieceBytes}) + std::string(riding, '\1'));
  };
  const std::string twoWorkers("\1\0\0", 3);
  const std::string leave = bundle(3, {Collective::kLeave}, 0);
  const collnet::Operation gather{
      .collective = Collective::kAllGather, .bytesPerRank = 8, .offset = 4, .bytes = 12};
  return {
      twoWorkers + bundle(3, {.collective = Collective::kAllReduce, .bytes = 16}, 16) + leave,
      twoWorkers + bundle(3, {.collective = Collective::kAllReduce, .bytes = 20'000}, 20'000) + leave,
      twoWorkers + bundle(3, {.collective = Collective::kReduceScatter, .bytesPerRank = 8, .bytes = 16}, 16) +
          leave,
      twoWorkers + bundle(1, gather, 4) + bundle(2, gather, 8) + leave,
  };
}

}  // namespace

const Target kReducer{playWorkers, reducerSeeds};

}  // namespace braid::fuzz

// NOLINTBEGIN(readability-convert-member-functions-to-static, readability-make-member-function-const)
namespace braid::collnet {

using fuzz::scriptedGroup;

void Withdrawal::operator()(const braid::Registration* /*memory*/) const {}
Site::Site(Network& network, int device) : network_(network), device_(device), context_(0) {}
Site::~Site() { scriptedGroup = {}; }
void Channel::close() {}
void Channel::abandon(const Channels& /*channels*/, const Status& /*cause*/) {}

Result<Regions> Channel::registerMemory(std::span<std::byte> memory) {
  scriptedGroup.registered = memory;
  return Regions();
}

Result<Request*> Channel::send(std::span<const std::byte> bytes, int /*tag*/, const Regions* /*regions*/) {
  return scriptedGroup.post(bytes, false);
}

Result<Request*> Channel::receive(std::span<std::byte> room, int tag, const Regions* /*regions*/) {
  return scriptedGroup.post(room, tag % 2 == 0);
}

// A large piece is there at once, and a worker with no more bundles has gone.
Result<bool> Channel::test(Request* request, size_t* size) {
  const auto& posted = static_cast<const fuzz::Posted&>(*request);
  if (size != nullptr) *size = posted.room.size();
  if (!posted.takesBundle) return true;
  auto& bundles = scriptedGroup.bundles[this];
  if (bundles.empty()) return Status(Blame::kPeer, "the worker has gone");
  *size = bundles.front().copy(reinterpret_cast<char*>(posted.room.data()), posted.room.size());
  bundles.pop_front();
  return true;
}

}  // namespace braid::collnet
// NOLINTEND(readability-convert-member-functions-to-static, readability-make-member-function-const)

// The clock moves only when it is read and a nap takes no time, so that runs are quick and repeat.
std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  static time_point last;
  return last += std::chrono::milliseconds(7);
}
extern "C" int __wrap_nanosleep(const timespec* /*length*/, timespec* /*left*/) { return 0; }  // NOLINT
