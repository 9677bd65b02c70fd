// What the RDMA data path posts, and GPU memory that the CPU may not touch.
#include <sys/mman.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "tests/fixtures/support/scratch_folder.h"
#include "tests/plugin/rdma/stand_in.h"

namespace {

// One file, mapped without access as "GPU memory", and again for the stand-in and the checks.
constexpr size_t kGpuBytes = 4 << 20;
struct {
  int file = -1;
  uint8_t* device = nullptr;
  uint8_t* view = nullptr;
  size_t used = 0;
} gpu;

}  // namespace

extern "C" void* braid_try_host_view(const void* pointer) {
  const size_t offset = reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(gpu.device);
  return gpu.device != nullptr && offset < kGpuBytes ? gpu.view + offset : const_cast<void*>(pointer);
}

namespace braid::test {
namespace {

void makeGpu() {
  gpu.file = memfd_create("gpu", 0);
  EXPECT(ftruncate(gpu.file, kGpuBytes) == 0);
  gpu.device = static_cast<uint8_t*>(mmap(nullptr, kGpuBytes, PROT_NONE, MAP_SHARED, gpu.file, 0));
  gpu.view = static_cast<uint8_t*>(mmap(nullptr, kGpuBytes, PROT_READ | PROT_WRITE, MAP_SHARED, gpu.file, 0));
}

Piece onGpu(const Net& net, const Comm& comm, bool dmaBuf) {
  constexpr size_t kSize = 1 << 20;
  const size_t offset = std::exchange(gpu.used, gpu.used + kSize);
  Piece piece{gpu.device + offset, kSize, nullptr};
  const int file = dup(gpu.file);
  EXPECT((dmaBuf
              ? net->regMrDmaBuf(comm.get(), piece.data, kSize, nccl::kPtrCuda, offset, file, &piece.mhandle)
              : net->regMr(comm.get(), piece.data, kSize, nccl::kPtrCuda, &piece.mhandle)) ==
         Result::kSuccess);
  close(file);  // as NCCL does
  return piece;
}

Piece viewOf(const Piece& piece) {
  return {static_cast<uint8_t*>(braid_try_host_view(piece.data)), piece.size, nullptr};
}

void flush(const Net& net, const Receiver& receiver, Piece piece) {
  void* data = piece.data;
  int size = static_cast<int>(piece.size);
  void* request = &request;
  EXPECT(net->iflush(receiver.get(), 1, &data, &size, &piece.mhandle, &request) == Result::kSuccess);
  if (request != nullptr) receiver.finish(request);
}

// A connection between two GPU buffers, on a host with two ports.
class GpuLink {
 public:
  GpuLink(const std::string& device, bool bonded, bool dmaBuf)
      : net_((useTwoPorts(device, bonded), -1)),
        from_(onGpu(net_, link_.sender, dmaBuf)),
        into_(onGpu(net_, link_.receiver, dmaBuf)) {}

  // Until the flush, it may not show.
  void deliver() {
    viewOf(from_).fill(++seed_);
    link_.finish({link_.sender.send(from_)}, link_.receiver.receive(into_));
  }

  void flush() const { test::flush(net_, link_.receiver, into_); }
  bool shows() const { return viewOf(into_).holds(seed_); }

  void pass() {
    deliver();
    EXPECT(!shows());
    flush();
    EXPECT(shows());
  }

  void passUntil(const std::function<bool()>& condition) {
    await([&] { return pass(), condition(); });
    for (int i = 0; i < 20; ++i) pass();
  }

  void close() {
    net_->deregMr(link_.sender.get(), from_.mhandle);
    net_->deregMr(link_.receiver.get(), into_.mhandle);
    link_.sender.close();
    EXPECT(!logged("so lo to"));
  }

 private:
  static void useTwoPorts(const std::string& device, bool bonded) {
    useDevice(device, {{"STRICT_VERBS_GPU", "both"},
                       {"STRICT_VERBS_COUNT", "2"},
                       {"STRICT_VERBS_MTU", "8500"},
                       {"STRICT_VERBS_NEEDS_FLUSH", "1"},
                       {"NCCL_BRAID_BOND", bonded ? "1" : "0"}});
    makeGpu();
  }

