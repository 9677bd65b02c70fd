// Runs braid doctor as a user would, on a host that the test has made up.
#pragma once

#include <algorithm>

#include "tests/fixtures/support/command.h"
#include "tests/plugin/tuner/made_up_sysfs.h"
#include "tools/common/whole_file.h"
#include "tools/doctor/report.h"

namespace braid::test {

struct Diagnosis : doctor::Checkup {
  explicit Diagnosis(const CommandResult& result)
      : Checkup(doctor::parseJson(result.out)), status(result.status) {
    for (const doctor::Finding& finding : findings) {
      if (finding.fix.empty()) throw std::runtime_error(finding.id + " has no fix");
    }
  }

  // Every finding of the kind, as "SEVERITY: message => fix".
  std::string about(const std::string& id) const {
    constexpr const char* kWords[] = {"error", "warning", "note"};
    std::string text;
    for (const doctor::Finding& finding : findings) {
      if (finding.id != id) continue;
      text += kWords[static_cast<size_t>(finding.severity)] +
              std::string(finding.unconfirmed ? " (unconfirmed): " : ": ") + finding.message + " => " +
              finding.fix + "\n";
    }
    return text;
  }

  doctor::NicFacts nic(const std::string& name) const {
    const auto found = std::ranges::find(nics, name, &doctor::NicFacts::name);
    if (found == nics.end()) throw std::runtime_error(name + " is not listed");
    return *found;
  }

  int status;
};

// By default nothing is wrong with it, except that it has only a loopback.
class TestHost {
 public:
  TestHost() {
    install("lib");
    useNccl("2.28.03");
    sysfs.setCpus(2);
  }

  std::string at(const std::string& file) const { return home.path() / file; }

  void install(const std::string& folder) const {
    std::filesystem::create_directories(at(folder));
    std::filesystem::copy_file(testSetting("BRAID_TEST_PLUGIN"), at(folder + "/libnccl-net-braid.so"));
    std::filesystem::create_symlink("libnccl-net-braid.so", at(folder + "/libnccl-tuner-braid.so"));
  }
  // Written as D.DD.DD.
  void useNccl(const std::string& release) const {
    std::string library = tools::readWholeFile(testSetting("BRAID_TEST_MADE_UP_NCCL"), 1 << 20);
    tools::replaceFile(at("libnccl.so.2"),
                       library.replace(library.find("0.00.00+"), release.size(), release));
  }
  void useVerbs(const std::string& device, const std::string& count = "1") {
    environment["LD_LIBRARY_PATH"] = at("lib") + ":" + testSetting("BRAID_TEST_STRICT_VERBS");
    environment["NCCL_BRAID_TRANSPORT"] = "auto";
    environment["STRICT_VERBS_SYSFS"] = at("verbs-" + device);
    environment["STRICT_VERBS_DEVICE"] = device;
    environment["STRICT_VERBS_COUNT"] = count;
  }

  // In namespaces of its own, where `setUp` runs first. The made-up tree is its /sys.
  std::vector<std::string> command(const std::vector<std::string>& options) const {
    std::vector<std::string> words{
        "unshare",
        std::string(ownNetwork && geteuid() != 0 ? "-r" : "-") + (ownNetwork ? "mn" : "m"),
        "sh",
        "-ec",
        "PATH=$PATH:/usr/sbin:/sbin; mount --bind \"$0\" /sys; ip link set lo up 2>/dev/null || true\n" +
            setUp + "\nexec \"$@\"",
        sysfs.path(),
        testSetting("BRAID_TEST_COMMAND"),
        "doctor"};
    words.insert(words.end(), options.begin(), options.end());
    return words;
  }
  CommandResult run(const std::vector<std::string>& options, Environment more = {}) const {
    more.insert(environment.begin(), environment.end());
    return runCommand(command(options), more, std::chrono::seconds(200));
  }
  Diagnosis diagnose(const Environment& more = {}, std::vector<std::string> options = {}) const {
    options.emplace_back("--json");
    const CommandResult result = run(options, more);
    if (result.out.empty()) throw std::runtime_error(result.err);
    return Diagnosis(result);
  }

  ScratchFolder home;
  MadeUpSysfs sysfs;
  std::string setUp;
  bool ownNetwork = true;  // false where the test has made itself a host
  Environment environment{{"LD_LIBRARY_PATH", at("lib")},  {"BRAID_NCCL", at("libnccl.so.2")},
                          {"NCCL_CONF_FILE", "/dev/null"}, {"NCCL_NET_PLUGIN", "braid"},
                          {"NCCL_NET", "Braid"},           {"NCCL_DEBUG", "WARN"},
                          {"TMPDIR", home.path()}};
};

inline bool mentions(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

}  // namespace braid::test

#define CHECK_MENTIONS(text, part)              \
  do {                                          \
    const std::string& said = (text);           \
    INFO(said);                                 \
    CHECK(::braid::test::mentions(said, part)); \
  } while (false)
