#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace braid {

// Where the cause lies. The values travel on the wire.
enum class Blame : uint8_t {
  kSystem = 1,  // this host's kernel or NIC
  kUsage = 2,   // a setting, or ranks that disagree
  kPeer = 3,    // the other end or the way to it
};

// What went wrong, where code acts on it. The values travel on the wire.
enum class Code : uint8_t {
  kOther = 0,
  // Of a lane or a dial:
  kClosed = 1,  // in order, by the peer or by the end of its process
  kReset = 2,
  kRefused = 3,
  kSilent = 4,
  kLinkDown = 5,
  kShortage = 6,  // of descriptors or ports
  // Of a connection, which new lanes would not cure:
  kMalformed = 16,
  kBadAddress = 17,
  kAborted = 18,
  kConnectionClosed = 19,
  kPeerEnded = 20,
  kUnreachable = 21,
  kPeerFailed = 22,
  // Of a transport's discovery:
  kAbsent = 32,      // the host lacks its library or hardware, which is normal
  kOutclassed = 33,  // falling back to TCP would be far slower than what the host has without Braid
  // Of CollNet:
  kRelayed = 48,  // another rank has told of it
};

// As flight records have it.
const char* nameOf(Code code);

// Success, which costs a null pointer, or a failure with a message for the user.
class [[nodiscard]] Status {
 public:
  Status() = default;
  [[gnu::cold]] Status(Blame blame, std::string message, Code code = Code::kOther, int errorNumber = 0);

  // "<action>: <errno in words>", with the cure where one is known.
  [[gnu::cold]] static Status fromErrno(const std::string& action, int errorNumber,
                                        Blame blame = Blame::kSystem);

  bool ok() const { return !failure_; }
  Blame blame() const { return failure_->blame; }
  const std::string& message() const { return failure_->message; }
  Code code() const { return failure_ ? failure_->code : Code::kOther; }
  int errorNumber() const { return failure_ ? failure_->errorNumber : 0; }

  // The same failure as "<context>: <message>".
  Status within(const std::string& context) const;

 private:
  struct Failure {
    Blame blame;
    std::string message;
    Code code;
    int errorNumber;
  };
  std::shared_ptr<const Failure> failure_;
};

// A value, or the reason why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }
  T& operator*() { return *value_; }
  T* operator->() { return &*value_; }

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace braid

// Returns a failed Status to the caller.
#define BRAID_TRY(expression)                                            \
  do {                                                                   \
    if (::braid::Status tried = (expression); !tried.ok()) return tried; \
  } while (false)
