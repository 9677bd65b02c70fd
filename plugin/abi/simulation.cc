#include "plugin/abi/simulation.h"

#include <dlfcn.h>
#include <unwind.h>

#include <string_view>

namespace braid::abi {
namespace {

constexpr int kMaxFrames = 16;

struct StackSearch {
  int frames = 0;
  bool found = false;
};

_Unwind_Reason_Code visitFrame(_Unwind_Context* frame, void* state) {
  auto& search = *static_cast<StackSearch*>(state);
  Dl_info symbol{};
  // The function also has a name that starts with p.
  search.found = dladdr(reinterpret_cast<void*>(_Unwind_GetIP(frame) - 1), &symbol) != 0 &&
                 symbol.dli_sname != nullptr &&
                 std::string_view(symbol.dli_sname).ends_with("ncclGroupSimulateEnd");
  return search.found || ++search.frames == kMaxFrames ? _URC_NORMAL_STOP : _URC_NO_REASON;
}

}  // namespace

bool isSimulating() {
  StackSearch search;
  _Unwind_Backtrace(visitFrame, &search);
  return search.found;
}

}  // namespace braid::abi
