#include "plugin/collnet/bootstrap/join.h"

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/collnet/bootstrap/admission_client.h"
#include "plugin/collnet/schedule/peer_schedule.h"
#include "plugin/collnet/schedule/server_schedules.h"

namespace braid::collnet {
namespace {

std::string listOf(const std::vector<HostAndPort>& reducers) {
  std::vector<std::string> names;
  names.reserve(reducers.size());
  for (const HostAndPort& reducer : reducers) names.push_back(reducer.text());
  return braid::join(names, ",");
}

Status meetPeers(Membership& own, BootstrapTree& tree, Channels& channels) {
  auto schedule = std::make_unique<PeerSchedule>(own.members, own.rank);
  const std::vector<int>& neighbours = schedule->neighbours();
  std::vector<AddressMessage> messages;
  for (const int neighbour : neighbours) {
    channels.push_back(std::make_unique<Channel>(*own.site, nameOfNode(neighbour)));
    auto address = channels.back()->listen();
    BRAID_TRY(address.status());
    messages.push_back({own.rank, neighbour, *address});
  }
  auto received = tree.exchange(std::move(messages));
  BRAID_TRY(received.status());
  for (size_t index = 0; index < neighbours.size(); ++index) {
    const auto message = std::ranges::find(*received, neighbours[index], &AddressMessage::from);
    if (message == received->end()) return {Blame::kPeer, channels[index]->peer() + " sent no address"};
    channels[index]->aimAt(message->address);
  }
  own.schedule = std::move(schedule);
  return {};
}

Status meetReducers(Membership& own, const JoinRequest& request, BootstrapTree& tree, Channels& channels) {
  const Settings& settings = own.site->settings();
  if (settings.reducerSecretFile.empty()) {
    return {Blame::kUsage,
            "NCCL_BRAID_REDUCERS needs NCCL_BRAID_REDUCER_SECRET_FILE, the path of the reducers' secret"};
  }
  auto secret = Secret::read(settings.reducerSecretFile);
  if (!secret.ok()) return secret.status().within("NCCL_BRAID_REDUCER_SECRET_FILE");

  // The first address holds a random token, so it names the group.
  Application application{.group = sha256(request.addresses[0]),
                          .workers = static_cast<uint32_t>(own.members),
                          .rank = static_cast<uint32_t>(own.rank),
                          .reducers = static_cast<uint32_t>(settings.reducers.size())};
  for (const HostAndPort& reducer : settings.reducers) {
    channels.push_back(std::make_unique<Channel>(*own.site, "reducer " + reducer.text()));
    auto address = channels.back()->listen();
    BRAID_TRY(address.status());
    application.address = *address;
    auto admission = applyTo(reducer, application, *secret, tree);
    BRAID_TRY(admission.status());
    channels.back()->aimAt(admission->address);
    own.admissions.push_back(std::move(admission->socket));
    ++application.reducerIndex;
  }
  own.schedule = std::make_unique<WorkerSchedule>(own.members, settings.reducers.size());
  return {};
}

Status openAll(const Channels& channels, BootstrapTree& tree) {
  return tree.await("its connections to open", [&]() -> Result<bool> {
    bool all = true;
    for (const auto& channel : channels) {
      auto open = channel->open();
      BRAID_TRY(open.status());
      all &= *open;
    }
    return all;
  });
}

Status setUp(Membership& own, const JoinRequest& request, BootstrapTree& tree, Channels& channels) {
  const std::string reducers = listOf(own.site->settings().reducers);
  BRAID_TRY(tree.connect(request.addresses, request.listener, sha256(std::as_bytes(std::span(reducers)))));
  own.usesReducers = !reducers.empty();
  BRAID_TRY(own.usesReducers ? meetReducers(own, request, tree, channels) : meetPeers(own, tree, channels));
  BRAID_TRY(openAll(channels, tree));
  const size_t neighbours = channels.size();
  own.engine = std::make_unique<Engine>(*own.schedule, std::move(channels));
  BRAID_TRY(own.engine->prepare());
  BRAID_TRY(tree.exchange({}).status());
  log::startUp(format("CollNet joined as node %d of %d, with %zu %s", own.rank, own.members, neighbours,
                      own.usesReducers ? "reducers" : "peers"));
  return {};
}

}  // namespace

Result<Membership> join(Network& network, const JoinRequest& request) {
  Membership own{.members = static_cast<int>(request.addresses.size()), .rank = request.rank};
  own.site = std::make_unique<Site>(network, request.device);
  BootstrapTree tree(*own.site, own.members, own.rank);
  Channels channels;
  if (const Status status = setUp(own, request, tree, channels); !status.ok()) return tree.abort(status);
  return own;
}

}  // namespace braid::collnet
