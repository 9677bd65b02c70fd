#include "plugin/abi/env_calls.h"

#include <atomic>
#include <cstdio>

#include "plugin/abi/boundary.h"
#include "plugin/abi/env_tables.h"
#include "plugin/base/util/text.h"
#include "plugin/core/wire/hello.h"
#include "plugin/env/defaults.h"

namespace braid::abi {
namespace {

std::atomic<const std::string*> unloggedDefaults{nullptr};

// NCCL has read nccl.conf into the environment by now.
Status chooseDefaults() {
  const Environment environment = processEnvironment();
  if (const auto other = env::otherNetworkIn(environment)) {
    // Platforms preset this, and Braid's network will never be given a logger.
    std::fprintf(stderr, "Braid on %s: off, because %s wins over NCCL_ENV_PLUGIN. Unset it to use Braid\n",
                 processName().c_str(), other->c_str());
    return {};
  }
  Environment defaults;
  std::vector<std::string> words;
  for (const env::Default& each : env::allDefaults(environment, "/sys")) {
    defaults.emplace(each.name, each.value);
    words.push_back(each.name + "=" + each.value + (each.reason.empty() ? "" : " (" + each.reason + ")"));
  }
  setDefaultVariables(std::move(defaults));
  unloggedDefaults.store(new std::string(words.empty() ? "nothing" : join(words, ", ")));
  return {};
}

// A process can hold several copies of NCCL.
nccl::Result initEnv(uint8_t /*major*/, uint8_t /*minor*/, uint8_t /*patch*/, const char* /*suffix*/) {
  static const nccl::Result result = guarded(chooseDefaults);
  return result;
}

nccl::Result finalizeEnv() { return nccl::Result::kSuccess; }

}  // namespace

void logDefaults() {
  const std::unique_ptr<const std::string> text(unloggedDefaults.exchange(nullptr));
  if (text) log::startUp("the env plugin set " + *text);
}

// NCCL does not look for this in a net plugin. env_loader.cc leads it here.
extern "C" {
[[gnu::visibility("default")]] constinit nccl::EnvV1 ncclEnvPlugin_v1{"Braid", initEnv, finalizeEnv,
                                                                      lookUpVariable};
}

}  // namespace braid::abi
