#include "tools/results/failures.h"

#include <algorithm>

#include "tools/results/lines.h"

namespace braid::results {
namespace {

bool hasAnyOf(std::string_view line, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases,
                             [&](std::string_view phrase) { return after(line, phrase).has_value(); });
}

bool failsCheck(std::string_view line, std::string_view check) {
  return after(after(line, check).value_or(""), "FAILED").has_value();
}

}  // namespace

bool reportsWrongResults(std::string_view line) { return failsCheck(line, "Out of bounds values"); }

bool reportsFailedTest(std::string_view line) {
  if (hasAnyOf(line, {"Test NCCL failure", "Test CUDA failure", "Test failure", "Test timeout"})) return true;
  if (failsCheck(line, "Avg bus bandwidth") || failsCheck(line, "Checked over ")) return true;
  // The first release's words, which NCCL also has for errors that it survives. The test repeats the last of
  // those.
  return hasAnyOf(line, {"NCCL failure ", "Cuda failure "}) &&
         !hasAnyOf(line, {"NCCL WARN ", "NCCL INFO ", "# error: "});
}

bool reportsFailedRank(std::string_view line) {
  return hasAnyOf(
      line, {"exited with non-zero status", "exited on signal", "*** Process received signal",  // Open MPI
             "BAD TERMINATION OF ONE OF YOUR",                                                  // MPICH
             "Exited with exit code", "Segmentation fault", "(core dumped)"});  // srun, and shells
}

}  // namespace braid::results
