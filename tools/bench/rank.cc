#include "tools/bench/rank.h"

#include <cstring>
#include <stdexcept>

#include "tools/bench/braid_table.h"
#include "tools/bench/plain_fabric.h"
#include "tools/bench/stock_table.h"
#include "tools/bench/verbs_counter.h"
#include "tools/bench/workloads.h"

namespace braid::bench {
namespace {

constexpr double kWarmUpShare = 0.2;
static_assert(kMaxConnections * sizeof(Handle) <= kMaxFrameBytes);

class PeerRank {
 public:
  PeerRank(Channel& host, int rank) : host_(host), speaksFirst_(rank == 0) {}

  void meet() { exchange({}); }

  std::vector<Handle> exchangeHandles(std::vector<Handle> handles) {
    const size_t bytes = handles.size() * sizeof(Handle);
    const std::string theirs = exchange({reinterpret_cast<const char*>(handles.data()), bytes});
    if (theirs.size() != bytes) throw std::runtime_error("the other rank sent a wrong number of handles");
    std::memcpy(handles.data(), theirs.data(), bytes);
    return handles;
  }

 private:
  // In turns, as two large frames sent at once could block the relay.
  std::string exchange(std::string_view mine) {
    if (speaksFirst_) host_.send(FrameType::kForPeerRank, mine);
    std::string theirs = host_.receive(FrameType::kForPeerRank);
    if (!speaksFirst_) host_.send(FrameType::kForPeerRank, mine);
    return theirs;
  }

  Channel& host_;
  bool speaksFirst_;
};

// Runs until a first message has crossed each connection, so that a net gains nothing by connecting lazily.
Measurement measureSetUp(const Case& what, Proxy& proxy, PeerRank& peer) {
  peer.meet();
  Clock::time_point start = Clock::now();
  std::vector<Handle> handles = proxy.listen(what.connections);
  const double listening = secondsSince(start);

  handles = peer.exchangeHandles(std::move(handles));
  start = Clock::now();
  proxy.connect(std::move(handles), /*busyCount=*/0, what.bytes);
  proxy.drain();
  return {.seconds = listening + secondsSince(start)};
}

Measurement measureTraffic(const Trial& trial, const HostSettings& settings, int rank, Proxy& proxy,
                           PeerRank& peer) {
  const Case& what = trial.what;
  proxy.connect(peer.exchangeHandles(proxy.listen(what.connections + what.idleConnections)), what.connections,
                what.bytes);
  const auto runFor = [&](double seconds) {
    return what.kind == Kind::kLatency ? pingPong(proxy, rank, seconds)
                                       : streamBothWays(proxy, seconds, settings.keepsInStep);
  };
  verifyEverySlot(proxy);
  runFor(trial.seconds * kWarmUpShare);
  const Measurement measurement = runFor(trial.seconds);
  verifyEverySlot(proxy);
  proxy.drain();
  return measurement;
}

NetTable loadTable(const Arm& arm, const HostSettings& settings, Carrier& carrier) {
  if (!arm.isStock()) return loadBraidTable(settings.plugin);
  const StockTable stock = loadStockTable(settings.nccl, arm);
  carrier = {.version = stock.ncclVersion, .transport = stock.table.name()};
  return stock.table;
}

}  // namespace

RankResult runRank(const Trial& trial, const HostSettings& settings, int rank, Channel& host) {
  if (trial.countVerbs) startCountingVerbs();
  RankResult result;
  const int device = rank == 0 ? settings.devices.front() : settings.devices.back();
  const std::unique_ptr<Net> net =
      trial.arm.network == Network::kPlainFabric
          ? openPlainFabric(device, result.carrier)
          : Net::open(loadTable(trial.arm, settings, result.carrier), device, keepLogLine);
  result.carrier.device = net->deviceName();

  PeerRank peer(host, rank);
  Proxy proxy(*net, rank, trial.yield);
  result.measurement = trial.what.kind == Kind::kSetUp ? measureSetUp(trial.what, proxy, peer)
                                                       : measureTraffic(trial, settings, rank, proxy, peer);

  // Receivers close first, so that TIME_WAIT holds one port for each listener and not one for each socket.
  peer.meet();
  proxy.closeReceivers();
  peer.meet();
  const uint64_t bytesSent = proxy.closeSenders();
  net->finalize();
  if (!trial.arm.isStock()) confirmBraidCarried(bytesSent, result);
  return result;
}

}  // namespace braid::bench
