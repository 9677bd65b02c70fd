// Variables, nccl.conf, and what NCCL would load.
#include "plugin/base/config/settings.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/tools/doctor/test_host.h"
#include "tools/common/locate.h"
#include "tools/common/nccl_library.h"

namespace braid::test {

TEST_CASE("The doctor follows each release's search for plugins", "[doctor]") {
  const TestHost testHost;
  std::filesystem::copy_file(testSetting("BRAID_TEST_OTHER_PLUGIN"), testHost.at("lib/libnccl-net-other.so"));
  const std::string path = testHost.at("lib/libnccl-net-braid.so");
  struct Row {
    std::string release, netPlugin, tunerPlugin;
    bool net, tuner;
  };
  for (const Row& row : std::vector<Row>{{"2.18.05", "braid", "", true, false},
                                         {"2.20.05", "braid", "", true, false},
                                         {"2.20.05", "braid", "braid", true, false},
                                         {"2.20.05", "braid", "libnccl-tuner-braid.so", true, true},
                                         {"2.20.05", path, "", false, false},
                                         {"2.21.05", path, "", true, true},
                                         {"2.26.02", "absent,braid", "", false, false},
                                         {"2.27.03", path, "", false, false},
                                         {"2.27.05", path, "none", true, true},
                                         {"2.28.09", "braid", "none", true, false},
                                         {"2.28.09", "absent,other,braid", "", true, true},
                                         {"2.28.09", "other", "braid", false, true},
                                         {"2.28.09", "", "", false, false}}) {
    INFO(row.release << " " << row.netPlugin << " " << row.tunerPlugin);
    testHost.useNccl(row.release);
    const Diagnosis diagnosis =
        testHost.diagnose({{"NCCL_NET_PLUGIN", row.netPlugin}, {"NCCL_TUNER_PLUGIN", row.tunerPlugin}});
    CHECK(diagnosis.nccl.net == row.net);
    CHECK(diagnosis.nccl.tuner == row.tuner);
    CHECK(diagnosis.status == (row.net ? 0 : 1));
    CHECK(diagnosis.about("tuner-not-loaded").empty() == (row.tuner || !row.net));
  }
}

TEST_CASE("The doctor knows on which releases a net plugin costs GIN", "[doctor]") {
  TestHost testHost;
  testHost.useNccl("2.28.09");
  CHECK_MENTIONS(testHost.diagnose().about("gin-off"), "note: NCCL 2.28.9");
  testHost.useVerbs("ib");
  CHECK(testHost.diagnose({{"NCCL_NET_PLUGIN", "none"}}).about("gin-off").empty());
  for (const auto& [release, off] :
       {std::pair{"2.28.03", false}, {"2.28.07", true}, {"2.29.03", true}, {"2.29.07", false}}) {
    INFO(release);
    testHost.useNccl(release);
    CHECK(testHost.diagnose().about("gin-off").starts_with("warning: ") == off);
  }
  testHost.useNccl("2.28.09");
  CHECK_MENTIONS(testHost.diagnose({{"NCCL_BRAID_TRANSPORT", "socket"}}).about("gin-off"), "warning");
}

TEST_CASE("The doctor says why NCCL would not use Braid", "[doctor]") {
  TestHost testHost;
  CHECK_MENTIONS(testHost.diagnose({{"NCCL_NET_PLUGIN", "none"}}).about("plugin-not-selected"), "PAI");
  CHECK_MENTIONS(testHost.diagnose({{"NCCL_NET_PLUGIN", "Braid"}}).about("plugin-not-found"), "did you mean");
  CHECK_MENTIONS(testHost.diagnose({{"NCCL_NET", "IB"}}).about("plugin-bypassed"), "error: NCCL_NET=IB");
  CHECK_MENTIONS(
      testHost.diagnose({}, {"--nccl", testSetting("BRAID_TEST_OTHER_PLUGIN")}).about("nccl-not-found"),
      "is not NCCL");
  CHECK_MENTIONS(
      testHost.diagnose({}, {"--plugin", testSetting("BRAID_TEST_OTHER_PLUGIN")}).about("plugin-broken"),
      "the plugin 'Other'");
  std::ofstream(testHost.at("lib/libnccl-net-braid.so"), std::ios::app) << "another build";
  CHECK_MENTIONS(testHost.diagnose().about("plugin-other-copy"), testHost.at("lib"));
  testHost.useNccl("2.16.05");
  CHECK_MENTIONS(testHost.diagnose().about("nccl-too-old"), "error");

  testHost.useNccl("2.28.09");
  testHost.setUp = "unset NCCL_NET_PLUGIN NCCL_NET";
  const Diagnosis unset = testHost.diagnose();
  CHECK(unset.status == 0);
  CHECK_MENTIONS(unset.about("plugin-not-selected"), "warning");
}

TEST_CASE("The doctor takes the NCCL of an active Python environment before the system's", "[doctor]") {
  const TestHost testHost;
  const std::string wheel = testHost.at("venv/lib/python3.11/site-packages/nvidia/nccl/lib");
  std::filesystem::create_directories(wheel);
  std::filesystem::rename(testHost.at("libnccl.so.2"), wheel + "/libnccl.so.2");
  CHECK(testHost.diagnose({{"BRAID_NCCL", ""}, {"VIRTUAL_ENV", testHost.at("venv")}}).nccl.path ==
        wheel + "/libnccl.so.2");
}

TEST_CASE("A library that crashes or hangs does not take the doctor with it", "[doctor]") {
  const TestHost testHost;
  const std::string other = testSetting("BRAID_TEST_OTHER_PLUGIN");
  const Diagnosis crash = testHost.diagnose({{"NCCL_NET_PLUGIN", other}, {"BRAID_TEST_FAULT", "crash"}});
  CHECK_MENTIONS(crash.about("probe-crashed"), "while opening the plugins");
  CHECK(crash.transport == "socket");
  CHECK_MENTIONS(
      testHost.diagnose({{"NCCL_NET_PLUGIN", other}, {"BRAID_TEST_FAULT", "hang"}}, {"--timeout", "1"})
          .about("probe-hung"),
      "while opening the plugins");
}

TEST_CASE("The lines of --env make NCCL load that copy, wherever it lies", "[doctor]") {
  TestHost testHost;
  const std::string odd = "it's $(touch x) `a` \"b\" \\ *\nc";
  testHost.install(odd);
  testHost.useNccl("2.19.03");
  testHost.environment["ODD"] = testHost.at(odd);
  testHost.setUp = "unset NCCL_NET_PLUGIN; eval \"$(\"$1\" doctor --env --plugin \"$ODD\")\"";
  const Diagnosis diagnosis = testHost.diagnose({{"NCCL_NET", "IB"}});
  CHECK(diagnosis.status == 0);
  CHECK(diagnosis.nccl.tuner);
  CHECK(diagnosis.plugin.path ==
        std::filesystem::canonical(testHost.at(odd + "/libnccl-net-braid.so")).string());

  testHost.setUp.clear();
  testHost.install("a:b");
  testHost.home.write("alone/libnccl-net.so", "without the installed name");
  for (const char* folder : {"a:b", "alone"}) {
    const CommandResult refused = testHost.run({"--env", "--plugin", testHost.at(folder)});
    CHECK(refused.status == 1);
    CHECK(refused.out.empty());
    CHECK_MENTIONS(refused.err, "install Braid");
  }
}

TEST_CASE("The doctor lists the settings with their values and defaults", "[doctor]") {
  const CommandResult result = TestHost().run({"--settings"}, {{"NCCL_BRAID_BOND", "\x1b[2J"}});
  CHECK(result.status == 0);
  CHECK_MENTIONS(
      result.out,
      "NCCL_BRAID_PEER_TIMEOUT  (default: 300)\n    Seconds for which a peer may be unreachable on");
  CHECK_MENTIONS(result.out, "NCCL_BRAID_BOND=\\x1b[2J  (default: auto)");
}

TEST_CASE("The doctor finds mistyped, wrong and conflicting variables", "[doctor]") {
  const TestHost testHost;
  const Diagnosis names = testHost.diagnose({{"NCCL_BRAID_BOUND", "1"},
                                             {"NCCL_BRIAD_TUNER", "off"},
                                             {"BRAID_INSTANCE", "x"},
                                             {"NCCL_MIN_CHANNELS", "4"},
                                             {"nccl_socket_family", "x"},
                                             {"NCCL_PEER_TIMEOUT", "1"},
                                             {"NCCL_VERSION", "2"},
                                             {"NCCL_MIN_NCHANNELS", "4"}});
  for (const char* meant : {"BRAID_BOND", "BRAID_TUNER", "BRAID_INSTANCE", "MIN_NCHANNELS", "SOCKET_FAMILY",
                            "BRAID_PEER_TIMEOUT"})
    CHECK_MENTIONS(names.about("variable-unknown"), "did you mean NCCL_" + std::string(meant) + "?");
  CHECK(std::ranges::count(names.about("variable-unknown"), '\n') == 6);

  const Diagnosis values =
      testHost.diagnose({{"NCCL_BRAID_TRANSPORT", "erdna"}, {"NCCL_BRAID_PORT_RANGE", "9-1"}});
  CHECK(values.count(doctor::Severity::kError) == 2);
  CHECK_MENTIONS(values.about("variable-invalid"), "did you mean erdma?");
  CHECK_MENTIONS(testHost.diagnose({{"NCCL_BRAID_INSTANCE", "ecs.ebmgn7ex.32xlarg"}}).about("tuner-invalid"),
                 "=> did you mean ecs.ebmgn7ex.32xlarge");

  const Diagnosis conflicts = testHost.diagnose({{"NCCL_BRAID_REDUCERS", "127.0.0.1:1"},
                                                 {"NCCL_IB_GID_INDEX", "1"},
                                                 {"NCCL_IB_ADDR_FAMILY", "AF_INET"}});
  CHECK_MENTIONS(conflicts.about("variable-conflict"), "set NCCL_COLLNET_ENABLE=1");
  CHECK_MENTIONS(conflicts.about("variable-conflict"), "NCCL_IB_ADDR_FAMILY has no effect");

  const CommandResult secret = testHost.run({}, {{"NCCL_COLLNET_ENABLE", "1"},
                                                 {"NCCL_BRAID_REDUCERS", "127.0.0.1:1"},
                                                 {"NCCL_BRAID_REDUCER_SECRET_FILE", "swordfish"}});
  CHECK(secret.status == 1);
  CHECK(!mentions(secret.out, "swordfish"));
}

TEST_CASE("The doctor applies nccl.conf, and names the lines that NCCL misreads", "[doctor]") {
  TestHost testHost;
  testHost.environment["NCCL_CONF_FILE"] = testHost.at("job.conf");
  testHost.home.write("job.conf",
                      "# NCCL_A = 1\nNCCL_BRAID_TUNER=off\nNCCL_DEBUG=INFO\nexport NCCL_B=1\nNCCL_C = "
                      "1\nNCCL_D=\"1\"\nNCCL_E=1 # one\nLD_LIBRARY_PATH=/opt");
  const Diagnosis diagnosis = testHost.diagnose();
  CHECK_MENTIONS(diagnosis.tuner.summary, "tuner off");
  CHECK_MENTIONS(diagnosis.about("conf-overridden"), "job.conf:3: NCCL_DEBUG");
  for (int line = 1; line <= 8; ++line)
    CHECK(mentions(diagnosis.about("conf-misread"), "job.conf:" + std::to_string(line)) == (line >= 4));

  testHost.home.write("job.conf", "NCCL_NET_PLUGIN=braid\r");
  testHost.setUp = "unset NCCL_NET_PLUGIN";
  const Diagnosis windows = testHost.diagnose();
  CHECK(!windows.nccl.net);
  CHECK_MENTIONS(windows.about("conf-misread"), "carriage returns");
  testHost.useNccl("2.30.07");
  CHECK(testHost.diagnose().nccl.net);
  std::filesystem::copy_file(testHost.at("job.conf"), testHost.at(".nccl.conf"));
  CHECK(testHost.diagnose({{"NCCL_CONF_FILE", ""}, {"HOME", testHost.home.path()}}).nccl.net);

  testHost.home.write("job.conf", std::string(1 << 20, '#'));
  for (const char* file : {"job.conf", "absent", "lib"})
    CHECK_MENTIONS(testHost.diagnose({{"NCCL_CONF_FILE", testHost.at(file)}}).about("conf-unread"),
                   testHost.at(file));
  testHost.useNccl("2.22.03");
  CHECK_MENTIONS(testHost.diagnose().about("conf-unread"), "before 2.23");
}

ISOLATED_TEST("The doctor reads nccl.conf and the release as stock NCCL does", "[doctor]") {
  const TestHost testHost;
  const std::string conf = testHost.at("odd.conf");
  std::ofstream(conf) << "\xef\xbb\xbfNCCL_T0=1\nNCCL_T1=a=b\r\nNCCL_T1=2\n\n#NCCL_T2=1\n NCCL_T3=1\nNCCL_T4 "
                         "= 1\nNCCL_T5\n=1\nNCCL_T6=\n"
                      << "NCCL_T7=" << std::string(2000, 'x') << "\nNCCL_T8=a" << '\0'
                      << "b\nNCCL_T9='no end'";
  const tools::NcclLibrary nccl(tools::findNccl(fetchedNccl()));
  const Diagnosis diagnosis = testHost.diagnose({{"NCCL_CONF_FILE", conf}}, {"--nccl", nccl.path()});
  EXPECT(diagnosis.nccl.version == nccl.versionText());
  EXPECT(!mentions(diagnosis.about("variable-unknown"), "reads NCCL_DEBUG"));

  nccl.get<void(const char*)>("_Z10setEnvFilePKc")(conf.c_str());
  Environment stock = processEnvironment();
  std::erase_if(stock, [](const auto& variable) { return !variable.first.starts_with("NCCL_T"); });
  Environment ours;
  for (const doctor::VariableFacts& variable : diagnosis.variables) {
    if (variable.name.starts_with("NCCL_T")) ours[variable.name] = variable.value;
  }
  EXPECT(stock.size() == 6);
  EXPECT(ours == stock);
}

}  // namespace braid::test
