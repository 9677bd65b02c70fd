#include "plugin/collnet/bootstrap/admission.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "plugin/base/net/tcp.h"
#include "plugin/base/os/random.h"
#include "plugin/base/util/text.h"

namespace braid::collnet {
namespace {

constexpr size_t kMinSecretBytes = 16;
constexpr size_t kMaxSecretBytes = 4096;
constexpr const char* kHowToMakeSecret = "make one with `head -c 32 /dev/urandom | base64`";

// The two proofs cover different lengths, so neither can stand in for the other.
Digest proofOf(const std::string& secret, const AuthTranscript& transcript, const Digest& proof) {
  const auto* start = reinterpret_cast<const std::byte*>(&transcript);
  return hmac(std::as_bytes(std::span(secret)), {start, proof.data()});
}

}  // namespace

Result<Nonce> randomNonce() { return randomValue<Nonce>(); }

Result<Secret> Secret::read(const std::string& path) {
  const auto unreadable = [](int error) {
    return Status(Blame::kUsage, format("cannot read the file: %s", std::strerror(error)));
  };
  auto file = Fd::open("open", [&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); });
  if (!file.ok()) return unreadable(file.status().errorNumber());
  std::string text(kMaxSecretBytes + 1, '\0');
  const ssize_t size = ::read(file->get(), text.data(), text.size());
  if (size < 0) return unreadable(errno);
  text.resize(size);
  const std::string secret(trim(decodeText(text)));
  if (secret.size() >= kMinSecretBytes && text.size() <= kMaxSecretBytes) return Secret(secret);
  return Status(Blame::kUsage, format("the file must hold a secret of %zu to %zu bytes; %s", kMinSecretBytes,
                                      kMaxSecretBytes, kHowToMakeSecret));
}

Digest Secret::proveApplication(const AuthTranscript& transcript) const {
  return proofOf(text_, transcript, transcript.application.proof);
}

Digest Secret::proveDecision(const AuthTranscript& transcript) const {
  return proofOf(text_, transcript, transcript.decision.proof);
}

Result<bool> Dialogue::move(const void* end, bool sending) {
  std::byte* next = reinterpret_cast<std::byte*>(&transcript_) + moved_;
  const ptrdiff_t left = static_cast<const std::byte*>(end) - next;
  if (left <= 0) return true;
  const std::span rest(next, left);
  auto moved = sending ? tcp::sendSome(socket_, rest) : tcp::receiveSome(socket_, rest);
  BRAID_TRY(moved.status());
  moved_ += *moved;
  return *moved == rest.size();
}

}  // namespace braid::collnet
