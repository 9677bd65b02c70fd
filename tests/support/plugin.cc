#include "tests/support/plugin.h"

#include <dlfcn.h>

#include <cstdarg>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "tests/support/child.h"

namespace braid::test {
namespace {

// Never destroyed: the plugin's threads may log while the process exits.
std::mutex logMutex;
std::string& logText = *new std::string;

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

size_t occurrences(std::string_view in, std::string_view text) {
  size_t count = 0;
  for (size_t at = in.find(text); at != std::string::npos; at = in.find(text, at + 1)) ++count;
  return count;
}

}  // namespace

void* openPlugin() {
  void* library = dlopen(setting("BRAID_TEST_PLUGIN", "build/libnccl-net.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

const void* tableSymbol(int version) {
  static void* const library = openPlugin();
  const void* table = dlsym(library, ("ncclNetPlugin_v" + std::to_string(version)).c_str());
  EXPECT(table != nullptr);
  return table;
}

void logger(nccl::LogLevel level, unsigned long /*flags*/, const char* /*file*/, int /*line*/,
            const char* format, ...) {
  std::array<char, 2048> line{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);
  const std::lock_guard lock(logMutex);
  logText.append(level == nccl::LogLevel::kWarn ? "WARN " : "").append(line.data()).append("\n");
}

std::string pluginLog() {
  const std::lock_guard lock(logMutex);
  return logText;
}

size_t timesLogged(const std::string& text) {
  const std::lock_guard lock(logMutex);
  return occurrences(logText, text);
}

bool logged(const std::string& text) {
  const std::lock_guard lock(logMutex);
  return logText.rfind(text) != std::string::npos;
}

size_t warningsSinceStart() {
  const std::string log = pluginLog();
  return occurrences(std::string_view(log).substr(log.find(", NICs ")), "WARN");
}

std::string expectedTransport() { return setting("BRAID_TEST_TRANSPORT", "socket"); }
int senderDevice() { return setting("BRAID_TEST_DEVICES", "0,0").front() - '0'; }
int receiverDevice() { return setting("BRAID_TEST_DEVICES", "0,0").back() - '0'; }

HandleBytes handleFrom(const std::string& text) {
  HandleBytes handle{};
  EXPECT(text.copy(handle.data(), handle.size()) == handle.size());
  return handle;
}

Net::Net(int trafficClass) : table_(&netTable<nccl::NetV12>(12)) {
  nccl::CommConfig config{trafficClass};
  EXPECT(table_->init(&context_, 1, &config, logger, nullptr) == Result::kSuccess);
}

void Net::finalize() {
  if (context_ != nullptr) table_->finalize(std::exchange(context_, nullptr));
}

Listener Net::listen(int device) const {
  Listener listener;
  listener.handle.fill('\xee');
  EXPECT(table_->listen(context_, device, listener.handle.data(), &listener.comm) == Result::kSuccess);
  EXPECT(listener.comm != nullptr);
  return listener;
}

void* Net::tryConnect(HandleBytes& handle, int device) const {
  void* comm = &comm;
  EXPECT(table_->connect(context_, device, handle.data(), &comm, nullptr) == Result::kSuccess);
  EXPECT(comm != &comm);
  return comm;
}

void* Net::tryAccept(const Listener& listener) const {
  void* comm = &comm;
  EXPECT(table_->accept(listener.comm, &comm, nullptr) == Result::kSuccess);
  EXPECT(comm != &comm);
  return comm;
}

void* Net::connect(HandleBytes handle, int device) const {
  void* comm = nullptr;
  await([&] { return (comm = tryConnect(handle, device)) != nullptr; });
  return comm;
}

void* Net::accept(const Listener& listener) const {
  void* comm = nullptr;
  await([&] { return (comm = tryAccept(listener)) != nullptr; });
  EXPECT(table_->closeListen(listener.comm) == Result::kSuccess);
  return comm;
}

Result Net::connectError(HandleBytes handle) const {
  Result result{};
  await([&] {
    void* comm = nullptr;
    result = table_->connect(context_, senderDevice(), handle.data(), &comm, nullptr);
    EXPECT(comm == nullptr);
    return result != Result::kSuccess;
  });
  return result;
}

}  // namespace braid::test
