// Asking libfabric what it has.
#pragma once

#include <vector>

#include "net_ib/fabric/library.h"
#include "plugin/transport/rail.h"

namespace braid::ofi {

// The provider of a NIC in this sysfs that the verbs transports cannot drive; empty if there is none.
std::string providerOfHardware(const std::string& sysfs);

// One entry for each NIC of the first provider that has what Braid needs, with GPU memory where that is
// offered. FI_PROVIDER narrows the choice.
Result<std::vector<OwnedInfo>> findNics(const Host& host);

// Which of the host's chosen interfaces has the NIC's address, if any.
std::optional<size_t> interfaceOf(const Host& host, const fi_info& nic);

// Data loaders fork.
Status checkForkSafety(const fi_info& nic);

}  // namespace braid::ofi