  const Net net_;
  Link link_{net_};
  const Piece from_;
  const Piece into_;
  uint32_t seed_ = 0;
};

}  // namespace

ISOLATED_TEST("GPU memory is offered only as probed, and on eRDMA only where LL128 is safe", "") {
  using Case = std::tuple<const char*, const char*, const char*, const char*, int>;
  forEach({Case{"ib", "none", "1500", "", 1}, Case{"ib", "peermem", "1500", "", 3},
           Case{"roce", "dmabuf", "1500", "", 5}, Case{"erdma-compat", "both", "1400", "", 7},
           Case{"erdma-compat", "both", "1500", "", 7}, Case{"erdma-compat", "both", "1500", "^LL", 1},
           Case{"erdma-standard", "peermem", "1500", "^LL128", 3},
           Case{"erdma-roce", "both", "9000", "Simple,LL", 5},
           Case{"erdma-roce", "peermem", "1500", "Simple;allreduce:LL128", 1},
           Case{"erdma-roce", "peermem", "1500", "allreduce:^LL128", 1}},
          [](const Case& given) {
            const auto [device, memory, mtu, protocols, support] = given;
            useDevice(device, {{"STRICT_VERBS_GPU", memory},
                               {"STRICT_VERBS_MTU", mtu},
                               {"STRICT_VERBS_COUNT", "2"},
                               {"NCCL_PROTO", protocols}});
            EXPECT(propertiesOf(Net()).ptrSupport == support);
            const bool staged = device[0] == 'e' && support == 1;
            EXPECT(timesLogged("set the MTU to 8500 or 1400, or set NCCL_PROTO=^LL128") == (staged ? 1 : 0));
          });
}

ISOLATED_TEST(
    "at an unsafe MTU, eRDMA withholds GPU-direct where NCCL could pick LL128, and still writes in place",
    "") {
  forEach({"far", "near", "linked switches", "topology file", "graph file"}, [](const std::string& place) {
    const ScratchFolder sysfs;
    const std::string gpu =
        place == "near" ? "devices/pci0000:00/0000:00:10.0/0000:01:00.0" : "devices/pci0000:00/0000:01:00.0";
    sysfs.write(gpu + "/vendor", "0x10de");
    sysfs.write(gpu + "/class", "0x030200");
    std::filesystem::create_directories(sysfs.path() / "bus/pci/devices");
    std::filesystem::create_symlink(sysfs.path() / gpu, sysfs.path() / "bus/pci/devices/0000:01:00.0");
    useDevice("erdma-compat", {{"STRICT_VERBS_GPU", "both"}, {"STRICT_VERBS_SYSFS", sysfs.path()}});
    if (place == "linked switches")
      sysfs.write("kernel/pci_switch_link/virtual_switch_links/0000:00:10.0", "0000:01:00.0");
    if (place.ends_with("file"))
      setenv(place == "graph file" ? "NCCL_GRAPH_FILE" : "NCCL_TOPO_FILE", "given.xml", 1);
    const Net net;
    EXPECT(propertiesOf(net).ptrSupport == (place == "far" ? 7 : 1));
    EXPECT(logged("eRDMA can corrupt LL128") == (place != "far"));
    Link link(net);
    const uint64_t probes = counter("writes_with_imm");
    link.pass(100'000);
    EXPECT(counter("writes_with_imm") - probes == (place == "graph file" ? 0 : 1));
    link.sender.close();
  });
}

ISOLATED_TEST("flushes return at once, several at a time, and outlive a fault of the port's own queue pair",
              "") {
  useDevice("ib", {{"STRICT_VERBS_GPU", "peermem"}, {"STRICT_VERBS_NEEDS_FLUSH", "1"}});
  makeGpu();
  const Net net;
  Link link(net);
  Piece into = onGpu(net, link.receiver, false).part(0, kLarge);
  for (const bool breaks : {false, true}) {
    link.finish({link.sender.send(link.sender.allocate(kLarge).fill(breaks ? 2 : 1))},
                link.receiver.receive(into));
    if (breaks) standInCall<void()>("strict_verbs_break_queue_pairs")();
    std::array<void*, 8> requests{};
    for (void*& request : requests) {
      void* data = into.data;
      int size = kLarge;
      EXPECT(net->iflush(link.receiver.get(), 1, &data, &size, &into.mhandle, &request) == Result::kSuccess);
      EXPECT(breaks || request != nullptr);
    }
    for (void* request : requests) {
      if (request != nullptr) link.receiver.finish(request);
    }
    EXPECT(viewOf(into).holds(breaks ? 2 : 1));
  }
  net->deregMr(link.receiver.get(), into.mhandle);
  link.sender.close();
}

// Stock posts a grant, a write, its immediate and the flush's read.
ISOLATED_TEST("a large message between GPUs costs the NIC no more than on stock, with its flush", "[plain]") {
  useDevice("ib", {{"STRICT_VERBS_GPU", "peermem"}});
  makeGpu();
  const Net net;
  Link link(net);
  const Piece from = onGpu(net, link.sender, false).part(0, 512 << 10);
  const Piece into = onGpu(net, link.receiver, false).part(0, 512 << 10);
  const auto pass = [&] {
    link.finish({link.sender.send(from)}, link.receiver.receive(into));
    flush(net, link.receiver, into);
  };
  expectCostOfEach(pass, {4, 3, 1, 3});
  net->deregMr(link.sender.get(), from.mhandle);
  net->deregMr(link.receiver.get(), into.mhandle);
  link.sender.close();
}

ISOLATED_TEST("a small message that cannot be placed in GPU memory is an error, and no hang", "[faults]") {
  useDevice("ib", {{"STRICT_VERBS_GPU", "peermem"}});
  makeGpu();
  const Net net;
  Link link(net);
  const Piece from = link.sender.allocate(kSmall);
  Piece into = onGpu(net, link.receiver, false).part(0, kSmall);
  into.data += 2 << 20;  // beyond its registration, so the NIC refuses it as it would behind an IOMMU
  // Its grant waits for the first poll, so the message goes eagerly.
  void* receive = link.receiver.receive(into);
  (void)link.sender.test(link.sender.send(from));
  EXPECT(link.receiver.errorOf(receive) != Result::kSuccess);
}

ISOLATED_TEST("GPU memory is never compressed, at either end", "") {
  useDevice("ib", {{"STRICT_VERBS_GPU", "peermem"}, {"NCCL_BRAID_COMPRESS", "1"}});
  makeGpu();
  const Net net;
  Link link(net);
  const std::array sources{link.sender.allocate(kLarge), onGpu(net, link.sender, false).part(0, kLarge)};
  const std::array targets{onGpu(net, link.receiver, false).part(0, kLarge), link.receiver.allocate(kLarge)};
  for (size_t turn = 0; turn < 20; ++turn) {
    std::fill_n(viewOf(sources[turn % 2]).data, kLarge, 0);
    link.finish({link.sender.send(sources[turn % 2])}, link.receiver.receive(targets[turn % 2]));
  }
  net->deregMr(link.sender.get(), sources[1].mhandle);
  net->deregMr(link.receiver.get(), targets[0].mhandle);
  link.sender.close();
  EXPECT(!logged("compressed to"));
}

ISOLATED_TEST("messages pass between every mix of host and GPU memory, and show after the flush",
              "[trap11]") {
  forEach({"ib", "roce", "erdma-compat", "erdma-standard"}, [](const std::string& device) {
    useDevice(
        device,
        {{"STRICT_VERBS_GPU", "both"}, {"STRICT_VERBS_MTU", "8500"}, {"STRICT_VERBS_NEEDS_FLUSH", "1"}});
    makeGpu();
    const Net net;
    Link link(net);
    const bool dmaBuf = device == "roce" || device == "erdma-standard";
    const std::array sources{link.sender.allocate(kLarge), onGpu(net, link.sender, dmaBuf)};
    const std::array targets{link.receiver.allocate(kLarge), onGpu(net, link.receiver, dmaBuf)};
    uint32_t seed = 0;
    for (const size_t size : {size_t{0}, size_t{16}, kSmall, size_t{4096}, size_t{4097}, kLarge}) {
      for (int mix = 0; mix < 8; ++mix) {
        const Piece from = sources[mix & 1].part(0, size);
        const Piece into = targets[mix >> 1 & 1].part(0, size);
        viewOf(from).fill(++seed);
        void* send = link.sender.send(from);
        const bool sent =
            (mix & 4) != 0 && (link.sender.test(send) || link.sender.test(send));  // before its receive
        EXPECT(link.finish(sent ? std::vector<void*>{} : std::vector{send}, link.receiver.receive(into))[0] ==
               static_cast<int>(size));
        if (into.data == targets[1].data && size == kLarge) EXPECT(!viewOf(into).holds(seed));
        flush(net, link.receiver, into);
        EXPECT(viewOf(into).holds(seed));
      }
    }
    net->deregMr(link.sender.get(), sources[1].mhandle);
    net->deregMr(link.receiver.get(), targets[1].mhandle);
    link.sender.close();
  });
}

ISOLATED_TEST("a bond writes GPU memory through both ports, and flushes both", "[faults]") {
  forEach({"ib", "erdma-compat"}, [](const std::string& device) {
    GpuLink link(device, true, device == "ib");
    // One write carries a whole message until there are bulk lanes.
    link.passUntil([&, before = uint64_t{0}]() mutable {
      const uint64_t writes = counter("writes") + counter("writes_with_imm");
      return writes - std::exchange(before, writes) >= 8 && counter("live_qps") >= (device == "ib" ? 8 : 20);
    });
    link.deliver();
    const uint64_t reads = counter("reads");
    link.flush();
    EXPECT(link.shows() && counter("reads") - reads >= 2 && warningsSinceStart() == 0);
    link.close();
  });
}

ISOLATED_TEST("GPU memory moves to another port and back, and never to TCP", "[faults]") {
  forEach({0, 1, 2, 3}, [](int variant) {
    GpuLink link("roce", (variant & 1) != 0, (variant & 2) != 0);
    link.pass();
    // The second port has to flush before the connection has moved. That breaks the first one's loopback.
    setPort(0, false);
    link.flush();
    link.passUntil([] { return logged("lost mlx5_0"); });
    // What came through the second port shows, though the connection has gone back to the first.
    link.deliver();
    setPort(0, true);
    await([] { return logged("mlx5_0 to 127.0.0.1 works again"); });
    link.flush();
    EXPECT(link.shows());
    link.pass();

    for (const int port : {0, 1}) setPort(port, false);
    const size_t resumptions = timesLogged("resumed receiving");
    const std::jthread repair([] {
      usleep(700'000);
      setPort(1, true);
    });
    link.pass();
    EXPECT(timesLogged("resumed receiving") > resumptions);
    link.close();
  });
}

ISOLATED_TEST("a small message for a granted GPU buffer takes one write, not the loopback", "") {
  useDevice("ib", {{"STRICT_VERBS_GPU", "peermem"}});
  makeGpu();
  const Net net;
  Link link(net);
  for (int i = 0; i < 20; ++i) link.pass(16);
  const Piece into = onGpu(net, link.receiver, false).part(0, kSmall);
  // On a busy machine the grant may be late, or the watchdog may read.
  await([&] {
    void* receive = link.receiver.receive(into);
    EXPECT(!link.receiver.test(receive));
    usleep(200'000);
    const uint64_t reads = counter("reads");
    link.finish({link.sender.send(link.sender.allocate(kSmall).fill(1))}, receive);
    EXPECT(viewOf(into).holds(1));
    return counter("reads") == reads;
  });
  net->deregMr(link.receiver.get(), into.mhandle);
  link.sender.close();
}

ISOLATED_TEST("equal ranges share a registration until the last lets go, and closing frees every object",
              "[trap12]") {
  useDevice("ib");
  const Net net;
  const uint64_t regions = counter("live_mrs");
  {
    std::array<Link, 2> links{Link(net), Link(net)};
    const Piece pool = links[0].sender.allocate(kLarge);
    const uint64_t registrations = counter("registrations");
    Piece again = pool.fill(3);
    EXPECT(net->regMr(links[1].sender.get(), pool.data, pool.size, nccl::kPtrHost, &again.mhandle) ==
           Result::kSuccess);
    EXPECT(counter("registrations") == registrations);
    const Piece into = links[1].receiver.allocate(kLarge);
    links[1].finish({links[1].sender.send(again)}, links[1].receiver.receive(into));
    EXPECT(net->deregMr(links[1].sender.get(), again.mhandle) == Result::kSuccess);
    const Piece other = links[0].receiver.allocate(kLarge);
    links[0].finish({links[0].sender.send(pool)}, links[0].receiver.receive(other));
    EXPECT(into.holds(3) && other.holds(3));
    links[1].sender.close();
  }
  await([&] { return counter("live_mrs") == regions && counter("live_qps") == 0; });
}

ISOLATED_TEST("after a burst, small messages go inline without grants, and a batch shares one request", "") {
  useDevice("erdma-compat");
  const Net net;
  Link link(net);
  const auto counts = [] { return std::array{counter("sends"), counter("inline"), counter("doorbells")}; };
  const Piece from = link.sender.allocate(64);
  const Piece into = link.receiver.allocate(64);
  for (int burst = 0; burst < 4; ++burst) {
    std::vector<void*> sends(8);
    for (void*& send : sends) send = link.sender.send(from);
    for (void* send : sends) link.finish({send}, link.receiver.receive(into));
  }
  auto before = counts();
  for (int i = 0; i < 64; ++i) link.finish({link.sender.send(from)}, link.receiver.receive(into));
  // The rest return credits.
  EXPECT(counts()[2] - before[2] <= 64 + 16 && counts()[1] - before[1] >= 64);

  before = counts();
  std::vector<void*> sends(8);
  for (void*& send : sends) send = link.sender.send(from);
  for (void* send : sends) link.sender.finish(send);
  EXPECT(counts()[0] - before[0] <= 3 && counts()[2] - before[2] <= 3);
  link.sender.close();
}

ISOLATED_TEST("a write is announced by an immediate where the device can, and staged data is never written",
              "") {
  forEach({"immediate", "no immediate", "staged"}, [](const std::string& way) {
    useDevice("erdma-standard", {{"STRICT_VERBS_MTU", way == "staged" ? "1500" : "8500"}});
    if (way == "staged") setenv("NCCL_PROTO", "LL128", 1);
    if (way == "no immediate") setenv("STRICT_VERBS_FAULT", "no-immediate", 1);
    const Net net;
    Link link(net);
    const uint64_t probes = counter("writes_with_imm");
    link.pass(100'000);
    EXPECT(counter("writes_with_imm") - probes == (way == "immediate" ? 1 : 0));
    // Reports are the only writes that go inline.
    EXPECT(counter("writes") - counter("inline_writes") == (way == "no immediate" ? 1 : 0));
    link.pass((9 << 20) + 5);  // more than one write carries
    link.sender.close();
  });
}

ISOLATED_TEST("a failed completion is told in words, with peer and device", "") {
  useDevice("ib", {{"STRICT_VERBS_FAULT", "completion-error:4"}});
  const Net net;
  Link link(net);
  EXPECT(link.sender.errorOf(link.sender.send(link.sender.allocate(kSmall))) == Result::kRemoteError);
  EXPECT(logged("(pid " + std::to_string(getpid()) + ")") &&
         logged("over ib on mlx5_0 failed: an RDMA operation ended with"));
  EXPECT(logged("vendor error 0x") && logged("the peer's NIC refused the memory access"));
  EXPECT(link.receiver.errorOf(link.receiver.receive(link.receiver.allocate(kSmall))) ==
         Result::kRemoteError);
}

}  // namespace braid::test
