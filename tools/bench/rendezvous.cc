#include "tools/bench/rendezvous.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <charconv>
#include <cstring>
#include <deque>
#include <memory>
#include <stdexcept>
#include <system_error>

#include "tools/bench/messages.h"
#include "tools/common/terminal.h"

namespace braid::bench {
namespace {

constexpr std::string_view kMagic = "braid bench ";
constexpr size_t kMaxCallers = 64;
constexpr double kSecondsPerAttempt = 5;
constexpr int kRetryMilliseconds = 100;
constexpr int kSmallSegment = 1200;

std::string hello() { return fmt::format("{}{:03}\n", kMagic, kProtocolVersion); }

// `query` is getsockname or getpeername.
std::string addressOf(const Descriptor& socket, decltype(getsockname) query) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  char host[NI_MAXHOST] = "?";
  char port[NI_MAXSERV] = "?";
  query(socket.get(), address, &length);
  getnameinfo(address, length, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return nameOf({host, port});
}

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const Endpoint& endpoint) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(endpoint.host.c_str(), endpoint.port.c_str(), &hints, &list)) {
    throw std::runtime_error(
        fmt::format("cannot resolve {} ({}); give an IP address", endpoint.host, gai_strerror(error)));
  }
  return {list, freeaddrinfo};
}

void setOption(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

Descriptor openSocket(int family) {
  Descriptor socket(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) return socket;
  setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // So that a path which drops large packets can still be reported on.
  setOption(socket, IPPROTO_TCP, TCP_MAXSEG, kSmallSegment);
  return socket;
}

struct Caller {
  enum class Verdict { kUndecided, kUnknown, kLeader };

  Verdict hear() {
    const std::string expected = hello();
    std::string more(expected.size() - heard.size(), '\0');
    const ssize_t got = recv(socket.get(), more.data(), more.size(), MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN) return Verdict::kUndecided;
    if (got <= 0) return Verdict::kUnknown;
    heard.append(more, 0, got);
    if (!kMagic.starts_with(heard.substr(0, kMagic.size()))) return Verdict::kUnknown;
    if (heard.size() < expected.size()) return Verdict::kUndecided;
    // Another version is answered too, so that it can say what is wrong.
    send(socket.get(), expected.data(), expected.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    return heard == expected ? Verdict::kLeader : Verdict::kUnknown;
  }

  Descriptor socket;
  std::string address;
  std::string heard;
};

// Returns 0 or an errno.
int connectTo(const Descriptor& socket, const addrinfo& address, Clock::time_point deadline) {
  if (connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS) return errno;
  pollfd pending{socket.get(), POLLOUT};
  int error = ETIMEDOUT;
  socklen_t length = sizeof error;
  if (pollUntil({&pending, 1}, deadline)) getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length);
  return error;
}

void answerHello(Channel& listener, std::string_view command) {
  const std::string mine = hello();
  listener.write(mine);
  const std::string theirs = listener.read(mine.size());
  if (theirs == mine) return;
  throw std::runtime_error(listener.peer() +
                           (theirs.starts_with(kMagic)
                                ? " runs another version; use the same Braid on both hosts"
                                : fmt::format(" is not `{} --listen`; check the port", command)));
}

}  // namespace

Endpoint parseEndpoint(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool hasHost = colon != std::string_view::npos;
  std::string_view host = text.substr(0, hasHost ? colon : 0);
  const std::string_view port = text.substr(hasHost ? colon + 1 : 0);
  const bool isBracketed = host.starts_with('[') && host.ends_with(']');
  if (isBracketed) host = host.substr(1, host.size() - 2);

  uint16_t number = 0;
  const auto [end, error] = std::from_chars(port.begin(), port.end(), number);
  if (error != std::errc() || end != port.end() ||
      host.find_first_of(isBracketed ? "[]" : "[]:") != std::string_view::npos) {
    throw std::invalid_argument(
        fmt::format("'{}' is not HOST:PORT or [IPV6]:PORT with a port up to 65535", text));
  }
  return {std::string(host), std::to_string(number)};
}

std::string nameOf(const Endpoint& endpoint) {
  const bool isIpv6 = endpoint.host.find(':') != std::string::npos;
  return (isIpv6 ? "[" + endpoint.host + "]" : endpoint.host) + ":" + endpoint.port;
}

Descriptor listenOn(Endpoint endpoint) {
  if (endpoint.host.empty()) endpoint.host = openSocket(AF_INET6) ? "::" : "0.0.0.0";
  const Addresses address = resolve(endpoint);
  Descriptor socket = openSocket(address->ai_family);
  setOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address->ai_family == AF_INET6) setOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0) {
    throw std::runtime_error(fmt::format("cannot listen on {} ({}); choose another address or port",
                                         nameOf(endpoint), std::strerror(errno)));
  }
  return socket;
}

Descriptor dial(const Endpoint& endpoint, double secondsForEach) {
  const Addresses addresses = resolve(endpoint);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address; address = address->ai_next) {
    Descriptor socket = openSocket(address->ai_family);
    error = socket ? connectTo(socket, *address, after(secondsForEach)) : errno;
    if (error == 0) return socket;
  }
  throw std::system_error(error, std::generic_category(), nameOf(endpoint));
}

Channel awaitLeader(const Endpoint& endpoint, double waitSeconds, std::string_view command) {
  const Descriptor listener = listenOn(endpoint);
  tools::printMessage(fmt::format("Listening on {}", addressOf(listener, getsockname)));
  std::deque<Caller> callers;
  for (const Clock::time_point deadline = after(waitSeconds);;) {
    std::vector<pollfd> sockets{{listener.get(), POLLIN}};
    for (const Caller& caller : callers) sockets.push_back({caller.socket.get(), POLLIN});
    if (!pollUntil(sockets, deadline)) break;

    for (auto caller = callers.begin(); caller != callers.end();) {
      const Caller::Verdict verdict = caller->hear();
      if (verdict == Caller::Verdict::kLeader) return {std::move(caller->socket), caller->address};
      if (verdict == Caller::Verdict::kUndecided) {
        ++caller;
        continue;
      }
      tools::printMessage(
          fmt::format("Dropped {}, which is not this version of {}", caller->address, command));
      caller = callers.erase(caller);
    }
    if (Descriptor socket{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      if (callers.size() == kMaxCallers) callers.pop_front();
      std::string address = addressOf(socket, getpeername);
      callers.push_back({std::move(socket), std::move(address)});
    }
  }
  throw std::runtime_error(
      fmt::format("nobody connected in {} s; run `{} --connect` on the other host, or raise --wait",
                  waitSeconds, command));
}

Channel reachListener(const Endpoint& endpoint, double timeoutSeconds, std::string_view command) {
  int error = ETIMEDOUT;
  for (const Clock::time_point deadline = after(timeoutSeconds); Clock::now() < deadline;
       poll(nullptr, 0, kRetryMilliseconds)) {
    try {
      Channel listener(dial(endpoint, std::min(timeoutSeconds, kSecondsPerAttempt)), nameOf(endpoint));
      listener.setDeadline(after(timeoutSeconds));
      answerHello(listener, command);
      return listener;
    } catch (const std::system_error& failure) {
      error = failure.code().value();
    }
  }
  throw std::runtime_error(fmt::format("cannot reach {} ({}); start `{} --listen {}` there first",
                                       nameOf(endpoint), std::strerror(error), command, endpoint.port));
}

}  // namespace braid::bench
