// The public NCCL calls that a rank makes, declared here so that building needs no nccl.h.
#pragma once

#include <stdexcept>
#include <string>

#include "tools/common/nccl_library.h"
#include "tools/try/gpu/device.h"
#include "tools/try/messages.h"

namespace braid::tools::rig {

struct Comm;

class NcclApi {
  const NcclLibrary& library_;

  // A call that throws if it fails, or if this release lacks it.
  template <class... Arguments>
  class Call {
   public:
    Call(const NcclApi* api, const char* name) : api_(*api), name_(name), symbol_(api->library_.find(name)) {}
    void operator()(Arguments... arguments) const {
      const ElfSymbol& symbol = symbol_ ? *symbol_ : api_.library_.require(name_);
      api_.check(reinterpret_cast<int (*)(Arguments...)>(symbol.address)(arguments...), name_);
    }

   private:
    const NcclApi& api_;
    const char* name_;
    const ElfSymbol* symbol_;
  };

 public:
  explicit NcclApi(const NcclLibrary& library) : library_(library) {}
  NcclApi(const NcclApi&) = delete;
  NcclApi& operator=(const NcclApi&) = delete;

  void check(int result, const char* what) const {
    if (result == 0) return;
    const std::string text = library_.get<const char*(int)>("ncclGetErrorString")(result);
    // What follows in brackets is advice to turn on the log, which is on.
    throw std::runtime_error(std::string(what) + " failed: " + text.substr(0, text.find(" (")));
  }

  Call<UniqueId*> getUniqueId{this, "ncclGetUniqueId"};
  Call<Comm**, int, UniqueId, int> commInitRank{this, "ncclCommInitRank"};
  Call<Comm*, int, int, Comm**, void*> commSplit{this, "ncclCommSplit"};
  Call<Comm*> commDestroy{this, "ncclCommDestroy"};
  Call<Comm*> commAbort{this, "ncclCommAbort"};
  Call<Comm*, int*> commCount{this, "ncclCommCount"};
  Call<Comm*, int*> commUserRank{this, "ncclCommUserRank"};
  Call<Comm*, int*> commGetAsyncError{this, "ncclCommGetAsyncError"};
  Call<Comm*, void*, size_t, void**> commRegister{this, "ncclCommRegister"};
  Call<Comm*, void*> commDeregister{this, "ncclCommDeregister"};
  Call<void**, size_t> memAlloc{this, "ncclMemAlloc"};
  Call<void*> memFree{this, "ncclMemFree"};
  Call<Comm*, void*, size_t, void**, int> commWindowRegister{this, "ncclCommWindowRegister"};
  Call<Comm*, void*> commWindowDeregister{this, "ncclCommWindowDeregister"};
  Call<> groupStart{this, "ncclGroupStart"};
  Call<> groupEnd{this, "ncclGroupEnd"};
  // The integers are the type, then the reduction, root or peer.
  Call<void*, void*, size_t, int, int, Comm*, Stream*> allReduce{this, "ncclAllReduce"};
  Call<void*, void*, size_t, int, Comm*, Stream*> allGather{this, "ncclAllGather"};
  Call<void*, void*, size_t, int, int, Comm*, Stream*> reduceScatter{this, "ncclReduceScatter"};
  Call<void*, void*, size_t, int, int, Comm*, Stream*> broadcast{this, "ncclBroadcast"};
  Call<void*, void*, size_t, int, int, int, Comm*, Stream*> reduce{this, "ncclReduce"};
  Call<void*, size_t, int, int, Comm*, Stream*> send{this, "ncclSend"};
  Call<void*, size_t, int, int, Comm*, Stream*> recv{this, "ncclRecv"};
};

}  // namespace braid::tools::rig
