// Helpers for tests on the strict stand-in for libibverbs, which the build puts on the library path.
#pragma once

#include <dlfcn.h>

#include <map>

#include "tests/fixtures/support/comm.h"
#include "tests/fixtures/support/isolated.h"

namespace braid::test {

// Sets up this process's adapters, and the transport that Braid must then choose by itself.
inline void useDevice(const std::string& device, const std::map<std::string, std::string>& more = {}) {
  setenv("STRICT_VERBS_DEVICE", device.c_str(), 1);
  setenv("BRAID_TEST_TRANSPORT",
         device == "none"              ? "socket"
         : device.starts_with("erdma") ? "erdma"
                                       : "ib",
         1);
  for (const auto& [name, value] : more) setenv(name.c_str(), value.c_str(), 1);
}

template <class Function>
Function* standInCall(const char* name) {
  static void* const library = dlopen("libibverbs.so.1", RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(library, name));
}

inline uint64_t counter(const char* name) {
  return standInCall<uint64_t(const char*)>("strict_verbs_counter")(name);
}

inline uint64_t sendRequests() {
  return counter("sends") + counter("writes") + counter("writes_with_imm") + counter("reads");
}

// At most these send requests, doorbells, receives and completions, at both ends together.
template <class Pass>
void expectCostOfEach(Pass pass, const std::array<uint64_t, 4>& max) {
  constexpr uint64_t kMessages = 200;
  const auto counts = [] {
    return std::array{sendRequests(), counter("doorbells"), counter("receives"), counter("completions")};
  };
  // A pause of the machine adds a probe.
  await([&] {
    const auto before = counts();
    for (uint64_t i = 0; i < kMessages; ++i) pass();
    const auto after = counts();
    for (size_t kind = 0; kind < max.size(); ++kind) {
      if (after[kind] - before[kind] > kMessages * max[kind] + 1) return false;
    }
    return true;
  });
}

inline void setPort(int device, bool up) {
  standInCall<void(int, bool)>("strict_verbs_set_port")(device, up);
}

inline nccl::PropertiesV12 propertiesOf(const Net& net, int device = 0) {
  nccl::PropertiesV12 properties{};
  EXPECT(net->getProperties(device, &properties) == Result::kSuccess);
  return properties;
}

}  // namespace braid::test
