// libfabric, of any release from 1.17 on.
#pragma once

#include <rdma/fabric.h>

#include <functional>
#include <memory>

#include "plugin/base/os/shared_library.h"

namespace braid::ofi {

// All other calls go through each object's own table, by the headers' inline functions. Releases only append
// to structures, so the newest version of each symbol serves whichever headers this was built with.
struct Library {
  SharedLibrary file{"libfabric.so.1"};

  BRAID_REQUIRED(version, fi_version);
  BRAID_REQUIRED(getInfo, fi_getinfo);
  BRAID_REQUIRED(copyInfo, fi_dupinfo);
  BRAID_REQUIRED(freeInfo, fi_freeinfo);
  BRAID_REQUIRED(openFabric, fi_fabric);
  BRAID_REQUIRED(errorText, fi_strerror);
};

// Check file.status() before any other use. The first call belongs inside asGuest.
const Library& library();

// Runs work that may load libraries or start threads. Such threads take none of the application's signals,
// and handlers that such libraries install are removed again.
void asGuest(const std::function<void()>& work);

struct FreeInfo {
  void operator()(fi_info* info) const { library().freeInfo(info); }
};
using OwnedInfo = std::unique_ptr<fi_info, FreeInfo>;

// Such as "1.17".
std::string releaseText(uint32_t version);

// "<action>: <error in words>". The error may have either sign.
Status failure(const std::string& action, ssize_t error, Blame blame = Blame::kSystem);

}  // namespace braid::ofi
