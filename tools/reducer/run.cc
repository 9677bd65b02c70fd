#include "tools/reducer/run.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <csignal>

#include "plugin/abi/transports.h"
#include "plugin/base/net/tcp.h"
#include "plugin/base/util/log.h"
#include "plugin/core/network.h"
#include "tools/common/own_process.h"
#include "tools/common/terminal.h"
#include "tools/reducer/admission_server.h"

namespace braid::tools::reducer {
namespace {

// It has no tuner, so it agrees with every worker's.
struct ReducerNetwork : Network {
  ReducerNetwork() : Network(abi::kTransports) {}
};

template <bool kVerbose>
void printLine(log::Level level, const char* /*file*/, int /*line*/, const char* text) {
  if (kVerbose || level != log::Level::kDetail)
    tools::printMessage(std::string(level <= log::Level::kWarning ? "warning: " : "") + text);
}

// Core opens its own ports on the addresses that the environment chooses.
void confineCoreTo(const IpAddress& address) {
  setenv("NCCL_SOCKET_FAMILY", address.version == 6 ? "AF_INET6" : "AF_INET", 1);
  if (address.bytes != IpAddress().bytes) setenv("NCCL_BRAID_IFNAME", address.text().c_str(), 1);
}

void prepareProcess() {
  tools::raiseOpenFileLimit();
  prctl(PR_SET_TIMERSLACK, 1000);  // nanoseconds; an idle group naps for microseconds
  std::signal(SIGPIPE, SIG_IGN);   // the reader of the log may go away
}

Result<Fd> catchStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd::open("signalfd", [&] { return signalfd(-1, &signals, SFD_CLOEXEC); });
}

Result<tcp::Listener> listenAt(const Endpoint& endpoint) {
  auto listener = tcp::listen({endpoint.address}, PortRange{endpoint.port, endpoint.port}, {});
  if (listener.ok() || listener.status().blame() != Blame::kUsage) return listener;
  return Status(Blame::kUsage,
                endpoint.text() + " is in use; stop what listens there, or choose another port");
}

}  // namespace

size_t minMemoryBytes() { return Session::memoryFor({.workers = 2, .reducers = 1}); }

Status run(const Options& options) {
  log::setSink(options.verbose ? printLine<true> : printLine<false>);
  auto secret = collnet::Secret::read(options.secretFile);
  BRAID_TRY(secret.status().within("--secret-file"));
  auto stop = catchStopSignals();
  BRAID_TRY(stop.status());
  prepareProcess();
  auto listener = listenAt(options.listen);
  BRAID_TRY(listener.status());
  confineCoreTo(options.listen.address);
  Network& network = perProcess<ReducerNetwork>();
  BRAID_TRY(network.devices().device(0).status());

  SessionTable sessions(network, network.devices().count(), options.memoryBytes);
  AdmissionServer admissionServer(std::move(listener->socket), *secret, sessions);
  log::startUp("listening on " + Endpoint{options.listen.address, listener->port}.text());
  BRAID_TRY(admissionServer.serveUntil(*stop));
  log::startUp("stopping");
  return {};
}

}  // namespace braid::tools::reducer
