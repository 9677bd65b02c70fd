// Stock NCCL fuses two NICs of a namespace.
#include "tests/system/nccl/try_command.h"

namespace braid::test {
namespace {

// In a namespace with two NICs that are on no PCI bus.
CommandResult tryOnTwoNics(const std::string& settings, std::vector<std::string> arguments) {
  const std::string host =
      "set -e; PATH=$PATH:/usr/sbin:/sbin; ip link set lo up;"
      "for i in 0 1; do ip link add eth$i up type veth peer name far$i; ip link set far$i up;"
      "ip addr add 10.0.$i.1/24 dev eth$i; done;"
      "for i in 0 1; do until ip link show eth$i | grep -q 'state UP'; do sleep 0.02; done; done;"
      "exec env " +
      settings + " \"$@\"";
  arguments.insert(arguments.begin(), {"unshare", geteuid() == 0 ? "-n" : "-rn", "sh", "-c", host, "sh"});
  return runCommand(arguments, {}, std::chrono::seconds(180));
}

}  // namespace

TEST_CASE("a graph file that stock wrote for two TCP NICs works over Braid", "[lifecycle][fusion]") {
  const ScratchFolder folder;
  const std::string graph = "_FILE=" + (folder.path() / "graph.xml").string();
  const std::string run = "-b 1M -e 1M -n 1 -w 0";
  REQUIRE(tryOnTwoNics("NCCL_SOCKET_IFNAME=eth NCCL_GRAPH_DUMP" + graph, tryArguments(run + " --net stock"))
              .status == 0);
  requireRightOverBraid(tryOnTwoNics("NCCL_SOCKET_IFNAME=eth NCCL_GRAPH" + graph, tryArguments(run)));
}

TEST_CASE("stock NCCL runs on a device that it has fused", "[lifecycle][fusion]") {
  // Unasked, NCCL fuses all NICs that are on no PCI bus. --nics puts them on one.
  const auto [setting, options] = GENERATE(table<std::string, std::string>({
      {"", ""},
      {"NCCL_NET_FORCE_MERGE=eth0,eth1", " -g 2 --nics eth0,eth1 --check recreate"},
  }));
  CAPTURE(setting);
  const ScratchFolder logs;
  requireRightOverBraid(
      tryOnTwoNics("NCCL_BRAID_IFNAME=eth " + setting,
                   tryArguments("-b 1M -e 1M -n 1 -w 0" + options, {"--logs", logs.path()})));

  std::string log;
  for (const auto& file : std::filesystem::recursive_directory_iterator(logs.path())) {
    if (file.is_regular_file()) log += contentsOf(file.path());
  }
  CHECK_THAT(log, Mentions("connections on eth0+eth1 are striped") && Mentions("via NET/Braid/2"));
  CHECK_THAT(log, !Mentions("via NET/Braid/0"));
}

}  // namespace braid::test
