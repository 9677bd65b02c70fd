#include "plugin/base/util/status.h"

#include <cerrno>
#include <system_error>

namespace braid {
namespace {

Code codeOf(int errorNumber) {
  switch (errorNumber) {
    case ECONNRESET:
    case EPIPE:
      return Code::kReset;
    case ECONNREFUSED:
      return Code::kRefused;
    case ETIMEDOUT:
      return Code::kSilent;
    case EMFILE:
    case ENFILE:
      return Code::kShortage;
    case EFAULT:
      return Code::kBadAddress;
    default:
      return Code::kOther;
  }
}

}  // namespace

const char* nameOf(Code code) {
  switch (code) {
    case Code::kMalformed:
      return "malformed";
    case Code::kAborted:
      return "aborted";
    case Code::kClosed:
    case Code::kConnectionClosed:
      return "closed";
    case Code::kPeerEnded:
      return "peer-ended";
    case Code::kUnreachable:
      return "unreachable";
    case Code::kPeerFailed:
      return "peer-failed";
    default:
      return "other";
  }
}

Status::Status(Blame blame, std::string message, Code code, int errorNumber)
    : failure_(std::make_shared<Failure>(Failure{blame, std::move(message), code, errorNumber})) {}

Status Status::fromErrno(const std::string& action, int errorNumber, Blame blame) {
  std::string message = action + ": " + std::generic_category().message(errorNumber);
  if (errorNumber == EMFILE) message += " (raise the limit with `ulimit -n`, or Docker's --ulimit nofile)";
  return {blame, std::move(message), codeOf(errorNumber), errorNumber};
}

Status Status::within(const std::string& context) const {
  return ok() ? *this : Status(blame(), context + ": " + message(), code(), errorNumber());
}

}  // namespace braid
