// The lines by which a test, or what started it, says that a run failed.
#pragma once

#include <string_view>

namespace braid::results {

// Some rank found wrong elements.
bool reportsWrongResults(std::string_view line);
// A call failed or timed out, or the run missed NCCL_TESTS_MIN_BW or a check of `braid try`.
bool reportsFailedTest(std::string_view line);
// A launcher saw a rank crash or exit with an error.
bool reportsFailedRank(std::string_view line);

}  // namespace braid::results
