#include "plugin/collnet/bootstrap/admission_client.h"

#include <netdb.h>

#include <cstring>

#include "plugin/base/net/tcp.h"
#include "plugin/base/util/text.h"

namespace braid::collnet {
namespace {

constexpr std::chrono::seconds kTimeToAnswer{10};

Result<std::vector<Endpoint>> resolve(const HostAndPort& reducer) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(reducer.host.c_str(), nullptr, &hints, &found); error != 0)
    return Status(Blame::kUsage, format("cannot look up its name: %s", gai_strerror(error)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::vector<Endpoint> endpoints;
  for (; found != nullptr; found = found->ai_next)
    endpoints.push_back({IpAddress::of(found->ai_addr), reducer.port});
  return endpoints;
}

Status checkChallenge(const Challenge& challenge) {
  if (challenge.magic != Challenge().magic)
    return {Blame::kUsage, "what listens there is not `braid reducer`"};
  if (challenge.version == kVersion) return {};
  return {Blame::kUsage, format("it has CollNet version %u and this node version %u; install one release",
                                challenge.version, kVersion)};
}

Status checkDecision(const AuthTranscript& transcript, const Secret& secret) {
  const Decision& decision = transcript.decision;
  if (decision.verdict == Decision::Verdict::kWrongSecret) {
    return {Blame::kUsage,
            "wrong secret; NCCL_BRAID_REDUCER_SECRET_FILE must hold the same as the reducer's --secret-file"};
  }
  if (!sameDigest(decision.proof, secret.proveDecision(transcript)))
    return {Blame::kUsage, "it could not prove that it knows the secret"};
  if (decision.verdict == Decision::Verdict::kAdmitted) return {};
  return {Blame::kUsage, "refused: " + printable(decision.reason)};
}

Result<Admission> applyAt(const Endpoint& endpoint, const Application& application, const Secret& secret,
                          BootstrapTree& tree) {
  auto socket = tcp::connect({}, endpoint, {});
  BRAID_TRY(socket.status());
  Dialogue dialogue(std::move(*socket));
  AuthTranscript& transcript = dialogue.transcript();
  const Time deadline = Clock::now() + kTimeToAnswer;
  const auto finish = [&](auto step) {
    return tree.await("the reducer", [&]() -> Result<bool> {
      auto done = step();
      if (!done.ok() || *done || Clock::now() < deadline) return done;
      return Status(Blame::kPeer, format("no answer within %d s", static_cast<int>(kTimeToAnswer.count())));
    });
  };

  BRAID_TRY(finish([&] { return dialogue.hear(transcript.challenge); }));
  BRAID_TRY(checkChallenge(transcript.challenge));
  auto nonce = randomNonce();
  BRAID_TRY(nonce.status());
  transcript.application = application;
  transcript.application.nonce = *nonce;
  transcript.application.proof = secret.proveApplication(transcript);
  BRAID_TRY(finish([&] { return dialogue.say(transcript.application); }));
  BRAID_TRY(finish([&] { return dialogue.hear(transcript.decision); }));
  BRAID_TRY(checkDecision(transcript, secret));
  return Admission{std::move(dialogue.socket()), transcript.decision.address};
}

}  // namespace

Result<Admission> applyTo(const HostAndPort& reducer, const Application& application, const Secret& secret,
                          BootstrapTree& tree) {
  auto endpoints = resolve(reducer);
  Status failure = endpoints.status();
  for (size_t index = 0; endpoints.ok() && index < endpoints->size(); ++index) {
    auto admission = applyAt((*endpoints)[index], application, secret, tree);
    if (admission.ok() || Channel::isRelayed(admission.status())) return admission;
    failure = admission.status();
    if (failure.blame() == Blame::kUsage) break;
    failure = {failure.blame(),
               failure.message() + "; check that `braid reducer` runs there and can be reached"};
  }
  return failure.within("reducer " + reducer.text());
}

}  // namespace braid::collnet
