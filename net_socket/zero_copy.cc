#include "net_socket/zero_copy.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <vector>

#include "plugin/base/net/tcp.h"
#include "plugin/base/util/log.h"

namespace braid::socket {
namespace {

// Each pipe counts against the user's 64 MiB.
constexpr int kPipeBytes = 512 << 10;

struct Pipe {
  Fd out;
  Fd in;
};

// A pipe is held for one call and comes back empty, so there are only as many as threads that send at once.
class Pipes {
 public:
  Result<Pipe> take() {
    if (const std::lock_guard lock(mutex_); !spare_.empty()) {
      Pipe pipe = std::move(spare_.back());
      spare_.pop_back();
      return pipe;
    }
    return make();
  }

  void giveBack(Pipe pipe) {
    const std::lock_guard lock(mutex_);
    spare_.push_back(std::move(pipe));
  }

  // False if the bytes are still there.
  bool discard(const Pipe& pipe, size_t bytes) {
    return null_.ok() && splice(pipe.out.get(), nullptr, null_->get(), nullptr, bytes, SPLICE_F_NONBLOCK) ==
                             static_cast<ssize_t>(bytes);
  }

 private:
  Result<Pipe> make() {
    BRAID_TRY(null_.status());
    std::array<int, 2> ends{};
    auto out = Fd::open("cannot open a pipe",
                        [&] { return pipe2(ends.data(), O_NONBLOCK | O_CLOEXEC) == 0 ? ends[0] : -1; });
    BRAID_TRY(out.status());
    auto in = Fd::open("", [&] { return ends[1]; });
    if (fcntl(ends[0], F_SETPIPE_SZ, kPipeBytes) < 0)
      return Status::fromErrno("cannot enlarge a pipe", errno);
    return Pipe{std::move(*out), std::move(*in)};
  }

  std::mutex mutex_;
  std::vector<Pipe> spare_;
  Result<Fd> null_ =
      Fd::open("cannot open /dev/null", [] { return open("/dev/null", O_WRONLY | O_CLOEXEC); });
};

// splice has no MSG_NOSIGNAL. It may raise SIGPIPE even when it has sent a part.
ssize_t spliceQuietly(const Pipe& pipe, const Fd& socket, ssize_t bytes) {
  sigset_t brokenPipe;
  sigset_t before;
  sigemptyset(&brokenPipe);
  sigaddset(&brokenPipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &brokenPipe, &before);
  const ssize_t sent = splice(pipe.out.get(), nullptr, socket.get(), nullptr, bytes, SPLICE_F_NONBLOCK);
  const int error = errno;
  const timespec atOnce{};
  if (sent < bytes) sigtimedwait(&brokenPipe, nullptr, &atOnce);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  return sent;
}

bool hasRoomOrFailed(const Fd& socket) {
  pollfd watched{socket.get(), POLLOUT};
  return poll(&watched, 1, 0) != 0;
}

size_t refuse(bool& works, const Status& cause) {
  static std::atomic_flag told;
  if (!told.test_and_set()) log::detail("copying batches of messages: " + cause.message());
  works = false;
  return 0;
}

}  // namespace

Result<size_t> ZeroCopySender::sendSome(const Fd& socket, std::span<const iovec> vectors) {
  if (wasFull_ && !hasRoomOrFailed(socket)) return size_t{0};
  auto& pipes = perProcess<Pipes>();
  auto pipe = pipes.take();
  if (!pipe.ok()) return refuse(works_, pipe.status());

  const ssize_t queued = vmsplice(pipe->in.get(), vectors.data(), vectors.size(), SPLICE_F_NONBLOCK);
  const ssize_t result = queued > 0 ? spliceQuietly(*pipe, socket, queued) : -1;
  const int error = errno;
  const ssize_t sent = std::max<ssize_t>(result, 0);
  wasFull_ = sent < queued;
  if (!wasFull_ || pipes.discard(*pipe, queued - sent)) pipes.giveBack(std::move(*pipe));

  if (result > 0) return static_cast<size_t>(result);
  if (queued <= 0 || error == ENOSYS || error == EPERM || error == EINVAL)
    return refuse(works_, Status::fromErrno("the kernel does not splice their pages", error));
  errno = error;
  BRAID_TRY(tcp::outcomeOf(result));
  return size_t{0};
}

}  // namespace braid::socket
