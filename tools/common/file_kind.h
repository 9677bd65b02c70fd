// Tells what a file is, for the message that refuses it.
#pragma once

#include <string>
#include <string_view>

namespace braid::tools {

// Such as "an NCCL topology in XML", judged by its start; empty for plain text of no known kind.
std::string kindOfFile(std::string_view bytes);

inline constexpr std::string_view kNcclTestsJson = "nccl-tests' JSON";
inline constexpr std::string_view kNcclLog = "a log of NCCL";
inline constexpr std::string_view kProgram = "a program or library";
inline constexpr std::string_view kScript = "a script";
inline constexpr std::string_view kRuleFile = "a rule file of the tuner";
inline constexpr std::string_view kProfileFile = "a profile of the tuner";

}  // namespace braid::tools
