#include "plugin/abi/simulation.h"

#include <dlfcn.h>
#include <unwind.h>

#include <cstdlib>
#include <string_view>

namespace braid::abi {
namespace {

constexpr int kMaxFrames = 16;
constexpr const char* kSimulateEnd = "ncclGroupSimulateEnd";

struct StackSearch {
  int frames = 0;
  bool found = false;
};

_Unwind_Reason_Code visitFrame(_Unwind_Context* frame, void* state) {
  auto& search = *static_cast<StackSearch*>(state);
  Dl_info symbol{};
  // The function also has a name that starts with p.
  search.found = dladdr(reinterpret_cast<void*>(_Unwind_GetIP(frame) - 1), &symbol) != 0 &&
                 symbol.dli_sname != nullptr && std::string_view(symbol.dli_sname).ends_with(kSimulateEnd);
  return search.found || ++search.frames == kMaxFrames ? _URC_NORMAL_STOP : _URC_NO_REASON;
}

}  // namespace

bool isSimulating() {
  StackSearch search;
  _Unwind_Backtrace(visitFrame, &search);
  return search.found;
}

bool simulationsAreVisible(const void* functionOfNccl) {
  // NCCL then asks the tuner from threads of its own.
  const char* usesThreads = std::getenv("NCCL_SINGLE_PROC_MEM_REG_ENABLE");
  if (usesThreads != nullptr && std::strtoll(usesThreads, nullptr, 0) != 0) return false;
  Dl_info nccl{};
  if (dladdr(functionOfNccl, &nccl) == 0) return false;
  void* library = dlopen(nccl.dli_fname, RTLD_LAZY | RTLD_NOLOAD);  // null for the program itself
  Dl_info found{};
  const bool isExported =
      dladdr(dlsym(library != nullptr ? library : RTLD_DEFAULT, kSimulateEnd), &found) != 0 &&
      found.dli_fbase == nccl.dli_fbase;
  if (library != nullptr) dlclose(library);
  return isExported;
}

}  // namespace braid::abi
