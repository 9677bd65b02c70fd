// Everything that steers the tuner, and that every rank must therefore have alike.
#pragma once

#include "plugin/base/config/settings.h"
#include "tuner/profile.h"
#include "tuner/rules.h"

namespace braid::tuner {

enum class Arm : uint8_t { kModel, kObserve, kOff };

struct Steering {
  Arm arm = Arm::kModel;
  bool observesByDefault = false;  // the arm is kObserve because of the profile, not the user
  bool deterministic = false;
  bool userRestricts = false;  // with NCCL_ALGO or NCCL_PROTO
  std::string overrides;       // those two, and an NCCL_TUNER_PLUGIN that is not Braid
  std::optional<Profile> profile;
  bool profileIsNamed = false;  // and not detected
  std::vector<Rule> rules;
  std::string rulesFile;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  bool collNet = false;  // Braid's own, and no other plugin's
  int reducers = 0;

  // The profile, if the network path is to report its figures.
  const Profile* appliedProfile() const { return arm == Arm::kModel && profile ? &*profile : nullptr; }
  // Equal where ranks choose alike, whatever their files are called. Never 0.
  uint64_t digest() const;
  // The part of it that is the user's to keep equal, and that hosts of different types share. Never 0.
  uint64_t settingsDigest(bool withNamedProfile) const;
  // "tuner model, profile NAME, digest 0123456789abcdef", then any rules, determinism and CollNet.
  std::string summary() const;
};

// Reads the tuner's settings and the files that they name. `sysfs` is for detection. `transport` is Braid's,
// if it is known.
Result<Steering> loadSteering(const Environment& environment, const std::string& sysfs,
                              const std::string& transport = "");

}  // namespace braid::tuner
