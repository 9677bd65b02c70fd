// Variables, nccl.conf, and what NCCL would load.
#include "plugin/base/config/settings.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/tools/doctor/visit.h"
#include "tools/common/locate.h"
#include "tools/common/nccl_library.h"

namespace braid::test {

TEST_CASE("The doctor follows each release's search for plugins", "[doctor]") {
  const Patient patient;
  std::filesystem::copy_file(testSetting("BRAID_TEST_OTHER_PLUGIN"), patient.at("lib/libnccl-net-other.so"));
  const std::string path = patient.at("lib/libnccl-net-braid.so");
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
    patient.useNccl(row.release);
    const Diagnosis diagnosis =
        patient.examine({{"NCCL_NET_PLUGIN", row.netPlugin}, {"NCCL_TUNER_PLUGIN", row.tunerPlugin}});
    CHECK(diagnosis.nccl.net == row.net);
    CHECK(diagnosis.nccl.tuner == row.tuner);
    CHECK(diagnosis.status == (row.net ? 0 : 1));
    CHECK(diagnosis.about("tuner-not-loaded").empty() == (row.tuner || !row.net));
  }
}

TEST_CASE("The doctor knows on which releases a net plugin costs GIN", "[doctor]") {
  Patient patient;
  patient.useNccl("2.28.09");
  CHECK_MENTIONS(patient.examine().about("gin-off"), "note: NCCL 2.28.9");
  patient.useVerbs("ib");
  CHECK(patient.examine({{"NCCL_NET_PLUGIN", "none"}}).about("gin-off").empty());
  for (const auto& [release, off] :
       {std::pair{"2.28.03", false}, {"2.28.07", true}, {"2.29.03", true}, {"2.29.07", false}}) {
    INFO(release);
    patient.useNccl(release);
    CHECK(patient.examine().about("gin-off").starts_with("warning: ") == off);
  }
  patient.useNccl("2.28.09");
  CHECK_MENTIONS(patient.examine({{"NCCL_BRAID_TRANSPORT", "socket"}}).about("gin-off"), "warning");
}

TEST_CASE("The doctor says why NCCL would not use Braid", "[doctor]") {
  Patient patient;
  CHECK_MENTIONS(patient.examine({{"NCCL_NET_PLUGIN", "none"}}).about("plugin-not-selected"), "PAI");
  CHECK_MENTIONS(patient.examine({{"NCCL_NET_PLUGIN", "Braid"}}).about("plugin-not-found"), "did you mean");
  CHECK_MENTIONS(patient.examine({{"NCCL_NET", "IB"}}).about("plugin-bypassed"), "error: NCCL_NET=IB");
  CHECK_MENTIONS(
      patient.examine({}, {"--nccl", testSetting("BRAID_TEST_OTHER_PLUGIN")}).about("nccl-not-found"),
      "is not NCCL");
  CHECK_MENTIONS(
      patient.examine({}, {"--plugin", testSetting("BRAID_TEST_OTHER_PLUGIN")}).about("plugin-broken"),
      "the plugin 'Other'");
  std::ofstream(patient.at("lib/libnccl-net-braid.so"), std::ios::app) << "another build";
  CHECK_MENTIONS(patient.examine().about("plugin-other-copy"), patient.at("lib"));
  patient.useNccl("2.16.05");
  CHECK_MENTIONS(patient.examine().about("nccl-too-old"), "error");

  patient.useNccl("2.28.09");
  patient.setUp = "unset NCCL_NET_PLUGIN NCCL_NET";
  const Diagnosis unset = patient.examine();
  CHECK(unset.status == 0);
  CHECK_MENTIONS(unset.about("plugin-not-selected"), "warning");
}

TEST_CASE("The doctor takes the NCCL of an active Python environment before the system's", "[doctor]") {
  const Patient patient;
  const std::string wheel = patient.at("venv/lib/python3.11/site-packages/nvidia/nccl/lib");
  std::filesystem::create_directories(wheel);
  std::filesystem::rename(patient.at("libnccl.so.2"), wheel + "/libnccl.so.2");
  CHECK(patient.examine({{"BRAID_NCCL", ""}, {"VIRTUAL_ENV", patient.at("venv")}}).nccl.path ==
        wheel + "/libnccl.so.2");
}

TEST_CASE("A library that crashes or hangs does not take the doctor with it", "[doctor]") {
  const Patient patient;
  const std::string other = testSetting("BRAID_TEST_OTHER_PLUGIN");
  const Diagnosis crash = patient.examine({{"NCCL_NET_PLUGIN", other}, {"BRAID_TEST_FAULT", "crash"}});
  CHECK_MENTIONS(crash.about("probe-crashed"), "while opening the plugins");
  CHECK(crash.transport == "socket");
  CHECK_MENTIONS(
      patient.examine({{"NCCL_NET_PLUGIN", other}, {"BRAID_TEST_FAULT", "hang"}}, {"--timeout", "1"})
          .about("probe-hung"),
      "while opening the plugins");
}

TEST_CASE("The lines of --env make NCCL load that copy, wherever it lies", "[doctor]") {
  Patient patient;
  const std::string odd = "it's $(touch x) `a` \"b\" \\ *\nc";
  patient.install(odd);
  patient.useNccl("2.19.03");
  patient.environment["ODD"] = patient.at(odd);
  patient.setUp = "unset NCCL_NET_PLUGIN; eval \"$(\"$1\" doctor --env --plugin \"$ODD\")\"";
  const Diagnosis diagnosis = patient.examine({{"NCCL_NET", "IB"}});
  CHECK(diagnosis.status == 0);
  CHECK(diagnosis.nccl.tuner);
  CHECK(diagnosis.plugin.path ==
        std::filesystem::canonical(patient.at(odd + "/libnccl-net-braid.so")).string());

  patient.setUp.clear();
  patient.install("a:b");
  patient.home.write("alone/libnccl-net.so", "without the installed name");
  for (const char* folder : {"a:b", "alone"}) {
    const CommandResult refused = patient.run({"--env", "--plugin", patient.at(folder)});
    CHECK(refused.status == 1);
    CHECK(refused.out.empty());
    CHECK_MENTIONS(refused.err, "install Braid");
  }
}

