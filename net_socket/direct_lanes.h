// Lanes whose system calls the calling thread makes.
//
// Every stream carries data one way only. A socket that is closed, or whose process ends, answers any input
// with a reset and drops what it has not sent yet. With no input ever, a frame that the kernel took arrives.
#pragma once

#include <memory>

#include "net_socket/stream_writer.h"

namespace braid::socket {

std::unique_ptr<Lane> directWritingLane(Fd socket, const WriterOptions& options);
std::unique_ptr<Lane> directReadingLane(Fd socket);

inline Status wrongDirection() { return {Blame::kSystem, "cannot send on the reading end of a stream"}; }

}  // namespace braid::socket
