// What the command and its ranks say to each other. Both are the same executable, so structs travel as they
// are, over one socket per rank. A rank gets a Setup, then answers each Order with one Reply.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <type_traits>

#include "tools/try/collective.h"
#include "tools/try/gpu/machine.h"
#include "tools/try/kernel/layout.h"
#include "tools/try/kernel/played.h"
#include "tools/try/rehearsal.h"

namespace braid::tools::rig {

// The hidden option that makes a process serve the ranks on the sockets listed.
inline constexpr const char* kRankSocketsOption = "--rank-sockets";

using UniqueId = std::array<char, 128>;

struct Setup {
  char ncclPath[PATH_MAX];
  char leftoverList[PATH_MAX];  // Where to note files that NCCL would leave behind if it were killed.
  char tensorStem[PATH_MAX];    // With a number added, the raw values of each of the user's files.
  int tensors;
  KernelLayout layout;
  Machine machine;
  int rank;
  int ranks;
  size_t bufferBytes;
  bool registerBuffers;
  bool playsKernels;
  Rehearsal rehearsal;
};

// A rank keeps a stack of communicators, and orders apply to the top one.
struct Order {
  enum class Kind {
    kMakeId,
    kCreate,
    kSplit,
    kDestroy,
    kPrepare,  // Fill the input with new values and spoil the output.
    kRun,
    kTime,
    kCheck,
    kGetStuck,  // All but the last rank enter the collective, and leave it unfinished.
    kAbort,
    kOpenWindow,
    kCloseWindow,
  };
  Kind kind;
  Operation operation;
  int repeats = 1;
  uint32_t salt = 0;  // Chooses the values.
  UniqueId id;
};

struct Mismatch {
  uint64_t count = 0;
  uint64_t firstIndex = 0;
  double found = 0;
  double expected = 0;
};

struct Reply {
  char error[256];  // Empty on success.
  UniqueId id;
  int64_t startNanoseconds;  // On the steady clock, which all processes share.
  int64_t endNanoseconds;
  Played played;
  Mismatch mismatch;
  uint64_t digest;  // Of the output, if its reduction rounds.
};

// Both return false if the other side has gone.
template <class Message>
bool sendMessage(int socket, const Message& message) {
  static_assert(std::is_trivially_copyable_v<Message>);
  return TEMP_FAILURE_RETRY(send(socket, &message, sizeof message, MSG_NOSIGNAL)) == sizeof message;
}

template <class Message>
bool receiveMessage(int socket, Message& message) {
  return TEMP_FAILURE_RETRY(recv(socket, &message, sizeof message, 0)) == sizeof message;
}

}  // namespace braid::tools::rig
