#include "plugin/core/wire/handshake.h"

#include <unistd.h>

#include <cstring>

#include "plugin/base/net/tcp.h"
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

RailList RailList::of(std::span<const Entry> entries, size_t members) {
  RailList railList{static_cast<uint8_t>(entries.size()), static_cast<uint8_t>(members)};
  std::ranges::copy(entries, railList.rails.begin());
  return railList;
}

bool RailList::isSound() const {
  return members > 0 && members <= std::min<size_t>(count, kMaxMembers) && count <= rails.size() &&
         std::ranges::all_of(rails, [](const Entry& entry) {
           return std::ranges::all_of(entry.listenAddresses, &ListenAddress::isSound);
         });
}

bool RailList::has(const Fabric& fabric) const {
  return std::ranges::count(std::span(rails).first(count), fabric, &Entry::fabric) != 0;
}

void Hello::setTunerDigest(const TunerDigest& own) {
  digest = own.digest;
  own.summary.copy(summary.data(), summary.size());
}

Status Hello::checkTunerDigest(const TunerDigest& own) const {
  if (digest == 0 || own.digest == 0 || digest == own.digest) return {};
  return {Blame::kUsage,
          "the ranks' tuners differ. Give all the same rule file and tuner settings, or "
          "NCCL_BRAID_TUNER=off. The sender has " +
              printable(summary) + "; the receiver has " + own.summary};
}

void Hello::setText(const std::string& words) {
  text.fill(0);
  words.copy(text.data(), text.size());
}

void Hello::setFailure(const Status& cause) {
  verdict = Verdict::kFailed;
  blame = cause.blame();
  setText(cause.message());
}

void Hello::setReconnectRequest(const Status& cause, uint8_t about, bool isLasting) {
  setFailure(cause);
  verdict = Verdict::kReconnect;
  blame = Blame::kPeer;
  rail = about;
  lasting = isLasting ? 1 : 0;
}

Status Hello::failure() const { return {wire::checkedBlame(blame), "the peer reports: " + printable(text)}; }

Result<bool> HelloReader::read(const Fd& socket) {
  if (filled_ == sizeof hello_) return true;
  auto bytes = tcp::receiveSome(socket, std::as_writable_bytes(std::span(&hello_, 1)).subspan(filled_));
  BRAID_TRY(bytes.status());
  filled_ += *bytes;
  const Signature ours;
  if (std::memcmp(&hello_.signature, &ours, std::min(filled_, sizeof ours)) != 0) {
    return Status(Blame::kPeer, "it does not speak this version of Braid's protocol", EPROTO);
  }
  return filled_ == sizeof hello_;
}

Status checkLink(const Rail& rail) {
  if (rail.info().capabilities.ridesHandshake || rail.linkIsUp()) return {};
  return {Blame::kSystem, rail.info().name + " is down"};
}

std::string processName() { return format("%s (pid %d)", hostName().c_str(), getpid()); }

}  // namespace braid
