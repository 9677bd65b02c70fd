#include "tools/doctor/network.h"

#include <fmt/core.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdarg>
#include <mutex>

#include "net_ib/verbs/ports.h"
#include "plugin/abi/transports.h"
#include "plugin/base/net/interface_choice.h"
#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"
#include "plugin/core/device/devices.h"
#include "plugin/version/version.h"
#include "tools/bench/braid_table.h"
#include "tools/common/descriptor.h"
#include "tools/common/plugin_log.h"
#include "tools/doctor/loading.h"

namespace braid::doctor {
namespace {

constexpr const char* kSeeNics =
    "fix what it names, or choose other NICs with NCCL_IB_HCA, NCCL_SOCKET_IFNAME or NCCL_BRAID_TRANSPORT";

// The sinks take no context.
struct Heard {
  std::mutex mutex;
  std::vector<std::string> warnings;
  std::string startUp;
  std::vector<verbs::Verdict> verdicts;
  tools::PluginLog log;
} heard;

void hearLine(log::Level level, const char*, int, const char* text) {
  const std::lock_guard lock(heard.mutex);
  if (level <= log::Level::kWarning) heard.warnings.emplace_back(text);
  if (level == log::Level::kStartUp) heard.startUp += text;
}

// Each transport passes over the devices of the others.
void hearVerdict(const verbs::Verdict& verdict) {
  const auto earlier = std::ranges::find(heard.verdicts, verdict.name, &verbs::Verdict::name);
  if (earlier == heard.verdicts.end()) {
    heard.verdicts.push_back(verdict);
  } else if (!verdict.forAnotherTransport) {
    *earlier = verdict;
  }
}

[[gnu::format(printf, 5, 6)]] void hearLibrary(nccl::LogLevel level, unsigned long, const char*, int,
                                               const char* pattern, ...) {
  char text[8192];
  va_list arguments;
  va_start(arguments, pattern);
  std::vsnprintf(text, sizeof text, pattern, arguments);
  va_end(arguments);
  const std::lock_guard lock(heard.mutex);
  tools::PluginLog warning;
  (level == nccl::LogLevel::kWarn ? warning : heard.log).read(text);
  heard.warnings.insert(heard.warnings.end(), warning.otherLines.begin(), warning.otherLines.end());
}

std::vector<std::string> addressesOf(const Interface& interface) {
  std::vector<std::string> texts;
  texts.reserve(interface.addresses.size());
  for (const Subnet& subnet : interface.addresses)
    texts.push_back(fmt::format("{}/{}", subnet.address.text(), subnet.prefix));
  return texts;
}

void listInterfaces(const Settings& settings, Checkup& checkup) {
  auto all = discoverInterfaces();
  if (!all.ok()) return;
  DroppedInterfaces dropped;
  auto chosen = chooseInterfaces(*all, settings, &dropped);
  for (size_t i = 0; chosen.ok() && i < chosen->size(); ++i)
    checkup.nics.push_back({.name = (*chosen)[i].name, .kept = true, .addresses = addressesOf((*chosen)[i])});
  for (const Interface& interface : *all) {
    if (!dropped.contains(interface.name)) continue;
    checkup.nics.push_back(
        {.name = interface.name, .reason = dropped[interface.name], .addresses = addressesOf(interface)});
  }
  if (!chosen.ok()) return;
  const bool routed =
      std::ranges::any_of(*all, [](const Interface& nic) { return nic.running && nic.hasGateway; });
  if (std::ranges::all_of(
          *chosen, [&](const Interface& nic) { return nic.loopback || (!nic.leadsOut() && !routed); })) {
    const std::string used = (*chosen)[0].loopback ? "the loopback" : "a dummy device";
    checkup.warn("loopback-only", "Braid would use " + used + " alone, which reaches no other host",
                 "bring up a NIC, and let NCCL_SOCKET_IFNAME admit it");
  }
}

void listPorts(const Settings& settings, Checkup& checkup) {
  for (const verbs::Verdict& verdict : heard.verdicts) {
    NicFacts nic{
        .name = verdict.name, .rdma = true, .kept = verdict.reason.empty(), .reason = verdict.reason};
    for (const auto& [gid, reason] : verdict.gids)
      nic.gids.push_back(
          {gid.index, gid.address().text(), gid.roceVersion, gid.interface, reason.empty(), reason});
    checkup.nics.push_back(std::move(nic));
  }
  const std::string unseen = settings.ibDisabled == 1 ? "NCCL_IB_DISABLE=1 turns RDMA off"
                             : settings.transport == "auto" || !heard.verdicts.empty()
                                 ? "the kernel has it, but libibverbs does not"
                                 : "NCCL_BRAID_TRANSPORT=" + settings.transport + " does not reach it";
  for (const std::string& name : entriesOf(verbs::sysfsRoot() + "/class/infiniband")) {
    if (std::ranges::count(heard.verdicts, name, &verbs::Verdict::name) == 0)
      checkup.nics.push_back({.name = name, .rdma = true, .reason = unseen});
  }
}

// InfiniBand has no interface, and an MTU that the subnet manager sets.
std::string interfaceOf(const RailInfo& info, const Host& host) {
  if (info.capabilities.ridesHandshake || info.transportName == std::string_view("erdma"))
    return info.interface < host.interfaces.size() ? host.interfaces[info.interface].name : "";
  const auto verdict = std::ranges::find(heard.verdicts, info.name, &verbs::Verdict::name);
  if (verdict == heard.verdicts.end()) return {};
  for (const auto& [gid, reason] : verdict->gids) {
    if (reason.empty()) return gid.interface;
  }
  return {};
}

// Not from sysfs, which may be that of another namespace.
int mtuOf(const std::string& interface) {
  ifreq request{};
  interface.copy(request.ifr_name, sizeof request.ifr_name - 1);
  const tools::Descriptor probe(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ioctl(probe.get(), SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
}

RailFacts factsOf(const RailInfo& info, const Host& host, bool fallback) {
  std::vector<std::string> entries;
  if (info.capabilities.ridesHandshake) {
    for (const Subnet& subnet : host.interfaces[info.interface].addresses)
      entries.push_back(fmt::format("{}/{}", subnet.address.text(), subnet.address.bits()));
  } else if (std::ranges::count(heard.verdicts, info.name, &verbs::Verdict::name) != 0 && info.port != 0) {
    entries.push_back(fmt::format("={}:{}", info.name.substr(0, info.name.rfind("_port")), info.port));
  }
  return {.name = info.name,
          .transport = info.transportName,
          .fabric = printable(info.fabric),
          .summary = info.summary,
          .mbps = info.speedMbps,
          .gdr = info.capabilities.gpuMemory || info.capabilities.dmaBuf,
          .fallback = fallback,
          .selector = join(entries, ","),
          .mtu = mtuOf(interfaceOf(info, host))};
}

void listRails(const Devices& devices, Checkup& checkup) {
  std::vector<RailFacts> fallbacks;
  for (int index = 0; index < devices.physicalCount(); ++index) {
    auto device = devices.device(index);
    if (!device.ok())
      return checkup.relay(Severity::kError, "cannot-start", device.status().message(), kSeeNics);
    checkup.devices.emplace_back(devices.properties(index)->name);
    for (size_t rail = 0; rail < device->rails.size(); ++rail) {
      const RailFacts facts = factsOf(device->rail(rail).info(), devices.host(), rail >= device->members);
      if (!facts.fallback) {
        checkup.rails.push_back(facts);
      } else if (facts.transport != checkup.rails[0].transport &&
                 std::ranges::count(fallbacks, facts.name, &RailFacts::name) == 0) {
        fallbacks.push_back(facts);
      }
    }
  }
  // In the order that the devices have without bonding.
  std::ranges::stable_sort(checkup.rails, {},
                           [](const RailFacts& rail) { return heard.startUp.find(rail.summary); });
  checkup.transport = checkup.rails[0].transport;
  checkup.rails.insert(checkup.rails.end(), fallbacks.begin(), fallbacks.end());
}

void relayWarnings(Severity severity, const char* id, const char* fixIfNone, Checkup& checkup) {
  const std::lock_guard lock(heard.mutex);
  for (const std::string& warning : std::exchange(heard.warnings, {}))
    checkup.relay(severity, id, warning, fixIfNone);
}

void compareAnswers(Checkup& checkup) {
  const std::lock_guard lock(heard.mutex);
  checkup.plugin.version = heard.log.version;
  std::vector<std::string> summaries;
  for (const RailFacts& rail : checkup.rails) {
    if (!rail.fallback) summaries.push_back(rail.summary);
  }
  const auto isListed = [&](const std::string& summary) {
    return heard.log.nics.find(summary) != std::string::npos;
  };
  if (heard.log.version == kBuildVersion && heard.log.transport == checkup.transport &&
      std::ranges::all_of(summaries, isListed))
    return;
  if (heard.log.version.empty() && checkup.transport.empty()) return;
  checkup.warn(
      "plugin-differs",
      fmt::format("this report is by version {}, but the library says: version {}, transport {}, NICs {}",
                  kBuildVersion, heard.log.version, heard.log.transport, heard.log.nics),
      "use the braid command that came with " + checkup.plugin.path);
}

}  // namespace

void examineNetwork(Checkup& checkup) {
  log::setSink(hearLine);
  verbs::setVerdictSink(hearVerdict);
  // Never destroyed, as in the plugin.
  static const Devices* const devices = new Devices(abi::kTransports, true);
  listRails(*devices, checkup);
  relayWarnings(Severity::kWarning, "degraded", kSeeNics, checkup);
  if (auto settings = parseSettings(processEnvironment()); settings.ok()) {
    listInterfaces(*settings, checkup);
    listPorts(*settings, checkup);
  }
  std::vector libraries{"libibverbs.so.1", "librdmacm.so.1"};
  if (checkup.transport == "ofi" || devices->host().settings.transport == "ofi")
    libraries.push_back("libfabric.so.1");
  for (const char* name : libraries) {
    auto path = pathOfLibrary(name);
    checkup.libraries.push_back({name, path.ok() ? *path : ""});
  }
}

void examinePlugin(Checkup& checkup) {
  unsetenv("NCCL_BRAID_METRICS_DIR");  // this is no job to keep records of
  static std::unique_ptr<bench::Net> net;
  try {
    net = bench::Net::open(bench::loadBraidTable(checkup.plugin.path), 0, hearLibrary);
  } catch (const std::runtime_error& error) {
    return checkup.relay(Severity::kError, "plugin-broken", error.what(), "reinstall Braid");
  }
  relayWarnings(Severity::kWarning, "degraded", kSeeNics, checkup);
  compareAnswers(checkup);
  try {
    bench::Handle handle{};
    net->closeListen(net->listen(handle));
  } catch (const std::runtime_error&) {
    relayWarnings(Severity::kError, "cannot-listen",
                  "give NCCL_BRAID_PORT_RANGE ports that are free and open to this user", checkup);
  }
}

}  // namespace braid::doctor
