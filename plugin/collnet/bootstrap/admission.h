// How a reducer admits a worker, over a TCP socket of its own. The reducer sends a Challenge, the worker an
// Application, and the reducer a Decision. Each of the last two proves knowledge of the secret by an HMAC
// over all that was said before it, which includes a fresh random number from each side.
#pragma once

#include "plugin/base/os/fd.h"
#include "plugin/collnet/bootstrap/sha256.h"
#include "plugin/collnet/channel.h"
#include "plugin/collnet/schedule/operation.h"

namespace braid::collnet {

using Nonce = std::array<std::byte, 32>;
Result<Nonce> randomNonce();

// The same in every version.
struct Challenge {
  std::array<char, 14> magic{"Braid reducer"};
  uint16_t version = kVersion;
  Nonce nonce{};
};

struct Application {
  Nonce nonce{};
  Digest group{};
  uint32_t workers = 0;
  uint32_t rank = 0;
  uint32_t reducers = 0;
  uint32_t reducerIndex = 0;
  Address address{};
  Digest proof{};
};

struct Decision {
  enum class Verdict : uint32_t { kAdmitted = 1, kWrongSecret = 2, kRefused = 3 };

  Verdict verdict{};
  std::array<char, 380> reason{};  // of a refusal
  Address address{};
  Digest proof{};  // none for a wrong secret
};

// One admission, as both sides record it.
struct AuthTranscript {
  Challenge challenge;
  Application application;
  Decision decision;
};
static_assert(sizeof(AuthTranscript) == 832 && std::has_unique_object_representations_v<AuthTranscript>);

class Secret {
 public:
  // Failures leave the path out, in case the secret itself was given in its place.
  static Result<Secret> read(const std::string& path);

  Digest proveApplication(const AuthTranscript& transcript) const;
  Digest proveDecision(const AuthTranscript& transcript) const;

 private:
  explicit Secret(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

// Moves the messages of an AuthTranscript over a socket, a little at a time.
class Dialogue {
 public:
  explicit Dialogue(Fd socket) : socket_(std::move(socket)) {}

  AuthTranscript& transcript() { return transcript_; }
  Fd& socket() { return socket_; }

  // Each is true once the transcript is through as far as the end of `part`, which is a member of it.
  template <class Part>
  Result<bool> say(const Part& part) {
    return move(&part + 1, true);
  }
  template <class Part>
  Result<bool> hear(const Part& part) {
    return move(&part + 1, false);
  }

 private:
  Result<bool> move(const void* end, bool sending);

  Fd socket_;
  AuthTranscript transcript_;
  size_t moved_ = 0;
};

}  // namespace braid::collnet
