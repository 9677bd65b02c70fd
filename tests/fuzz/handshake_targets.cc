// A peer's handle and greeting, as far as the paths that are planned from them.
#include "tests/fuzz/socket_pair.h"
#include "tests/fixtures/support/made_up_host.h"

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
  require(handle->bulkLanes <= kMostBulkLanes, "a handle asks for no more lanes than there can be");
  for (const MadeUpHost& own : ownHosts()) {
    for (const Route& route : planRoutes(own.host, 0, handle->doors)) {
      require(route.destination.port != 0, "a route has a port");
      requirePrintable(route.text());
    }
  }
  return true;
}

Seeds handleSeeds() {
  const Roster roster = MadeUpHost({"10.0.0.2/24 fd00::2/64"}, 1).roster();
  return {encoded(Handle{.bulkLanes = 2, .doors = {roster.rails[0].doors[0], roster.rails[0].doors[1]}})};
}

void checkPaths(const MadeUpHost& own, const Roster& peer, const std::optional<Path>& first) {
  const std::vector<Path> paths = planPaths(own.host, own.device, peer, first);
  require(paths.size() <= UINT8_MAX, "a path's number fits a byte");
  require(!first || paths.at(0).route.text() == first->route.text(), "the first path stays at the front");
  for (const Path& path : paths) {
    require(path.ownRail < own.device.rails.size() && path.peerRail < peer.count, "a path's rails exist");
    require(path.window < peer.members, "a path's window exists");
  }
}

// The roster leads the input, because most of the rest is text that would take most mutations.
bool readGreeting(std::string_view bytes) {
  Input input(bytes);
  const MadeUpHost& own = ownHosts()[input.take<uint8_t>() % ownHosts().size()];
  const auto roster = input.take<Roster>();
  auto sent = input.take<Greeting>();
  sent.roster = roster;
  const std::string whole = encoded(sent);
  const SocketPair socket;
  GreetingReader reader;
  const size_t cut = bytes.size() % whole.size();
  for (const std::string& piece : {whole.substr(0, cut), whole.substr(cut)}) {
    socket.feed(piece);
    if (!reader.read(socket.reading()).ok()) return false;
  }
  const Greeting& greeting = reader.greeting();
  require(reader.isWhole() && encoded(greeting) == whole, "a greeting arrives as it was sent");
  requirePrintable(greeting.failure().message());
  if (const Status agreed = greeting.checkAgreement({1, "own"}); !agreed.ok())
    requirePrintable(agreed.message());
  if (!greeting.roster.isSound()) return false;
  checkPaths(own, greeting.roster, std::nullopt);
  checkPaths(own, greeting.roster, own.firstPathTo(ownHosts()[0].roster()));
  return true;
}

Seeds greetingSeeds() {
  Greeting greeting{.digest = 2};
  greeting.setText("elm (pid 7)");
  const std::string head = encoded(greeting).substr(0, offsetof(Greeting, text) + 16);
  Seeds seeds;
  for (uint8_t own = 0; own < 3; ++own) {
    const MadeUpHost peer({"10.0.0.2/24 fd00::2/64", "10.0.1.2/24", "10.7.0.2/24"}, own + 1, own == 2);
    seeds.push_back(encoded(own) + encoded(peer.roster()) + (own == 0 ? encoded(greeting) : head));
  }
  return seeds;
}

}  // namespace

const Target kHandle{readHandle, handleSeeds};
const Target kGreeting{readGreeting, greetingSeeds};

}  // namespace braid::fuzz
