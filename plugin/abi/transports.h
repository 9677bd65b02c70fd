#pragma once

#include "net_erdma/erdma_transport.h"
#include "net_ib/fabric/ofi_transport.h"
#include "net_ib/ib_transport.h"
#include "net_socket/socket_transport.h"

namespace braid::abi {

// In the order that chooseTransport needs.
inline constexpr Transport kTransports[] = {
    {"erdma", erdma::discover}, {"ib", ib::discover}, {"ofi", ofi::discover}, {"socket", socket::discover}};

}  // namespace braid::abi
