#include "net_erdma/machine.h"

#include "net_ib/verbs/ports.h"
#include "plugin/base/util/text.h"
#include "tuner/profile.h"

namespace braid::erdma {

std::vector<std::string> erdmaFunctions(const std::string& sysfs) {
  std::vector<std::string> functions = entriesOf(sysfs + "/bus/pci/devices");
  std::erase_if(functions, [&](const std::string& id) {
    return !verbs::isErdmaFunction(sysfs + "/bus/pci/devices/" + id);
  });
  return functions;
}

std::optional<int> instanceMbps(const std::string& sysfs, const std::string& named) {
  std::optional<tuner::Profile> profile;
  if (named.empty()) {
    profile = tuner::detectProfile(sysfs);
  } else if (auto found = tuner::findProfile(named); found.ok()) {  // the tuner reports a wrong name
    profile = *found;
  }
  if (!profile || profile->nic != tuner::NicKind::kErdma) return std::nullopt;
  return static_cast<int>(profile->nicGbps * 1000);
}

}  // namespace braid::erdma
