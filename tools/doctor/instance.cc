#include "tools/doctor/instance.h"

#include <fmt/core.h>

#include <algorithm>

#include "net_erdma/machine.h"
#include "plugin/base/util/text.h"
#include "tools/doctor/environment.h"
#include "tools/doctor/nccl_release.h"
#include "tuner/hardware.h"
#include "tuner/steering.h"

namespace braid::doctor {
namespace {

constexpr const char* kSysfs = "/sys";  // as for the plugin's tuner

bool isOfFamily(const tuner::Profile& profile, std::initializer_list<const char*> families) {
  return std::ranges::any_of(
      families, [&](const char* family) { return profile.name.starts_with(fmt::format("ecs.{}", family)); });
}

void adviseOnRelease(int release, Checkup& checkup) {
  if (checkup.nccl.version.empty() || (release != releaseCode(28, 7) && release != releaseCode(28, 9)))
    return;
  checkup.warn(
      "nccl-bad-on-erdma",
      "NCCL " + checkup.nccl.version +
          " is reported to crash at start-up on eRDMA, and it is not known whether a plugin avoids that",
      "use 2.28.3, 2.29.7 or 2.30.7, which are reported to work");
  checkup.markLastUnconfirmed();
}

void adviseOnGpuDirect(Checkup& checkup) {
  if (parseInteger(valueOf("NCCL_COLLNET_ENABLE"), 0) == 1) return;  // which turns it off
  const std::string level = lowerCase(valueOf("NCCL_NET_GDR_LEVEL"));
  const auto isWithheld = [](const RailFacts& rail) {
    return rail.summary.ends_with("staged)") || rail.summary.ends_with("at this MTU)");
  };
  if (std::ranges::any_of(checkup.rails, &RailFacts::gdr)) {
    if (checkup.transport != "erdma" || level == "sys" || parseInteger(level).value_or(0) >= 4) return;
    checkup.warn("gdr-level",
                 "GPU and eRDMA device can be further apart than NCCL_NET_GDR_LEVEL allows, and NCCL then "
                 "leaves GPU-direct off; Alibaba measured 14.7 GB/s without it and 26.6 with it on ebmgn9gc",
                 "set NCCL_NET_GDR_LEVEL=SYS");
    if (!checkup.instance.type.starts_with("ecs.ebmgn9gc.")) checkup.markLastUnconfirmed();
  } else if (checkup.instance.gpus > 0 && std::ranges::none_of(checkup.rails, isWithheld)) {
    checkup.warn("no-gpu-direct", "no NIC can reach GPU memory, so all data would pass through host memory",
                 "load nvidia_peermem, with an RDMA driver built against OFED; or use drivers with dma-buf");
  }
}

void adviseOnAttachment(const tuner::Profile& profile, Checkup& checkup) {
  const int attached = checkup.instance.erdma;
  if (profile.nic == tuner::NicKind::kErdma && attached < profile.nics) {
    checkup.warn("erdma-not-attached",
                 fmt::format("{} takes {} eRDMA interfaces and has {}", profile.name, profile.nics, attached),
                 "attach them, each on a network card index of its own");
  }
  const std::vector<std::string> functions = erdma::erdmaFunctions(kSysfs);
  const auto isOnNodeZero = [](const std::string& id) {
    return readSmallFile(fmt::format("{}/bus/pci/devices/{}/numa_node", kSysfs, id)) == "0";
  };
  if (isOfFamily(profile, {"ebmgn9g"}) && functions.size() == 2 &&
      std::ranges::all_of(functions, isOnNodeZero)) {
    checkup.warn("erdma-misattached",
                 "both eRDMA devices are on NUMA node 0, so one interface is wrongly attached",
                 "attach the second on the other network card index");
  }
}

// The figure for one kind of NIC says nothing of another, such as the TCP beside RoCE.
void rateRails(const tuner::Profile& profile, Checkup& checkup) {
  for (RailFacts& rail : checkup.rails) {
    if (rail.fallback || (rail.transport == "socket") != (profile.nic == tuner::NicKind::kTcp)) continue;
    rail.rated = profile.flowGbps > 0 ? std::min(profile.nicGbps, profile.flowGbps) : profile.nicGbps;
  }
}

void adviseOnPeerToPeer(const tuner::Profile& profile, Checkup& checkup) {
  const std::string level = lowerCase(valueOf("NCCL_P2P_LEVEL"));
  const bool isOff = parseInteger(valueOf("NCCL_P2P_DISABLE"), 0) == 1 || level == "loc" || level == "0";
  if (!isOff || !isOfFamily(profile, {"gn7e-", "ebmgn7e.", "ebmgn7ex."})) return;
  checkup.error(
      "p2p-off",
      "peer-to-peer is off, and Alibaba warns that heavy GPU traffic over PCIe can damage data on " +
          profile.name,
      "unset NCCL_P2P_DISABLE and NCCL_P2P_LEVEL");
}

}  // namespace

void examineInstance(Checkup& checkup) {
  const tuner::Hardware hardware = tuner::readHardware(kSysfs);
  tuner::Profile gpus;
  tuner::describeGpus(hardware, gpus);
  checkup.instance = {hardware.isAlibaba, tuner::detectProfile(kSysfs).value_or(tuner::Profile()).name,
                      hardware.cpus,      hardware.gpus,
                      gpus.gpu,           hardware.erdmaFunctions};

  auto steering = tuner::loadSteering(processEnvironment(), kSysfs);
  if (!steering.ok()) {
    return checkup.relay(Severity::kError, "tuner-invalid", steering.status().message(),
                         "correct it, or set NCCL_BRAID_TUNER=off");
  }
  checkup.tuner = {steering->profile.value_or(tuner::Profile()).name, steering->summary(),
                   fmt::format("{:016x}", steering->digest()),
                   fmt::format("{:016x}", steering->settingsDigest(false))};
  if (steering->profile) {
    tuner::Steering profileAlone;
    profileAlone.profile = steering->profile;
    checkup.tuner.figures = fmt::format("{:08x}", profileAlone.digest() >> 32);
  }
  for (const std::string& warning : steering->warnings)
    checkup.relay(Severity::kWarning, "tuner-invalid", warning, "correct what it names");
  if (steering->arm == tuner::Arm::kOff) return;
  if (!steering->profile) {
    checkup.note("no-profile",
                 "no profile fits this machine, so the tuner's model leaves every choice to NCCL",
                 "measure one with `braid bench --write-profile`, and name it in NCCL_BRAID_INSTANCE");
  } else if (!checkup.instance.type.empty() && checkup.instance.type != checkup.tuner.profile) {
    checkup.note("other-profile",
                 "NCCL_BRAID_INSTANCE gives " + checkup.tuner.profile + ", and this machine looks like " +
                     checkup.instance.type,
                 "unset it, unless that is meant");
  }
}

void adviseOnInstance(int release, Checkup& checkup) {
  const std::optional<tuner::Profile> detected = tuner::detectProfile(kSysfs);
  // An image is often checked on another machine than it is for.
  auto named = tuner::findProfile(std::string(trim(valueOf("NCCL_BRAID_INSTANCE"))));
  const tuner::Profile profile = named.ok() ? *named : detected.value_or(tuner::Profile());
  rateRails(profile, checkup);
  if (checkup.instance.erdma > 0 || checkup.transport == "erdma" || profile.nic == tuner::NicKind::kErdma)
    adviseOnRelease(release, checkup);
  if (checkup.transport == "erdma" || checkup.transport == "ib") adviseOnGpuDirect(checkup);
  if (checkup.transport == "erdma" && !checkup.usesFabric("iWARP") &&
      parseInteger(valueOf("NCCL_IB_GID_INDEX"), 0).value_or(-1) >= 0) {
    checkup.note("gid-index-fixed",
                 "NCCL_IB_GID_INDEX is one index for all eRDMA devices, whose right ones can differ",
                 "unset it; Braid finds each device's");
  }
  if (detected) adviseOnAttachment(*detected, checkup);
  adviseOnPeerToPeer(detected.value_or(profile), checkup);
}

}  // namespace braid::doctor
