// What the tuner knows about a kind of machine. docs/profiles.md describes the figures and the file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/base/util/status.h"

namespace braid::tuner {

enum class GpuLink : uint8_t { kPcie, kNvlink, kNvswitch };
enum class NicKind : uint8_t { kTcp, kErdma, kRoce, kInfiniband };

// One node. Bandwidths are for one direction.
struct Profile {
  std::string name;

  int gpus = 0;               // 0 if unknown; a job may use fewer
  std::string gpu;            // such as "A100 80G"
  int computeCapability = 0;  // 80 for 8.0; 0 if unknown
  GpuLink gpuLink = GpuLink::kPcie;
  double gpuLinkGbps = 0;  // from one GPU to the others of its node; 0 if unknown

  int nics = 1;
  NicKind nic = NicKind::kTcp;
  double nicGbps = 0;    // of each NIC
  double latencyUs = 0;  // of a small message, one way, from isend to the end of irecv
  double messageUs = 0;  // between small messages sent back to back; 0 if unknown
  double flowGbps = 0;   // the most that one of NCCL's connections carries; 0 if no limit is known

  // Where each figure comes from, by its key in the file.
  std::map<std::string, std::string> sources;

  bool operator==(const Profile&) const = default;
};

// As the file spells them.
std::string nameOf(GpuLink link);
std::string nameOf(NicKind nic);

// Whether the text is meant as a profile, valid or not.
bool looksLikeProfile(std::string_view text);
// `file` names the text in errors.
Result<Profile> parseProfile(std::string_view text, const std::string& file);
// The file form, which parseProfile reads back.
std::string profileText(const Profile& profile);
// The figures alone, without names or sources: equal for profiles that steer alike.
std::string canonicalFigures(const Profile& profile);

std::vector<Profile> builtInProfiles();
// A built-in instance type, with or without "ecs."; or else the path of a profile file; or else a family that
// has one size.
Result<Profile> findProfile(const std::string& nameOrPath);

// The built-in profile of this machine, if it has one. `sysfs` is the mount point, such as "/sys".
std::optional<Profile> detectProfile(const std::string& sysfs);

}  // namespace braid::tuner
