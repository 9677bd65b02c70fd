// The process's variables as NCCL sees them: the real ones, and behind them the env plugin's defaults.
#pragma once

#include <map>
#include <string>

namespace braid {

using Environment = std::map<std::string, std::string>;

// As getenv, but an empty value gives way to a default: a pod can empty its image's variable, and not unset
// it.
const char* lookUpVariable(const char* name) noexcept;

// Every NCCL_ variable.
Environment processEnvironment();

// The real environment stays as it is. Values that were handed out stay valid.
void setDefaultVariables(Environment defaults);

}  // namespace braid
