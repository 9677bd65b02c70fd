// Finds the libraries that the command loads. Results are absolute; failures say how to get the library.
#pragma once

#include <filesystem>
#include <string>

namespace braid::tools {

// Ends every message about an NCCL that is missing or unusable.
inline constexpr const char* kHowToGetNccl =
    "run `pip install --no-deps --target DIR nvidia-nccl-cu12==2.28.9` and pass `--nccl DIR`";

// `given` (a file or a folder) if not empty; else $BRAID_NCCL; else the first of the loader's choice, a pip
// wheel and nccl/ beside this executable, preferring one that kept its debug information.
std::filesystem::path findNccl(const std::string& given);

// `given` (a file or a folder) if not empty; else the plugin beside this executable; else the installed one.
std::filesystem::path findPlugin(const std::string& given);

}  // namespace braid::tools
