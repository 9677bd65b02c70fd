#include "plugin/core/wire/handle.h"

#include "plugin/base/util/text.h"

namespace braid {

Result<Handle> Handle::read(const void* bytes) {
  Handle handle;
  std::memcpy(&handle, bytes, sizeof handle);
  const auto* raw = static_cast<const uint8_t*>(bytes);
  if (std::all_of(raw, raw + sizeof handle, [](uint8_t byte) { return byte == 0; })) {
    return Status(Blame::kUsage, "the peer's handle is all zeros: the peer has not listened; see its log");
  }
  if (handle.signature.magic != Signature().magic) {
    return Status(
        Blame::kUsage,
        "the peer's handle is not Braid's: the peer uses stock NCCL's network or another plugin. Install "
        "Braid on every host and set NCCL_NET_PLUGIN=braid and NCCL_NET=Braid on every rank");
  }
  if (handle.signature.version != wire::kVersion) {
    return Status(Blame::kUsage,
                  format("the peer's Braid speaks wire version %u, and this one (" BRAID_VERSION
                         ") version %u. Install the same release on every host",
                         handle.signature.version, wire::kVersion));
  }
  if (!std::ranges::all_of(handle.listenAddresses, &ListenAddress::isSound) ||
      handle.listenAddresses[0].address.version == 0 || handle.bulkLanes > kMaxBulkLanes) {
    return Status(Blame::kUsage, "the peer's handle is damaged");
  }
  return handle;
}

}  // namespace braid
