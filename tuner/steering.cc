#include "tuner/steering.h"

#include <algorithm>
#include <cinttypes>

#include "plugin/base/util/text.h"
#include "tuner/cost_model.h"

namespace braid::tuner {
namespace {

constexpr std::array<const char*, 3> kArmNames = {"model", "observe", "off"};

const char* armName(Arm arm) { return kArmNames[static_cast<size_t>(arm)]; }

uint64_t fnv1a(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

// Beside another network plugin, a mistake in a network setting is not the tuner's business.
Environment tunerVariables(Environment environment) {
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return !name.starts_with("NCCL_BRAID_TUNER") && name != "NCCL_BRAID_INSTANCE" &&
           name != "NCCL_BRAID_DETERMINISTIC" && name != "NCCL_ALGO" && name != "NCCL_PROTO";
  });
  return environment;
}

// A wrong list is for the network to report.
void addCollNet(const Environment& environment, const std::string& transport, Steering& steering) {
  const auto valueOf = [&](const char* name) {
    return environment.contains(name) ? environment.at(name) : "";
  };
  const bool besideAnother = transport.empty() && !valueOf("NCCL_TUNER_PLUGIN").empty() &&
                             valueOf("NCCL_NET_PLUGIN").find("braid") == std::string::npos;
  auto settings = parseSettings({{"NCCL_COLLNET_ENABLE", valueOf("NCCL_COLLNET_ENABLE")},
                                 {"NCCL_BRAID_REDUCERS", valueOf("NCCL_BRAID_REDUCERS")}});
  steering.collNet = settings.ok() && settings->collNet && !besideAnother;
  steering.reducers = steering.collNet ? static_cast<int>(settings->reducers.size()) : 0;
}

// NCCL compares none of these between ranks. Differences that it would survive can split Braid's choices.
std::string overridesIn(const Environment& environment) {
  std::string text;
  for (const std::string name : {"NCCL_ALGO", "NCCL_PROTO", "NCCL_TUNER_PLUGIN"}) {
    const std::string value = environment.contains(name) ? lowerCase(trim(environment.at(name))) : "";
    if (!value.empty() && value.find("braid") == std::string::npos)
      text.append(", ").append(name).append("=").append(value);
  }
  return text;
}

bool steers(const Steering& steering) {
  return steering.deterministic ||
         (steering.arm == Arm::kModel && (steering.profile || !steering.rules.empty()));
}

std::string collNetText(const Steering& steering) {
  if (!steering.collNet) return "";
  return steering.reducers == 0 ? ", CollNet among peers"
                                : format(", CollNet through %d reducers", steering.reducers);
}

Status addProfile(const std::string& instance, const std::string& sysfs, Steering& steering) {
  if (instance.empty()) {
    steering.profile = detectProfile(sysfs);
    return {};
  }
  auto profile = findProfile(instance);
  if (profile.ok()) steering.profile = std::move(*profile);
  steering.profileIsNamed = profile.ok();
  return profile.status().within("NCCL_BRAID_INSTANCE");
}

bool isCarriedBy(NicKind nic, const std::string& transport) {
  if (transport == "socket") return nic == NicKind::kTcp;
  return transport == "erdma" ? nic == NicKind::kErdma : nic == NicKind::kRoce || nic == NicKind::kInfiniband;
}

// A built-in profile describes the type's best network, which this host may not be using.
void dropProfileOfOtherNetwork(const std::string& instance, const std::string& transport,
                               Steering& steering) {
  if (!steering.profile || transport.empty() || isCarriedBy(steering.profile->nic, transport)) return;
  const bool isBuiltIn = steering.profile->name.find(lowerCase(instance)) != std::string::npos &&
                         std::ranges::count(builtInProfiles(), *steering.profile) != 0;
  if (!isBuiltIn) return;
  (steering.profileIsNamed ? steering.warnings : steering.notes)
      .push_back(
          format("the tuner does not use profile %s, which describes %s, on transport %s. `braid bench "
                 "--write-profile` measures one that fits",
                 steering.profile->name.c_str(), nameOf(steering.profile->nic).c_str(), transport.c_str()));
  steering.profile.reset();
  steering.profileIsNamed = false;
}

// On these NCCL's own model is near the truth, and Braid's has not been tried.
void observeFastFabric(Steering& steering) {
  if (!steering.profile || !isCarriedBy(steering.profile->nic, "ib")) return;
  steering.notes.emplace_back(
      "on RoCE and InfiniBand the tuner's model chooses only with NCCL_BRAID_TUNER=model");
  if (steering.rules.empty()) {
    steering.arm = Arm::kObserve;
    steering.observesByDefault = true;
  } else {
    steering.profile.reset();
    steering.profileIsNamed = false;
  }
}

Status addRules(const std::string& path, Steering& steering) {
  auto file = loadRules(path);
  BRAID_TRY(file.status().within("NCCL_BRAID_TUNER_FILE"));
  steering.rules = std::move(file->rules);
  steering.rulesFile = path;
  steering.warnings = std::move(file->warnings);
  return {};
}

}  // namespace

uint64_t Steering::digest() const {
  std::string text = format("%s %d %d\n", armName(arm), deterministic, kModelVersion);
  if (arm == Arm::kModel) text += (profile ? canonicalFigures(*profile) : "") + "\n" + canonicalRules(rules);
  if (appliedProfile() != nullptr) text += collNetText(*this);
  if (steers(*this)) text += overrides;
  return std::max<uint64_t>(fnv1a(text), 1);
}

uint64_t Steering::settingsDigest(bool withNamedProfile) const {
  Steering settings = *this;
  if (observesByDefault) settings.arm = Arm::kModel;
  if (observesByDefault || !withNamedProfile || !profileIsNamed) settings.profile.reset();
  return settings.digest();
}

std::string Steering::summary() const {
  std::string text = format("tuner %s, profile %s, digest %016" PRIx64, armName(arm),
                            profile ? profile->name.c_str() : "none", digest());
  if (deterministic) text += ", deterministic";
  if (!rulesFile.empty())
    text += format(", %zu %s from %s", rules.size(), rules.size() == 1 ? "rule" : "rules", rulesFile.c_str());
  return text + collNetText(*this) + (steers(*this) ? overrides : "");
}

Result<Steering> loadSteering(const Environment& environment, const std::string& sysfs,
                              const std::string& transport) {
  auto settings = parseSettings(tunerVariables(environment));
  BRAID_TRY(settings.status());
  Steering steering;
  if (settings->tuner == "off") steering.arm = Arm::kOff;
  if (settings->tuner == "observe") steering.arm = Arm::kObserve;
  steering.deterministic = settings->deterministic;
  steering.userRestricts = settings->choicesRestricted;
  steering.overrides = overridesIn(environment);
  addCollNet(environment, transport, steering);

  const Status profile = addProfile(settings->instance, sysfs, steering);
  if (steering.arm == Arm::kOff) {  // the way out of any trouble with the tuner, so it must not fail
    if (!profile.ok()) steering.warnings.push_back(profile.message());
    return steering;
  }
  BRAID_TRY(profile);
  if (!settings->tunerFile.empty()) BRAID_TRY(addRules(settings->tunerFile, steering));
  dropProfileOfOtherNetwork(settings->instance, transport, steering);
  if (settings->tuner.empty()) observeFastFabric(steering);
  return steering;
}

}  // namespace braid::tuner
