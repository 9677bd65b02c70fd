// Finds a profile by its name, its path or the machine.
#include <unistd.h>

#include <algorithm>

#include "plugin/base/util/text.h"
#include "tuner/hardware.h"
#include "tuner/instance_table.h"
#include "tuner/profile.h"
#include "tuner/user_text.h"

namespace braid::tuner {
namespace {

constexpr size_t kLongestType = 64;

std::string withoutEcs(std::string_view name) {
  const std::string lower = lowerCase(trim(name).substr(0, kLongestType));
  return lower.starts_with("ecs.") ? lower.substr(4) : lower;
}

std::string familyOf(const std::string& type) { return type.substr(0, type.find_first_of(".-")); }

Status unknownInstance(const std::string& typed, const std::vector<Profile>& profiles) {
  const std::string type = withoutEcs(typed);
  std::vector<std::string> types;
  std::vector<std::string> families;
  for (const Profile& profile : profiles) {
    types.push_back(withoutEcs(profile.name));
    families.push_back(familyOf(types.back()));
  }
  const std::optional<std::string> nearestType = nearestWord(type, types);
  const std::optional<std::string> nearestFamily = nearestWord(familyOf(type), families);
  std::vector<std::string> near;
  for (size_t i = 0; i < profiles.size(); ++i) {
    // The first of two words wins a tie, so this names every type that is as near as the nearest.
    const bool isNear =
        nearestType ? nearestWord(type, {types[i], *nearestType}) == types[i] : families[i] == nearestFamily;
    if (isNear) near.push_back(profiles[i].name);
  }
  return {Blame::kUsage, shown(typed) + " is no built-in instance type and no file" +
                             (near.empty() ? "." : "; did you mean " + join(near, " or ") + "?") +
                             " `braid tuner profiles` lists the types, and `braid bench --write-profile` "
                             "measures any other"};
}

// How well a size explains the machine, from worst to best.
enum class Fit {
  kNone,
  kSameGpus,  // the CPUs are hidden, or their second threads are off
  kSameCpus,  // a sandbox shows only some of the GPUs
  kExact,
};

Fit fitOf(const Hardware& seen, const InstanceFamily& family, const InstanceSize& size) {
  // eRDMA interfaces are attached one by one, so a machine may have fewer than its type allows.
  if (seen.erdmaFunctions > (family.nic == NicKind::kErdma ? family.nics : 0)) return Fit::kNone;
  if (seen.mellanoxFunctions < family.mellanoxFunctions) return Fit::kNone;
  if (seen.mellanoxFunctions > 0 && family.mellanoxFunctions == 0) return Fit::kNone;

  const bool sameGpus = seen.gpus == size.gpus;
  const bool sameCpus = seen.cpus == size.cpus && seen.cpus != 0;
  if (family.gpu->pciIds[0] == 0) {
    const bool isUnlisted = seen.gpuId != 0 && gpuModelOf(seen.gpuId) == nullptr && !seen.hasNvswitch;
    return isUnlisted && sameGpus && sameCpus && seen.erdmaFunctions > 0 ? Fit::kExact : Fit::kNone;
  }
  if (!family.gpu->hasId(seen.gpuId) || seen.gpus > size.gpus) return Fit::kNone;
  if (sameCpus) return sameGpus ? Fit::kExact : Fit::kSameCpus;
  return sameGpus ? Fit::kSameGpus : Fit::kNone;
}

}  // namespace

std::vector<Profile> builtInProfiles() {
  std::vector<Profile> profiles;
  for (const InstanceFamily& family : instanceFamilies()) {
    for (const InstanceSize& size : family.sizes) profiles.push_back(profileOf(family, size));
  }
  return profiles;
}

Result<Profile> findProfile(const std::string& nameOrPath) {
  const std::vector<Profile> profiles = builtInProfiles();
  for (const Profile& profile : profiles) {
    if (withoutEcs(profile.name) == withoutEcs(nameOrPath)) return profile;
  }
  if (nameOrPath.find('/') == std::string::npos && access(nameOrPath.c_str(), F_OK) != 0) {
    const auto isOfFamily = [&](const Profile& profile) {
      return familyOf(withoutEcs(profile.name)) == withoutEcs(nameOrPath);
    };
    if (std::ranges::count_if(profiles, isOfFamily) == 1) return *std::ranges::find_if(profiles, isOfFamily);
    return unknownInstance(nameOrPath, profiles);
  }
  auto text = readUserFile(nameOrPath);
  BRAID_TRY(text.status());
  return parseProfile(*text, nameOrPath);
}

std::optional<Profile> detectProfile(const std::string& sysfs) {
  const Hardware seen = readHardware(sysfs);
  if (!seen.isAlibaba) return std::nullopt;
  std::optional<Profile> best;
  Fit bestFit = Fit::kNone;
  for (const InstanceFamily& family : instanceFamilies()) {
    for (const InstanceSize& size : family.sizes) {
      const Fit fit = fitOf(seen, family, size);
      const bool isSlower = best && family.nics * size.nicGbps < best->nics * best->nicGbps;
      if (fit > bestFit || (fit == bestFit && isSlower)) {
        best = profileOf(family, size);
        bestFit = fit;
      }
    }
  }
  return best;
}

}  // namespace braid::tuner
