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
  if (!std::ranges::all_of(handle.doors, &Door::isSound) || handle.doors[0].address.version == 0 ||
      handle.bulkLanes > kMostBulkLanes) {
    return Status(Blame::kUsage, "the peer's handle is damaged");
  }
  return handle;
}

Roster Roster::of(std::span<const Entry> entries, size_t members) {
  Roster roster{static_cast<uint8_t>(entries.size()), static_cast<uint8_t>(members)};
  std::ranges::copy(entries, roster.rails.begin());
  return roster;
}

bool Roster::isSound() const {
  return members > 0 && members <= std::min<size_t>(count, kMostMembers) && count <= rails.size() &&
         std::ranges::all_of(
             rails, [](const Entry& entry) { return std::ranges::all_of(entry.doors, &Door::isSound); });
}

bool Roster::has(const Fabric& fabric) const {
  return std::ranges::count(std::span(rails).first(count), fabric, &Entry::fabric) != 0;
}

void Greeting::setAgreement(const Agreement& own) {
  digest = own.digest;
  own.summary.copy(summary.data(), summary.size());
}

Status Greeting::checkAgreement(const Agreement& own) const {
  if (digest == 0 || own.digest == 0 || digest == own.digest) return {};
  return {Blame::kUsage,
          "the ranks' tuners differ. Give all the same rule file and tuner settings, or "
          "NCCL_BRAID_TUNER=off. The sender has " +
              printable(summary) + "; the receiver has " + own.summary};
}

void Greeting::setText(const std::string& words) {
  text.fill(0);
  words.copy(text.data(), text.size());
}

void Greeting::setFailure(const Status& cause) {
  verdict = Verdict::kFailed;
  blame = cause.blame();
  setText(cause.message());
}

void Greeting::setComplaint(const Status& cause, uint8_t about, bool isLasting) {
  setFailure(cause);
  verdict = Verdict::kComplaint;
  blame = Blame::kPeer;
  rail = about;
  lasting = isLasting ? 1 : 0;
}

Status Greeting::failure() const {
  return {wire::checkedBlame(blame), "the peer reports: " + printable(text)};
}

Result<bool> GreetingReader::read(const Fd& socket) {
  if (filled_ == sizeof greeting_) return true;
  auto bytes = tcp::receiveSome(socket, std::as_writable_bytes(std::span(&greeting_, 1)).subspan(filled_));
  BRAID_TRY(bytes.status());
  filled_ += *bytes;
  const Signature ours;
  if (std::memcmp(&greeting_.signature, &ours, std::min(filled_, sizeof ours)) != 0) {
    return Status(Blame::kPeer, "it does not speak this version of Braid's protocol", EPROTO);
  }
  return filled_ == sizeof greeting_;
}

Status checkLink(const Rail& rail) {
  if (rail.info().capabilities.ridesHandshake || rail.linkIsUp()) return {};
  return {Blame::kSystem, rail.info().name + " is down"};
}

std::string processName() { return format("%s (pid %d)", hostName().c_str(), getpid()); }

}  // namespace braid
