#include "tools/doctor/traits.h"

#include <fmt/core.h>

namespace braid::doctor {

std::string railsText(const Checkup& host) {
  if (host.rails.empty()) return "no rails";
  return fmt::format("{} x {}", host.railsOn(host.rails[0].fabric).size(), host.rails[0].fabric);
}

std::vector<Trait> traitsOf(const Checkup& host) {
  using enum Severity;
  std::vector<Trait> traits;
  const auto add = [&](Severity severity, const std::string& what, const std::string& value, const char* fix,
                       const std::string& key = "") {
    if (!value.empty()) traits.push_back({what, key.empty() ? value : key, value, severity, fix});
  };
  add(kError, "the release of Braid", host.plugin.version, "install the same release on every host");
  add(kError, "the release of NCCL", host.nccl.version, "install the same release on every host");
  add(kError, "the network that NCCL would use", host.nccl.net ? "Braid" : "not Braid",
      "run `braid doctor` on each, and follow its findings");
  add(kError, "what steers the tuner", host.tuner.summary,
      "give all the same rules and tuner settings, or NCCL_BRAID_TUNER=off", host.tuner.settings);
  add(kWarning, "the tuner's profile",
      host.tuner.profile.empty() ? "none"
                                 : fmt::format("{} (figures {})", host.tuner.profile, host.tuner.figures),
      "give all the same NCCL_BRAID_INSTANCE, or the tuner leaves every choice to NCCL", host.tuner.figures);
  add(kWarning, "their rails", railsText(host), "compare the NICs that `braid doctor` lists on each");
  for (const RailFacts& rail : host.rails) {
    if (rail.mtu == 0) continue;
    add(kError, fmt::format("the MTU of {} rail {}", rail.fabric, host.placeOf(rail) + 1),
        fmt::format("{} ({})", rail.mtu, rail.name), "give all one MTU, with `ip link set NAME mtu BYTES`",
        std::to_string(rail.mtu));
  }
  return traits;
}

}  // namespace braid::doctor
