// Sockets between the processes of one user on one node, named in the abstract namespace. Most ranks of a
// large node have no network connection, so these are their only links.
#pragma once

#include <string>

#include "plugin/base/os/fd.h"

namespace braid::quorum {

// Fails if another process has the name.
Result<Fd> listenLocally(const std::string& name);
// Gives no descriptor when nobody is waiting.
Fd acceptLocally(const Fd& listener);
Result<Fd> connectLocally(const std::string& name);

}  // namespace braid::quorum
