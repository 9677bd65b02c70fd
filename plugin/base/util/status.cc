#include "plugin/base/util/status.h"

#include <cerrno>
#include <system_error>

namespace braid {

Status::Status(Blame blame, std::string message, int errorNumber)
    : failure_(std::make_shared<Failure>(Failure{blame, std::move(message), errorNumber})) {}

Status Status::fromErrno(const std::string& action, int errorNumber, Blame blame) {
  std::string message = action + ": " + std::generic_category().message(errorNumber);
  if (errorNumber == EMFILE) message += " (raise the limit with `ulimit -n`, or Docker's --ulimit nofile)";
  return {blame, std::move(message), errorNumber};
}

Status Status::within(const std::string& context) const {
  return ok() ? *this : Status(blame(), context + ": " + message(), errorNumber());
}

}  // namespace braid
