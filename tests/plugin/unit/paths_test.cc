// How the rails of two hosts pair.
#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/made_up_host.h"

namespace braid::test {
namespace {

using Lines = std::vector<std::string>;
using Rank = Path::Rank;

std::vector<Path> pathsBetween(const MadeUpHost& own, const MadeUpHost& peer) {
  return planPaths(own.host, own.device, peer.railList(), own.firstPathTo(peer.railList()));
}

// Members start with their strand. RDMA paths end with the peer's rail, which their route does not tell.
Lines ofRank(Rank rank, const MadeUpHost& own, const MadeUpHost& peer) {
  Lines lines;
  for (const Path& path : pathsBetween(own, peer)) {
    if (path.rank != rank) continue;
    lines.push_back((rank == Rank::kMember ? format("%d: ", path.strand) : "") + path.text(own.device) +
                    (own.device.can(path.ownRail).ridesHandshake ? "" : format(" rail %d", path.peerRail)));
  }
  return lines;
}

}  // namespace

TEST_CASE("a bond's NICs pair by subnet, whatever their order") {
  const MadeUpHost own({"10.0.0.1/24", "10.0.1.1/24"}, 2);
  const MadeUpHost peer({"10.0.0.2/24", "10.0.1.2/24"}, 2);
  CHECK(ofRank(Rank::kMember, own, peer) == Lines{"0: eth0 to 10.0.0.2", "1: eth1 to 10.0.1.2"});
  CHECK(ofRank(Rank::kStandby, own, peer) == Lines{"any interface to 10.0.0.2", "any interface to 10.0.1.2"});
  CHECK(ofRank(Rank::kMember, own, {{"10.0.1.2/24", "10.0.0.2/24"}, 2}) ==
        Lines{"0: eth1 to 10.0.1.2", "1: eth0 to 10.0.0.2"});
}

TEST_CASE("NICs in one subnet pair by order, and crosswise as standbys") {
  const MadeUpHost own({"10.0.0.1/24", "10.0.0.11/24"}, 2);
  const MadeUpHost peer({"10.0.0.2/24", "10.0.0.12/24"}, 2);
  CHECK(ofRank(Rank::kMember, own, peer) == Lines{"0: eth0 to 10.0.0.2", "1: eth1 to 10.0.0.12"});
  CHECK(ofRank(Rank::kStandby, own, peer) == Lines{"eth0 to 10.0.0.12", "eth1 to 10.0.0.2",
                                                   "any interface to 10.0.0.2",
                                                   "any interface to 10.0.0.12"});
}

TEST_CASE("a bond that first connects on its second member keeps both") {
  const MadeUpHost own({"10.0.0.1/24", "10.0.1.1/24"}, 2);
  const RailList peer = MadeUpHost({"10.0.0.2/24", "10.0.1.2/24"}, 2).railList();
  const Path second{planRoutes(own.host, 1, peer.rails[1].listenAddresses).at(0)};
  const std::vector<Path> paths = planPaths(own.host, own.device, peer, second);
  CHECK(paths.at(0).rank == Rank::kMember);
  CHECK(std::ranges::count(paths, Rank::kMember, &Path::rank) == 2);
}

TEST_CASE("routed NICs pair by order") {
  const MadeUpHost own({"10.1.0.1/24", "10.1.1.1/24"}, 2);
  const MadeUpHost peer({"10.2.0.2/24", "10.2.1.2/24"}, 2);
  CHECK(ofRank(Rank::kMember, own, peer) == Lines{"0: eth0 to 10.2.0.2", "1: eth1 to 10.2.1.2"});
  for (const Path& path : pathsBetween(own, peer)) {
    CHECK(path.route.destination.port == (path.needsOwnLink ? 200 : 100));
  }
}

TEST_CASE("every member of the larger bond is used, in both directions") {
  const MadeUpHost three({"10.0.0.1/24", "10.0.0.11/24", "10.0.0.21/24"}, 3);
  const MadeUpHost two({"10.0.0.2/24", "10.0.0.12/24"}, 2);
  CHECK(ofRank(Rank::kMember, three, two) ==
        Lines{"0: eth0 to 10.0.0.2", "1: eth1 to 10.0.0.12", "2: eth2 to 10.0.0.2"});
  CHECK(ofRank(Rank::kMember, two, three) ==
        Lines{"0: eth0 to 10.0.0.1", "1: eth1 to 10.0.0.11", "2: eth0 to 10.0.0.21"});
}

TEST_CASE("a NIC outside the bond is a standby") {
  const MadeUpHost own({"10.0.0.1/24", "10.0.1.1/24"}, 1);
  const MadeUpHost peer({"10.0.0.2/24", "10.0.1.2/24"}, 1);
  CHECK(ofRank(Rank::kMember, own, peer) == Lines{"0: eth0 to 10.0.0.2"});
  CHECK(ofRank(Rank::kStandby, own, peer).at(0) == "eth1 to 10.0.1.2");
}

TEST_CASE("RDMA ports on crossed cables pair by subnet, also where one host has more") {
  const auto pairsOf = [](const MadeUpHost& own, const MadeUpHost& peer) {
    Lines pairs;
    for (const Path& path : planPaths(own.host, own.device, peer.railList(), std::nullopt)) {
      const std::string pair = format("%d-%d", path.ownRail, path.peerRail);
      if (path.rank != Rank::kFallback && std::ranges::count(pairs, pair) == 0) pairs.push_back(pair);
    }
    return pairs;
  };
  MadeUpHost own({"10.0.0.1/24", "10.0.1.1/24"}, 1, true);
  const MadeUpHost crossed({"10.0.1.2/24", "10.0.0.2/24"}, 1, true);
  // The ports that NCCL chose may be routed, so they come first unless the user says otherwise.
  CHECK(pairsOf(own, crossed) == Lines{"0-0", "0-1", "1-0", "1-1"});
  own.host.settings.subnetAware = 1;
  CHECK(pairsOf(own, crossed) == Lines{"0-1", "1-0"});
  CHECK(pairsOf(own, {{"10.0.9.2/24", "10.0.1.2/24", "10.0.0.2/24"}, 1, true}) == Lines{"1-1", "0-2"});
  CHECK(pairsOf(own, {{"10.1.0.2/24", "10.1.1.2/24"}, 1, true}).at(0) == "0-0");

  const Lines bonded =
      pairsOf({{"10.0.0.1/24", "10.0.1.1/24"}, 2, true}, {{"10.0.1.2/24", "10.0.0.2/24"}, 2, true});
  CHECK(Lines(bonded.begin(), bonded.begin() + 2) == Lines{"0-1", "1-0"});
}

TEST_CASE("RDMA ports pair by order, before standbys and TCP") {
  const MadeUpHost own({"10.0.0.1/24", "10.0.1.1/24"}, 1, true);
  const MadeUpHost peer({"10.0.0.2/24", "10.0.1.2/24"}, 1, true);
  CHECK(ofRank(Rank::kMember, own, peer) == Lines{"0: rdma0 to 10.0.0.2 rail 0"});
  CHECK(ofRank(Rank::kStandby, own, peer) ==
        Lines{"rdma1 to 10.0.1.2 rail 1", "rdma0 to 10.0.1.2 rail 1", "rdma1 to 10.0.0.2 rail 0"});
  CHECK(ofRank(Rank::kFallback, own, peer) == Lines{"eth0 to 10.0.0.2", "eth1 to 10.0.1.2",
                                                    "any interface to 10.0.0.2",
                                                    "any interface to 10.0.1.2"});
}

TEST_CASE("a bonded RDMA port writes through its peer's window, and may borrow the first port's handshake") {
  const MadeUpHost own({"10.0.0.1/24", "10.0.1.1/24"}, 2, true);
  const MadeUpHost peer({"10.0.0.2/24", "10.0.1.2/24"}, 2, true);
  CHECK(ofRank(Rank::kMember, own, peer) ==
        Lines{"0: rdma0 to 10.0.0.2 rail 0", "1: rdma1 to 10.0.1.2 rail 1", "1: rdma1 to 10.0.0.2 rail 1"});
  for (const Path& path : pathsBetween(own, peer))
    CHECK(path.window == (path.rank == Rank::kFallback ? 0 : path.peerRail));
}

TEST_CASE("dual-stack NICs make one strand each, in the family that the peer has") {
  const MadeUpHost own({"10.0.0.1/24 fd00::1/64", "10.0.1.1/24 fd01::1/64"}, 2);
  CHECK(ofRank(Rank::kMember, own, {{"10.0.0.2/24 fd00::2/64", "10.0.1.2/24 fd01::2/64"}, 2}) ==
        Lines{"0: eth0 to 10.0.0.2", "1: eth1 to 10.0.1.2"});
  CHECK(ofRank(Rank::kMember, own, {{"fd00::2/64", "fd01::2/64"}, 2}) ==
        Lines{"0: eth0 to fd00::2", "1: eth1 to fd01::2"});
}

}  // namespace braid::test
