#include "plugin/quorum/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace braid::quorum {
namespace {

Result<Fd> openNamed(const std::string& name, int (*attach)(int, const sockaddr*, socklen_t)) {
  auto socket = Fd::open("cannot open a local socket",
                         [] { return ::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  BRAID_TRY(socket.status());
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  if (attach(socket->get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return Status::fromErrno(name, errno);
  return socket;
}

bool isOwnUsers(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

}  // namespace

Result<Fd> listenLocally(const std::string& name) {
  auto socket = openNamed(name, ::bind);
  if (socket.ok() && ::listen(socket->get(), SOMAXCONN) != 0) return Status::fromErrno(name, errno);
  return socket;
}

Fd acceptLocally(const Fd& listener) {
  for (;;) {
    auto socket =
        Fd::open("", [&] { return accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
    if (!socket.ok()) return {};
    if (isOwnUsers(*socket)) return std::move(*socket);
  }
}

Result<Fd> connectLocally(const std::string& name) {
  auto socket = openNamed(name, ::connect);
  if (socket.ok() && !isOwnUsers(*socket)) return Status(Blame::kPeer, name + " is another user's");
  return socket;
}

}  // namespace braid::quorum
