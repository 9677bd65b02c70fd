#include "plugin/collnet/bootstrap/admission.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "plugin/base/os/random.h"
#include "plugin/base/net/tcp.h"
#include "plugin/base/util/text.h"

namespace braid::collnet {
namespace {

constexpr size_t kLeastSecretBytes = 16;
constexpr size_t kMostSecretBytes = 4096;
constexpr const char* kHowToMakeSecret = "make one with `head -c 32 /dev/urandom | base64`";

// The two proofs cover different lengths, so neither can stand in for the other.
Digest proofOf(const std::string& secret, const Hearing& hearing, const Digest& proof) {
  const auto* start = reinterpret_cast<const std::byte*>(&hearing);
  return hmac(std::as_bytes(std::span(secret)), {start, proof.data()});
}

// Windows PowerShell writes UTF-16, and some editors start UTF-8 with a byte order mark.
std::string withoutEncoding(std::string text) {
  if (text.starts_with("\xef\xbb\xbf")) return text.substr(3);
  if (!text.starts_with("\xff\xfe") && !text.starts_with("\xfe\xff")) return text;
  std::erase(text, '\0');
  return text.substr(2);
}

}  // namespace

Result<Nonce> randomNonce() { return randomValue<Nonce>(); }

Result<Secret> Secret::read(const std::string& path) {
  const auto unreadable = [](int error) {
    return Status(Blame::kUsage, format("cannot read the file: %s", std::strerror(error)));
  };
  auto file = Fd::open("open", [&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); });
  if (!file.ok()) return unreadable(file.status().errorNumber());
  std::string text(kMostSecretBytes + 1, '\0');
  const ssize_t size = ::read(file->get(), text.data(), text.size());
  if (size < 0) return unreadable(errno);
  text.resize(size);
  const std::string secret(trim(withoutEncoding(text)));
  if (secret.size() >= kLeastSecretBytes && text.size() <= kMostSecretBytes) return Secret(secret);
  return Status(Blame::kUsage, format("the file must hold a secret of %zu to %zu bytes; %s",
                                      kLeastSecretBytes, kMostSecretBytes, kHowToMakeSecret));
}

Digest Secret::proveApplication(const Hearing& hearing) const {
  return proofOf(text_, hearing, hearing.application.proof);
}

Digest Secret::proveDecision(const Hearing& hearing) const {
  return proofOf(text_, hearing, hearing.decision.proof);
}

Result<bool> Dialogue::move(const void* end, bool sending) {
  std::byte* next = reinterpret_cast<std::byte*>(&hearing_) + moved_;
  const ptrdiff_t left = static_cast<const std::byte*>(end) - next;
  if (left <= 0) return true;
  const std::span rest(next, left);
  auto moved = sending ? tcp::sendSome(socket_, rest) : tcp::receiveSome(socket_, rest);
  BRAID_TRY(moved.status());
  moved_ += *moved;
  return *moved == rest.size();
}

}  // namespace braid::collnet
