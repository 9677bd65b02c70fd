#include "net_ib/fabric/ofi_transport.h"

#include "net_ib/fabric/fabric_rail.h"
#include "net_ib/fabric/providers.h"
#include "net_ib/verbs/library.h"
#include "plugin/base/util/text.h"

namespace braid::ofi {
namespace {

// Every version of the table starts with the name.
bool isAnotherPlugin(const char* file) {
  const SharedLibrary library(file);
  for (int version = 6; version <= 12; ++version) {
    const auto* name = library.optional<const char*>(format("ncclNetPlugin_v%d", version).c_str());
    if (name != nullptr) return *name == nullptr || std::string_view(*name) != "Braid";
  }
  return false;
}

// Here Braid must copy what it receives, which the vendor's plugin need not.
Status declineHardware(const Settings& settings) {
  // sysfsRoot() loads libibverbs, which NCCL_IB_DISABLE forbids.
  const std::string provider = providerOfHardware(settings.ibDisabled == 1 ? "/sys" : verbs::sysfsRoot());
  if (provider.empty()) return absent("no NIC needs libfabric");
  const std::string hardware = provider == "efa" ? "this host has EFA" : "this host has Slingshot";
  for (const char* file : {"libnccl-net.so", "libnccl-net-ofi.so"}) {
    if (isAnotherPlugin(file)) {
      return outclassed(hardware + " and its own plugin, " + file +
                        ", which is far faster there. Unset NCCL_ENV_PLUGIN, NCCL_NET_PLUGIN and NCCL_NET to "
                        "use that, or set "
                        "NCCL_BRAID_TRANSPORT to ofi or socket");
    }
  }
  return {Blame::kSystem,
          hardware + ". Install aws-ofi-nccl and use it in place of Braid, or try NCCL_BRAID_TRANSPORT=ofi"};
}

}  // namespace

Result<Rails> discover(const Host& host) {
  if (host.settings.transport == "auto") return declineHardware(host.settings);
  Result<std::vector<OwnedInfo>> nics = Status();
  asGuest([&] { nics = findNics(host); });
  BRAID_TRY(nics.status());
  Rails rails;
  for (OwnedInfo& nic : *nics) {
    auto rail = makeRail(host, std::move(nic));
    BRAID_TRY(rail.status());
    rails.push_back(std::move(*rail));
  }
  return rails;
}

}  // namespace braid::ofi
