#include "tools/bench/stock_table.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdlib>
#include <system_error>

#include "plugin/abi/net_tables.h"
#include "tools/common/locate.h"
#include "tools/common/nccl_library.h"
#include "tools/common/overwrite.h"

namespace braid::bench {
namespace {

struct Release {
  int since;
  int netVersion;
  size_t tableBytes;
};

constexpr Release kReleases[] = {
    {23000, 12, sizeof(nccl::NetV12)}, {22800, 11, sizeof(nccl::NetV11)}, {22600, 10, sizeof(nccl::NetV10)},
    {22400, 9, sizeof(nccl::NetV9)},   {22000, 8, sizeof(nccl::NetV8)},   {21900, 7, sizeof(nccl::NetV7)},
    {21700, 6, sizeof(nccl::NetV6)},
};

void setOrUnset(const char* variable, int value) {
  if (value == 0) {
    unsetenv(variable);
  } else {
    setenv(variable, std::to_string(value).c_str(), 1);
  }
}

// Stock's sockets ask for the current GPU when they connect, only to name their threads.
void makeSucceed(const tools::ElfSymbol& function) {
#if defined(__x86_64__)
  constexpr uint8_t kReturnZero[] = {0xf3, 0x0f, 0x1e, 0xfa, 0x31, 0xc0, 0xc3};  // endbr64; xor eax, eax; ret
#elif defined(__aarch64__)
  constexpr uint32_t kReturnZero[] = {0x52800000, 0xd65f03c0};  // mov w0, #0; ret
#else
#error "braid bench supports x86-64 and AArch64"
#endif
  if (!tools::overwrite(function.address, kReturnZero, sizeof kReturnZero, PROT_READ | PROT_EXEC)) {
    throw std::system_error(errno, std::generic_category(), "cannot patch NCCL to run without a GPU");
  }
}

}  // namespace

StockTable loadStockTable(const std::string& ncclPath, const Arm& arm) {
  if (ncclPath.empty())
    throw std::runtime_error("this host was given --no-stock; give it to both or neither");
  setOrUnset("NCCL_SOCKET_NTHREADS", arm.socketThreads);
  setOrUnset("NCCL_NSOCKS_PERTHREAD", arm.socketsPerThread);
  // Stock ignores the logger that it is given, and prints.
  setenv("NCCL_DEBUG", "WARN", 0);

  const tools::NcclLibrary library(ncclPath);
  if (const tools::ElfSymbol* getDevice = library.find("cudaGetDevice")) makeSucceed(*getDevice);
  const tools::ElfSymbol& table =
      library.require(arm.network == Network::kStockIb ? "ncclNetIb" : "ncclNetSocket");
  for (const Release& release : kReleases) {
    if (library.version() < release.since) continue;
    if (table.bytes != release.tableBytes) break;
    return {{reinterpret_cast<const void*>(table.address), release.netVersion}, library.versionText()};
  }
  throw std::runtime_error(fmt::format("the net table of NCCL {} is unknown here; {}", library.versionText(),
                                       tools::kHowToGetNccl));
}

}  // namespace braid::bench
