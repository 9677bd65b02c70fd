// A peer's handle and hello, as far as the paths that are planned from them, and its control socket.
#include "plugin/core/peer/control_socket.h"
#include "tests/fixtures/support/made_up_host.h"
#include "tests/fuzz/target.h"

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

// Gives its bytes in two pieces.
class FedSocket final : public Socket {
 public:
  explicit FedSocket(std::string_view bytes) : rest_(bytes), piece_(bytes.size() % 700 + 1) {}

  Result<size_t> receive(std::span<std::byte> room) override {
    const size_t size = std::min({room.size(), rest_.size(), std::exchange(piece_, SIZE_MAX)});
    rest_.copy(reinterpret_cast<char*>(room.data()), size);
    rest_.remove_prefix(size);
    return size;
  }
  Result<size_t> send(std::span<const std::byte> bytes) override { return bytes.size(); }
  Health health(bool /*probing*/) override { return {}; }
  bool isAcknowledged() override { return true; }
  void resetOnClose() override {}
  Fd release() override { return {}; }

 private:
  std::string_view rest_;
  size_t piece_;
};

bool readHello(std::string_view bytes) {
  const MadeUpHost& own = ownHosts()[bytes.empty() ? 0 : static_cast<uint8_t>(bytes[0]) % ownHosts().size()];
  // Most of a hello is padding, which would take most mutations.
  std::string padded(bytes.substr(std::min<size_t>(bytes.size(), 1)));
  padded.resize(std::max(padded.size(), Hello::kMinBytes));
  FedSocket socket(padded);
  HelloReader reader;
  auto whole = reader.read([&](std::span<std::byte> room) { return socket.receive(room); });
  if (!whole.ok() || !*whole) return false;
  const Hello& hello = *reader.hello();
  requirePrintable(hello.name + hello.tuner.summary + (hello.failure.ok() ? "" : hello.failure.message()));
  if (!hello.railList.isSound()) return false;
  checkPaths(own, hello.railList, std::nullopt);
  checkPaths(own, hello.railList, own.firstPathTo(ownHosts()[0].railList()));
  return true;
}

Seeds helloSeeds() {
  Seeds seeds;
  for (uint8_t own = 0; own < 3; ++own) {
    const MadeUpHost peer({"10.0.0.2/24 fd00::2/64", "10.0.1.2/24", "10.7.0.2/24"}, own + 1, own == 2);
    const std::vector<std::byte> bytes =
        Hello{.railList = peer.railList(), .tuner = {2, "no rules"}, .name = "elm (pid 7)"}.encode();
    seeds.push_back(encoded(own) + std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  return seeds;
}

// Each packet gets a buffer of its exact size, for the sanitizer.
struct PacketSink final : LaneSink {
  bool wantsMore() const override { return true; }
  Result<std::byte*> placePacket(const Label& /*label*/, uint32_t size) override {
    require(size <= kMaxControlBytes, "a packet on a return lane is small");
    return (packet = std::vector<std::byte>(size)).data();
  }
  Status packetLanded(const Label& /*label*/, uint32_t /*size*/) override { return {}; }
  std::byte* locateChunk(uint16_t /*slot*/, uint32_t /*offset*/, uint32_t /*size*/) override {
    return nullptr;
  }
  Status chunkLanded(uint16_t /*slot*/, uint32_t /*size*/) override { return {}; }

  std::vector<std::byte> packet;
};

bool readControlSocket(std::string_view bytes) {
  const auto control = std::make_shared<ControlSocket>(std::make_unique<FedSocket>(bytes), 1, Duration());
  const std::array lanes{control->openReader(), control->openReader()};
  PacketSink sink;
  bool good = true;
  for (int round = 0; round < 3; ++round) {
    for (const auto& lane : lanes) good &= lane->poll(sink).code() != Code::kMalformed;
  }
  return good;
}

Seeds controlSeeds() {
  using Header = wire::ControlHeader;
  return {encoded(Header{1, Header::Kind::kJoined}) + encoded(Header{1, Header::Kind::kPacket, 4}) + "abcd" +
          encoded(Header{2, Header::Kind::kPacket})};
}

}  // namespace

const Target kHandle{readHandle, handleSeeds};
const Target kHello{readHello, helloSeeds};
const Target kControl{readControlSocket, controlSeeds};

}  // namespace braid::fuzz
