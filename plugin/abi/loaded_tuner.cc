#include "plugin/abi/loaded_tuner.h"

#include <dlfcn.h>

#include "plugin/abi/boundary.h"
#include "plugin/abi/tuning.h"
#include "plugin/base/util/text.h"

namespace braid::abi {
namespace {

constexpr int kNewestTunerVersion = 6;

std::atomic<int> liveTuners{0};

Status cannotHold(const std::string& why) {
  return {Blame::kUsage,
          "NCCL_BRAID_DETERMINISTIC=1 cannot hold without Braid's tuner, and " + why +
              ". Set NCCL_TUNER_PLUGIN=libnccl-tuner-braid.so, or unset NCCL_BRAID_DETERMINISTIC"};
}

// Every version of the table starts with the name.
bool hasBraidsTuner(void* library) {
  const void* table = dlsym(library, format("ncclTunerPlugin_v%d", kNewestTunerVersion).c_str());
  return table != nullptr && std::string_view(*static_cast<const char* const*>(table)) == "Braid";
}

struct TunerToBeLoaded {
  TunerToBeLoaded() : status(tuning().steering.deterministic ? find() : Status()) {}

  // If no library opens, NCCL takes the tuner from the network plugin.
  static Status find() {
    const char* value = std::getenv("NCCL_TUNER_PLUGIN");
    const std::string named = value == nullptr ? "" : value;
    if (lowerCase(named) == "none") return cannotHold("NCCL_TUNER_PLUGIN is none");
    std::vector<std::string> files{named.empty() ? "libnccl-tuner.so" : named};
    if (!named.empty()) files.push_back("libnccl-tuner-" + named + ".so");
    for (const std::string& file : files) {
      void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);  // left open, as NCCL opens it next
      if (library != nullptr) return hasBraidsTuner(library) ? Status() : cannotHold("NCCL loads " + file);
    }
    return {};
  }

  const Status status;
};

}  // namespace

Status checkTunerToBeLoaded() { return perProcess<TunerToBeLoaded>().status; }

void countTuners(int change) { liveTuners += change; }

Status checkTunerWasLoaded() {
  if (liveTuners.load(std::memory_order_relaxed) > 0 || !tuning().steering.deterministic) return {};
  // A bootstrap over the plugin comes before the tuner, and needs a release that does take it from the
  // plugin.
  const char* bootstraps = std::getenv("NCCL_OOB_NET_ENABLE");
  if (bootstraps != nullptr && std::strtoll(bootstraps, nullptr, 0) != 0) return {};
  return logged(cannotHold("NCCL has not loaded it, as releases before 2.22 do not always"));
}

}  // namespace braid::abi
