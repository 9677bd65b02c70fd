#include "tools/bench/profile.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <system_error>

#include "plugin/base/util/text.h"
#include "tuner/hardware.h"

namespace braid::bench {
namespace {

// Places in profileCases().
enum ProfileCase { kPingPong, kSmallMessages, kOneFlow, kManyFlows };

// One connection that comes this near to several is not told apart from them.
constexpr double kLimitedFlowShare = 0.8;

// Three significant digits are more than a run repeats, and the file has no figure below `minimum`.
double figureOf(double value, double minimum) {
  return std::max(std::stod(fmt::format("{:.3g}", value)), minimum);
}

// Such as "Ethernet 100 Gb/sec (4X EDR)". Empty unless the adapter's first port is active.
std::string portKindOf(const std::string& sysfs, const std::string& adapter) {
  const std::string port = fmt::format("{}/class/infiniband/{}/ports/1/", sysfs, adapter);
  if (!readSmallFile(port + "state").ends_with(": ACTIVE")) return {};
  return readSmallFile(port + "link_layer") + " " + readSmallFile(port + "rate");
}

void describeNics(const Carrier& carrier, const std::string& sysfs, tuner::Profile& profile) {
  using enum tuner::NicKind;
  profile.sources["nic"] = fmt::format("transport {} on {}", carrier.transport, carrier.device);
  profile.sources["nics"] = "estimate: only the device that was measured";
  if (carrier.transport != "erdma" && carrier.transport != "ib") return;
  const std::string kind = portKindOf(sysfs, carrier.device.substr(0, carrier.device.find("_port")));
  profile.nic = carrier.transport == "erdma" ? kErdma : kind.starts_with("InfiniBand") ? kInfiniband : kRoce;
  if (kind.empty()) return;
  profile.nics = static_cast<int>(
      std::ranges::count(entriesOf(sysfs + "/class/infiniband"), kind,
                         [&](const std::string& adapter) { return portKindOf(sysfs, adapter); }));
  profile.sources["nics"] = "active adapters of the kind and rate of the one measured";
}

std::system_error cannotWrite(const std::string& path) {
  return {errno, std::generic_category(), "cannot write the profile " + path};
}

}  // namespace

std::vector<Case> profileCases() {
  // With several connections, the window of one does not set the pace.
  return selectCases({"latency-8B", "throughput-64B-x8", "throughput-1MiB", "throughput-1MiB-x8"});
}

tuner::Profile measuredProfile(const Report& report, const std::string& sysfs) {
  tuner::Profile profile;
  tuner::describeGpus(tuner::readHardware(sysfs), profile);
  describeNics(report.carriers[0][0], sysfs, profile);

  const auto measured = [&](ProfileCase place, const char* key) {
    profile.sources[key] = fmt::format("braid bench, {}, {}", report.plan.cases[place].name(),
                                       report.hosts.size() == 2 ? "between two hosts" : "within one host");
    return medianOf(report.samples[place][0]);
  };
  profile.latencyUs = figureOf(measured(kPingPong, "latency_us").value, 0.01);
  profile.messageUs = figureOf(1e6 / measured(kSmallMessages, "message_us").messagesPerSecond, 0);
  const double oneFlow = 8 * measured(kOneFlow, "flow_gbps").value;
  const double manyFlows = 8 * measured(kManyFlows, "nic_gbps").value;
  if (oneFlow > manyFlows) measured(kOneFlow, "nic_gbps");
  profile.nicGbps = figureOf(std::max(oneFlow, manyFlows), 0.001);
  profile.flowGbps = oneFlow < kLimitedFlowShare * manyFlows ? figureOf(oneFlow, 0) : 0;
  return profile;
}

void checkProfilePath(const std::string& path) {
  struct stat facts {};
  if (lstat(path.c_str(), &facts) == 0) {
    throw std::runtime_error(path + " exists; remove it, or give --write-profile a new name");
  }
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (errno != ENOENT || path.empty() || access(folder.c_str(), W_OK) != 0) throw cannotWrite(path);
}

void writeProfile(tuner::Profile profile, const std::string& path) {
  profile.name = path.substr(path.rfind('/') + 1);
  const std::string text = profileText(profile);
  std::FILE* file = std::fopen(path.c_str(), "wx");
  if (file == nullptr) throw cannotWrite(path);
  const bool isWritten = std::fputs(text.c_str(), file) >= 0;
  if (std::fclose(file) == 0 && isWritten) return;
  const std::system_error failure = cannotWrite(path);
  unlink(path.c_str());  // a profile that was cut short might still load
  throw std::system_error(failure);
}

}  // namespace braid::bench