TEST_CASE("The doctor lists the settings with their values and defaults", "[doctor]") {
  const CommandResult result = Patient().run({"--settings"}, {{"NCCL_BRAID_BOND", "\x1b[2J"}});
  CHECK(result.status == 0);
  CHECK_MENTIONS(
      result.out,
      "NCCL_BRAID_PEER_TIMEOUT  (default: 300)\n    Seconds for which a peer may be unreachable on");
  CHECK_MENTIONS(result.out, "NCCL_BRAID_BOND=\\x1b[2J  (default: auto)");
}

TEST_CASE("The doctor finds mistyped, wrong and conflicting variables", "[doctor]") {
  const Patient patient;
  const Diagnosis names = patient.examine({{"NCCL_BRAID_BOUND", "1"},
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
      patient.examine({{"NCCL_BRAID_TRANSPORT", "erdna"}, {"NCCL_BRAID_PORT_RANGE", "9-1"}});
  CHECK(values.count(doctor::Severity::kError) == 2);
  CHECK_MENTIONS(values.about("variable-invalid"), "did you mean erdma?");
  CHECK_MENTIONS(patient.examine({{"NCCL_BRAID_INSTANCE", "ecs.ebmgn7ex.32xlarg"}}).about("tuner-invalid"),
                 "=> did you mean ecs.ebmgn7ex.32xlarge");

  const Diagnosis conflicts = patient.examine({{"NCCL_BRAID_REDUCERS", "127.0.0.1:1"},
                                               {"NCCL_IB_GID_INDEX", "1"},
                                               {"NCCL_IB_ADDR_FAMILY", "AF_INET"}});
  CHECK_MENTIONS(conflicts.about("variable-conflict"), "set NCCL_COLLNET_ENABLE=1");
  CHECK_MENTIONS(conflicts.about("variable-conflict"), "NCCL_IB_ADDR_FAMILY has no effect");

  const CommandResult secret = patient.run({}, {{"NCCL_COLLNET_ENABLE", "1"},
                                                {"NCCL_BRAID_REDUCERS", "127.0.0.1:1"},
                                                {"NCCL_BRAID_REDUCER_SECRET_FILE", "swordfish"}});
  CHECK(secret.status == 1);
  CHECK(!mentions(secret.out, "swordfish"));
}

TEST_CASE("The doctor applies nccl.conf, and names the lines that NCCL misreads", "[doctor]") {
  Patient patient;
  patient.environment["NCCL_CONF_FILE"] = patient.at("job.conf");
  patient.home.write("job.conf",
                     "# NCCL_A = 1\nNCCL_BRAID_TUNER=off\nNCCL_DEBUG=INFO\nexport NCCL_B=1\nNCCL_C = "
                     "1\nNCCL_D=\"1\"\nNCCL_E=1 # one\nLD_LIBRARY_PATH=/opt");
  const Diagnosis diagnosis = patient.examine();
  CHECK_MENTIONS(diagnosis.tuner.summary, "tuner off");
  CHECK_MENTIONS(diagnosis.about("conf-overridden"), "job.conf:3: NCCL_DEBUG");
  for (int line = 1; line <= 8; ++line)
    CHECK(mentions(diagnosis.about("conf-misread"), "job.conf:" + std::to_string(line)) == (line >= 4));

  patient.home.write("job.conf", "NCCL_NET_PLUGIN=braid\r");
  patient.setUp = "unset NCCL_NET_PLUGIN";
  const Diagnosis windows = patient.examine();
  CHECK(!windows.nccl.net);
  CHECK_MENTIONS(windows.about("conf-misread"), "carriage returns");
  patient.useNccl("2.30.07");
  CHECK(patient.examine().nccl.net);
  std::filesystem::copy_file(patient.at("job.conf"), patient.at(".nccl.conf"));
  CHECK(patient.examine({{"NCCL_CONF_FILE", ""}, {"HOME", patient.home.path()}}).nccl.net);

  patient.home.write("job.conf", std::string(1 << 20, '#'));
  for (const char* file : {"job.conf", "absent", "lib"})
    CHECK_MENTIONS(patient.examine({{"NCCL_CONF_FILE", patient.at(file)}}).about("conf-unread"),
                   patient.at(file));
  patient.useNccl("2.22.03");
  CHECK_MENTIONS(patient.examine().about("conf-unread"), "before 2.23");
}

ISOLATED_TEST("The doctor reads nccl.conf and the release as stock NCCL does", "[doctor]") {
  const Patient patient;
  const std::string conf = patient.at("odd.conf");
  std::ofstream(conf) << "\xef\xbb\xbfNCCL_T0=1\nNCCL_T1=a=b\r\nNCCL_T1=2\n\n#NCCL_T2=1\n NCCL_T3=1\nNCCL_T4 "
                         "= 1\nNCCL_T5\n=1\nNCCL_T6=\n"
                      << "NCCL_T7=" << std::string(2000, 'x') << "\nNCCL_T8=a" << '\0'
                      << "b\nNCCL_T9='no end'";
  const tools::NcclLibrary nccl(tools::findNccl(fetchedNccl()));
  const Diagnosis diagnosis = patient.examine({{"NCCL_CONF_FILE", conf}}, {"--nccl", nccl.path()});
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
