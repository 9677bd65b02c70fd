#include "net_ib/fabric/providers.h"

#include <sys/utsname.h>

#include <algorithm>
#include <cstring>

#include "plugin/base/util/text.h"

namespace braid::ofi {
namespace {

constexpr uint32_t kOldestRelease = FI_VERSION(1, 17);
// It brought the option that forbids a provider to call CUDA.
constexpr uint32_t kNewestInterface = FI_VERSION(1, 18);

OwnedInfo hintsFor(const std::string& provider, bool gpu) {
  OwnedInfo hints(library().copyInfo(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG | FI_TAGGED | (gpu ? FI_HMEM : 0);
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  fi_domain_attr& domain = *hints->domain_attr;
  domain.threading = FI_THREAD_DOMAIN;
  domain.data_progress = FI_PROGRESS_MANUAL;
  domain.resource_mgmt = FI_RM_ENABLED;
  domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT |
                   (gpu ? FI_MR_HMEM : 0);
  if (!provider.empty()) hints->fabric_attr->prov_name = strdup(provider.c_str());
  return hints;
}

OwnedInfo ask(const fi_info* hints, uint64_t flags = 0) {
  fi_info* list = nullptr;
  const uint32_t version = std::min(library().version(), kNewestInterface);
  return OwnedInfo(library().getInfo(version, nullptr, nullptr, flags, hints, &list) == 0 ? list : nullptr);
}

std::string providersIn(const OwnedInfo& list) {
  std::vector<std::string> names;
  for (const fi_info* entry = list.get(); entry != nullptr; entry = entry->next) {
    const std::string name = entry->fabric_attr->prov_name;
    if (name.find("ofi_") == std::string::npos && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names.empty() ? "none" : join(names, ", ");
}

Status noProvider() {
  const char* filter = std::getenv("FI_PROVIDER");
  return {
      Blame::kUsage,
      format("libfabric %s has no provider with reliable, tagged messages on this host (FI_PROVIDER%s). It "
             "was built with: %s. Set FI_PROVIDER to one whose NIC is here; FI_LOG_LEVEL=info says why each "
             "declines",
             releaseText(library().version()).c_str(),
             filter == nullptr ? " is not set" : ("=" + std::string(filter)).c_str(),
             providersIn(ask(nullptr, FI_PROV_ATTR_ONLY)).c_str())};
}

std::optional<IpAddress> addressOf(const fi_info& nic) {
  const bool isIp = nic.addr_format == FI_SOCKADDR || nic.addr_format == FI_SOCKADDR_IN ||
                    nic.addr_format == FI_SOCKADDR_IN6;
  if (!isIp || nic.src_addr == nullptr) return std::nullopt;
  return IpAddress::of(static_cast<const sockaddr*>(nic.src_addr));
}

// A provider such as tcp lists every address of every interface, and NCCL_SOCKET_* chooses among those.
bool isAdmitted(const Host& host, const fi_info& nic) {
  const std::string name = nic.domain_attr->name;
  if (name.ends_with("-xrc")) return false;  // the same verbs device again
  // Asking for FI_REMOTE_COMM would rule out shared memory too, but also tcp's loopback.
  if (std::ranges::count(host.allInterfaces, name, &Interface::name) == 0)
    return ((nic.caps | nic.domain_attr->caps) & (FI_LOCAL_COMM | FI_REMOTE_COMM)) != FI_LOCAL_COMM;
  const auto chosen = std::ranges::find(host.interfaces, name, &Interface::name);
  const auto address = addressOf(nic);
  return chosen != host.interfaces.end() && (!address || *address == chosen->addresses.front().address);
}

std::vector<OwnedInfo> nicsIn(const Host& host, const OwnedInfo& list) {
  std::vector<OwnedInfo> nics;
  for (const fi_info* entry = list.get(); entry != nullptr; entry = entry->next) {
    const auto excludes = [&](const OwnedInfo& taken) {
      return std::strcmp(taken->fabric_attr->prov_name, entry->fabric_attr->prov_name) != 0 ||
             std::strcmp(taken->domain_attr->name, entry->domain_attr->name) == 0;
    };
    if (!isAdmitted(host, *entry) || std::ranges::any_of(nics, excludes)) continue;
    if (!nics.emplace_back(library().copyInfo(entry))) throw std::bad_alloc();
  }
  return nics;
}

}  // namespace

std::string providerOfHardware(const std::string& sysfs) {
  if (!entriesOf(sysfs + "/class/cxi").empty()) return "cxi";
  // Bound devices are the entries that are named by a PCI address.
  const auto isFunction = [](const std::string& name) { return name.find(':') != std::string::npos; };
  return std::ranges::any_of(entriesOf(sysfs + "/bus/pci/drivers/efa"), isFunction) ? "efa" : "";
}

Result<std::vector<OwnedInfo>> findNics(const Host& host) {
  if (const Status& loaded = library().file.status(); !loaded.ok()) {
    return Status(Blame::kSystem,
                  "cannot load libfabric (" + loaded.message() +
                      "). Install it, as Debian's libfabric1, or add its folder to LD_LIBRARY_PATH");
  }
  if (library().version() < kOldestRelease) {
    return Status(Blame::kSystem, "this host has libfabric " + releaseText(library().version()) +
                                      "; install " + releaseText(kOldestRelease) + " or later");
  }
  const OwnedInfo list = ask(hintsFor("", false).get());
  if (!list) return noProvider();
  std::vector<OwnedInfo> nics = nicsIn(host, list);
  if (nics.empty()) {
    return Status(Blame::kUsage,
                  format("libfabric's provider %s has none of the interfaces that Braid chose, "
                         "such as %s; see NCCL_SOCKET_IFNAME and FI_TCP_IFACE",
                         list->fabric_attr->prov_name, host.interfaces[0].name.c_str()));
  }
  if (library().version() < kNewestInterface) return nics;
  // Asking for GPU memory must not change the provider.
  const std::string chosen = nics[0]->fabric_attr->prov_name;
  std::vector<OwnedInfo> withGpu = nicsIn(host, ask(hintsFor(chosen, true).get()));
  if (withGpu.size() == nics.size() && withGpu[0]->fabric_attr->prov_name == chosen) return withGpu;
  return nics;
}

Status checkForkSafety(const fi_info& nic) {
  utsname system{};
  uname(&system);
  const auto isSet = [](const char* name) { return std::getenv(name) != nullptr; };
  if (std::strcmp(nic.fabric_attr->prov_name, "efa") != 0 || strverscmp(system.release, "5.13") >= 0 ||
      std::ranges::any_of(std::array{"FI_EFA_FORK_SAFE", "RDMAV_FORK_SAFE", "IBV_FORK_SAFE"}, isSet)) {
    return {};
  }
  return {Blame::kUsage,
          "before Linux 5.13, provider efa survives a fork only with FI_EFA_FORK_SAFE=1; set it"};
}

std::optional<size_t> interfaceOf(const Host& host, const fi_info& nic) {
  const auto address = addressOf(nic);
  for (size_t index = 0; address && index < host.interfaces.size(); ++index) {
    if (std::ranges::count(host.interfaces[index].addresses, *address, &Subnet::address) != 0) return index;
  }
  return std::nullopt;
}

}  // namespace braid::ofi
