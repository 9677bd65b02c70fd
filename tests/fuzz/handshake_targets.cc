// A peer's handle and hello, as far as the paths that are planned from them.
#include "tests/fixtures/support/made_up_host.h"
#include "tests/fuzz/socket_pair.h"

namespace braid::fuzz {
namespace {

using test::MadeUpHost;

const std::array<MadeUpHost, 3>& ownHosts() {
  static const std::array<MadeUpHost, 3> hosts{
      MadeUpHost({"10.0.0.1/24"}, 1), MadeUpHost({"10.0.0.1/24 fd00::1/64", "10.0.1.1/24", "10.0.1.3/24"}, 2),
      MadeUpHost({"10.0.0.1/24", "10.0.1.1/24", "fd00::1/64"}, 2, true)};
  return hosts;
}

bool readHandle(std::string_view bytes) {
  const auto raw = Input(bytes).take<Handle>();
  auto handle = Handle::read(&raw);
  if (!handle.ok()) return false;
  require(handle->bulkLanes <= kMaxBulkLanes, "a handle asks for no more lanes than there can be");
  for (const MadeUpHost& own : ownHosts()) {
    for (const Route& route : planRoutes(own.host, 0, handle->listenAddresses)) {
      require(route.destination.port != 0, "a route has a port");
      requirePrintable(route.text());
    }
  }
  return true;
}

Seeds handleSeeds() {
  const RailList railList = MadeUpHost({"10.0.0.2/24 fd00::2/64"}, 1).railList();
  return {encoded(Handle{
      .bulkLanes = 2,
      .listenAddresses = {railList.rails[0].listenAddresses[0], railList.rails[0].listenAddresses[1]}})};
}

void checkPaths(const MadeUpHost& own, const RailList& peer, const std::optional<Path>& first) {
  const std::vector<Path> paths = planPaths(own.host, own.device, peer, first);
  require(paths.size() <= UINT8_MAX, "a path's number fits a byte");
  require(!first || paths.at(0).route.text() == first->route.text(), "the first path stays at the front");
  for (const Path& path : paths) {
    require(path.ownRail < own.device.rails.size() && path.peerRail < peer.count, "a path's rails exist");
    require(path.window < peer.members, "a path's window exists");
  }
}

// The roster leads the input, because most of the rest is text that would take most mutations.
bool readHello(std::string_view bytes) {
  Input input(bytes);
  const MadeUpHost& own = ownHosts()[input.take<uint8_t>() % ownHosts().size()];
  const auto railList = input.take<RailList>();
  auto sent = input.take<Hello>();
  sent.railList = railList;
  const std::string whole = encoded(sent);
  const SocketPair socket;
  HelloReader reader;
  const size_t cut = bytes.size() % whole.size();
  for (const std::string& piece : {whole.substr(0, cut), whole.substr(cut)}) {
    socket.feed(piece);
    if (!reader.read(socket.reading()).ok()) return false;
  }
  const Hello& hello = reader.hello();
  require(reader.isWhole() && encoded(hello) == whole, "a hello arrives as it was sent");
  requirePrintable(hello.failure().message());
  if (const Status agreed = hello.checkTunerDigest({1, "own"}); !agreed.ok())
    requirePrintable(agreed.message());
  if (!hello.railList.isSound()) return false;
  checkPaths(own, hello.railList, std::nullopt);
  checkPaths(own, hello.railList, own.firstPathTo(ownHosts()[0].railList()));
  return true;
}

Seeds helloSeeds() {
  Hello hello{.digest = 2};
  hello.setText("elm (pid 7)");
  const std::string head = encoded(hello).substr(0, offsetof(Hello, text) + 16);
  Seeds seeds;
  for (uint8_t own = 0; own < 3; ++own) {
    const MadeUpHost peer({"10.0.0.2/24 fd00::2/64", "10.0.1.2/24", "10.7.0.2/24"}, own + 1, own == 2);
    seeds.push_back(encoded(own) + encoded(peer.railList()) + (own == 0 ? encoded(hello) : head));
  }
  return seeds;
}

}  // namespace

const Target kHandle{readHandle, handleSeeds};
const Target kHello{readHello, helloSeeds};

}  // namespace braid::fuzz
