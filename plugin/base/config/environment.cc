#include "plugin/base/config/environment.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace braid {
namespace {

// Never freed, because NCCL asks until the process ends.
std::atomic<const Environment*> defaultVariables{nullptr};

}  // namespace

const char* lookUpVariable(const char* name) noexcept {
  const char* own = std::getenv(name);
  const Environment* defaults = defaultVariables.load();
  if ((own != nullptr && *own != 0) || defaults == nullptr) return own;
  for (const auto& [known, value] : *defaults) {
    if (known == name) return value.c_str();
  }
  return own;
}

Environment processEnvironment() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (text.starts_with("NCCL_") && equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  if (const Environment* defaults = defaultVariables.load()) {
    for (const auto& [name, value] : *defaults) {
      if (environment[name].empty()) environment[name] = value;
    }
  }
  return environment;
}

void setDefaultVariables(Environment defaults) {
  defaultVariables.store(new Environment(std::move(defaults)));
}

}  // namespace braid
