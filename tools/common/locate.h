// Finds the libraries that the command loads. Results are absolute; failures say how to get the library.
#pragma once

#include <filesystem>
#include <string>

namespace braid::tools {

// Ends every message about an NCCL that is missing or unusable.
inline constexpr const char* kHowToGetNccl =
    "run `pip install --no-deps --target DIR nvidia-nccl-cu12==2.28.9` and pass `--nccl DIR`";

// The library at `given`, a file or a folder. `source` is the option or variable that named it.
std::filesystem::path namedNccl(const std::string& given, const char* source);

// `given` (a file or a folder) if not empty; else $BRAID_NCCL; else the first of the loader's choice, a pip
// wheel and nccl/ beside this executable, preferring one that kept its debug information.
std::filesystem::path findNccl(const std::string& given);

// The one that a job started from this environment would load. As above, except that an active Python
// environment's comes first, as it does for PyTorch, and that debug information does not count.
std::filesystem::path findNcclOfJob(const std::string& given);

// `given` (a file or a folder) if not empty; else the plugin that was built or installed with this
// executable, wherever the two have been moved; else the loader's choice.
std::filesystem::path findPlugin(const std::string& given);

}  // namespace braid::tools
