// The metrics and flight records that the built library writes.
#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/fixtures/support/namespaces.h"
#include "tests/fixtures/support/scratch_folder.h"
#include "tests/plugin/recorder/recorded_files.h"

namespace braid::test {
namespace {

namespace fs = std::filesystem;

std::string prefixOfThisHost() {
  std::array<char, 65> host{};
  gethostname(host.data(), host.size() - 1);
  return std::string("braid-") + host.data() + "-";
}

ptrdiff_t recordsIn(const fs::path& folder) {
  return std::ranges::count(fs::directory_iterator(folder), ".json",
                            [](const auto& entry) { return entry.path().extension(); });
}

void expectOneWarningAndTraffic(const std::string& cause) {
  const Net net;
  for (int i = 0; i < 3; ++i) {
    Link link(net);
    link.pass(kLarge);
    link.sender.close();
    await([] { return logged("going on without metrics"); });
  }
  EXPECT(timesLogged("WARN") == 1 && logged(cause) && logged("NCCL_BRAID_METRICS_DIR"));
}

}  // namespace

ISOLATED_TEST("the metrics count what happened, and promtool accepts them", "") {
  becomeHost();
  const ScratchFolder scratch;
  const fs::path folder = scratch.path() / "made" / "on demand";
  setenv("NCCL_BRAID_METRICS_DIR", folder.c_str(), 1);
  setenv("NCCL_BRAID_PORT_RANGE", "40000", 1);
  setenv("RANK", "7\"\n\\", 1);
  const Net net;
  {
    Link link(net);
    for (int i = 0; i < 400; ++i) link.pass(kSmall);
    shell("bash -c 'echo hello > /dev/tcp/127.0.0.1/40000'");
    await([] { return logged("dropped an unknown caller"); });
    shell(
        "nft 'add table inet f; add chain inet f c { type filter hook input priority 0; };"
        "add rule inet f c tcp dport 40000 tcp flags & psh == psh numgen inc mod 1000000 0 reject with tcp "
        "reset;"
        "add rule inet f c tcp dport 40000 meta length gt 20000 numgen inc mod 1000000 3 drop'");
    for (int i = 0; i < 4; ++i) link.pass(kLarge);
    link.sender.close();
  }
  std::string metrics;
  await([&] { return figureIn(metrics = textEndingIn(folder, ".prom"), "connections", "receive") == 0; });
  for (const char* direction :
       {R"(device="lo",transport="socket",direction="send")", R"(direction="receive")"}) {
    EXPECT(figureIn(metrics, "bytes_total", direction) == 400 * kSmall + 4 * kLarge);
    EXPECT(figureIn(metrics, "messages_total", direction) == 404);
    EXPECT(figureIn(metrics, "request_duration_seconds_count", direction) == 4);
    EXPECT(figureIn(metrics, "request_duration_seconds_sum", direction) > 0);
    EXPECT(figureIn(metrics, "reconnects_total", direction) >= 1 &&
           figureIn(metrics, "failures_total", direction) == 0);
  }
  EXPECT(figureIn(metrics, "retransmits_total", "send") >= 1 &&
         figureIn(metrics, "rejected_strangers_total") == 1);
  EXPECT(has(metrics, R"(rank="7\"?\\")"));
  await([&] { return fileEndingIn(folder, ".new").empty(); });
  const CommandResult checked =
      runCommand({"sh", "-c", R"("$0" check metrics < "$1")", testSetting("BRAID_TEST_PROMTOOL"),
                  fileEndingIn(folder, ".prom")});
  expect(checked.status == 0, (checked.out + checked.err).c_str(), __FILE__, __LINE__);

  // The dashboard and the alerts ask only for series and labels that are there.
  const std::string queries = textEndingIn(testSetting("BRAID_TEST_DASHBOARDS"), "grafana-dashboard.json") +
                              textEndingIn(testSetting("BRAID_TEST_DASHBOARDS"), "prometheus-alerts.yml");
  size_t names = 0;
  for (size_t start = 0; (start = queries.find("braid_", start + 1)) != std::string::npos; ++names) {
    const std::string name =
        queries.substr(start, queries.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", start) - start);
    expect(
        has(metrics, "\n" + name + "{") || has(metrics, "# TYPE " + name + " ") || has(metrics, name + "=\""),
        name.c_str(), __FILE__, __LINE__);
  }
  EXPECT(names >= 10);
}

ISOLATED_TEST("a folder that cannot be made costs one warning", "") {
  const ScratchFolder scratch;
  scratch.write("file", "");
  setenv("NCCL_BRAID_METRICS_DIR", (scratch.path() / "file" / "below").c_str(), 1);
  expectOneWarningAndTraffic("Not a directory");
}

ISOLATED_TEST("a full folder costs one warning, and holds no half-written file", "") {
  becomeHost();
  const ScratchFolder scratch;
  EXPECT(unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
  EXPECT(mount("none", scratch.path().c_str(), "tmpfs", 0, "size=4k") == 0);
  scratch.write("filler", std::string(4000, 'x'));
  setenv("NCCL_BRAID_METRICS_DIR", scratch.path().c_str(), 1);
  expectOneWarningAndTraffic("No space left");
  await([&] { return std::distance(fs::directory_iterator(scratch.path()), {}) == 1; });
  umount2(scratch.path().c_str(), MNT_DETACH);
}

ISOLATED_TEST("old files of this host go, and nobody else's", "") {
  const ScratchFolder scratch;
  const std::string own = prefixOfThisHost();
  const std::vector<std::string> kept{"braid-elsewhere-1.prom", "node.prom", own + "2-3.prom",
                                      own + "4.notes", own + "5.abc.prom"};
  std::vector<std::string> old = kept;
  old.push_back(own + "1.prom");
  old.push_back(own + "1.0123456789ab.prom");
  for (int pid = 1; pid <= 300; ++pid)
    old.push_back(own + std::to_string(pid) + (pid % 2 == 0 ? "" : ".0123456789ab") + ".error.json");
  for (const std::string& name : old) {
    scratch.write(name, "");
    fs::last_write_time(scratch.path() / name, fs::file_time_type::clock::now() - 2h);
  }
  setenv("NCCL_BRAID_METRICS_DIR", scratch.path().c_str(), 1);
  const Net net;
  Link(net).pass(kSmall);
  await([&] { return !fileEndingIn(scratch.path(), ".routine.json").empty(); });
  EXPECT(!fs::exists(scratch.path() / (own + "1.prom")) &&
         !fs::exists(scratch.path() / (own + "1.0123456789ab.prom")));
  for (const std::string& name : kept) EXPECT(fs::exists(scratch.path() / name));
  EXPECT(recordsIn(scratch.path()) == 257);
}

ISOLATED_TEST("recent records stay, however many processes have this host's name", "") {
  const ScratchFolder scratch;
  for (int pid = 1; pid <= 300; ++pid)
    scratch.write(prefixOfThisHost() + std::to_string(pid) + ".0123456789ab.error.json", "");
  setenv("NCCL_BRAID_METRICS_DIR", scratch.path().c_str(), 1);
  const Net net;
  Link(net).pass(kSmall);
  await([&] { return !fileEndingIn(scratch.path(), ".routine.json").empty(); });
  EXPECT(recordsIn(scratch.path()) == 301);
}

ISOLATED_TEST(
    "with no folder set, only a stall or an error leaves a record, and report names the killed peer", "") {
  const ScratchFolder scratch;
  const fs::path folder = scratch.path() / ("braid-" + std::to_string(geteuid()));
  setenv("TMPDIR", scratch.path().c_str(), 1);
  setenv("NCCL_BRAID_PEER_TIMEOUT", "10", 1);  // a stall takes half, and must not come before the death
  Child peer([](const Channel& parent) {
    const Net net;
    Sender sender(net, connectThrough(net, parent));
    sender.finish(sender.send(sender.allocate(kSmall), 5));
    parent.hear();
    sender.finish(sender.send(sender.allocate(kSmall), 5));
    pause();
  });
  const std::string name = "(pid " + std::to_string(peer.pid()) + ")";
  const Net net;
  Receiver receiver(net, acceptThrough(net, peer));
  const Piece into = receiver.allocate(kSmall);
  receiver.finish(receiver.receive(into, 5));
  EXPECT(!fs::exists(folder));

  void* request = receiver.receive(into, 5);
  await([&] {
    return has(textEndingIn(folder, ".stall.json"),
               R"("state": "stalled", "waiting_for": "the peer to send")");
  });
  await([] { return logged("a request has waited over 5 s"); });
  EXPECT(timesLogged("WARN") == 1 && fs::status(folder).permissions() == fs::perms::owner_all);
  peer.tell();
  receiver.finish(request);

  peer.kill();
  EXPECT(receiver.errorOf(receiver.receive(into, 5)) == Result::kRemoteError);
  await([&] { return has(textEndingIn(folder, ".error.json"), R"("state": "failed")"); });
  EXPECT(fileEndingIn(folder, ".prom").empty());
  const CommandResult report = runCommand({testSetting("BRAID_TEST_COMMAND"), "report", folder});
  expect(report.status == 0 && report.out.starts_with("Likely culprit: rank 5 on ") &&
             has(report.out, name + "\n  It left without"),
         report.out.c_str(), __FILE__, __LINE__);
}

}  // namespace braid::test
