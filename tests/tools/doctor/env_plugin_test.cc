// The doctor's view of NCCL_ENV_PLUGIN, and of a host that needs it.
#include "tests/fixtures/support/catch.h"
#include "tests/tools/doctor/test_host.h"

namespace braid::test {
namespace {

constexpr const char* kBridgeBeforeNic = R"sh(
unset NCCL_SOCKET_IFNAME
ip link add br-app up type bridge
ip link add port master br-app up type veth peer name container
ip link add eth0 up type veth peer name cable
ip link set container up
ip link set cable up
ip addr add 172.18.0.1/16 dev br-app
ip addr add 10.1.0.1/24 dev eth0
for try in $(seq 100); do
  [ "$(ip link | grep -cE '(br-app|eth0)[:@].*state UP')" = 2 ] && break
  sleep 0.05
done
)sh";

// Off the library path, and with no other variable of Braid's.
void useEnvPluginAlone(TestHost& testHost) {
  testHost.useNccl("2.28.09");
  std::filesystem::copy_file(testSetting("BRAID_TEST_ENV_PLUGIN"), testHost.at("lib/libnccl-env-braid.so"));
  testHost.environment["NCCL_ENV_PLUGIN"] = testHost.at("lib/libnccl-env-braid.so");
  testHost.setUp += "unset NCCL_NET_PLUGIN NCCL_NET LD_LIBRARY_PATH\n";
}

TEST_CASE("The doctor follows the env plugin as NCCL would", "[doctor]") {
  TestHost testHost;
  useEnvPluginAlone(testHost);
  const Diagnosis on = testHost.diagnose();
  CHECK((on.status == 0 && on.nccl.net && on.nccl.tuner));
  CHECK(on.plugin.path == testHost.at("lib/libnccl-net-braid.so"));
  CHECK(on.about("silent-fallback").empty());
  CHECK_MENTIONS(testHost.diagnose({{"NCCL_ENV_PLUGIN", "Braid"}}).about("env-plugin-not-found"), "error");

  testHost.home.write("lib/libnccl-net-braid.so", "cut short");
  CHECK_MENTIONS(testHost.diagnose().about("env-plugin-broken"), "error");
  testHost.useNccl("2.28.03");
  CHECK_MENTIONS(testHost.diagnose().about("env-plugin-ignored"), "error");
}

TEST_CASE("A dead end before the NIC is reported, and --env or the env plugin passes it", "[doctor]") {
  TestHost testHost;
  testHost.setUp = kBridgeBeforeNic;
  CHECK_MENTIONS(testHost.diagnose().about("bootstrap-dead-end"), "NCCL_SOCKET_IFNAME==eth0");
  const auto linesWith = [&](const Environment& more) {
    const CommandResult result = testHost.run({"--env", "--plugin", testHost.at("lib")}, more);
    CHECK(result.status == 0);
    return result.out;
  };
  CHECK_MENTIONS(linesWith({{"NCCL_BRAID_INSTANCE", "ebmgn9gc.64xlarge"}}),
                 "export NCCL_SOCKET_IFNAME='=eth0'\nexport NCCL_NET_GDR_LEVEL='SYS'\n");
  testHost.home.write("job.conf", "NCCL_SOCKET_IFNAME=br-app");
  CHECK(!mentions(linesWith({{"NCCL_CONF_FILE", testHost.at("job.conf")}}), "IFNAME"));

  useEnvPluginAlone(testHost);
  CHECK(testHost.diagnose().about("bootstrap-dead-end").empty());
}

}  // namespace
}  // namespace braid::test
