#pragma once

#include "plugin/collnet/bootstrap/admission.h"
#include "plugin/collnet/bootstrap/bootstrap_tree.h"

namespace braid::collnet {

struct Admission {
  Fd socket;
  Address address;  // of the reducer's listener for this worker
};

// A worker's side of the admission. The application's nonce and proof are filled in here.
Result<Admission> applyTo(const HostAndPort& reducer, const Application& application, const Secret& secret,
                          BootstrapTree& tree);

}  // namespace braid::collnet
