// A short, seeded run of each fuzz target.
#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid::test {
namespace {

int edgesAt(const std::string& event, const std::string& output) {
  const size_t line = output.find("\t" + event + " ");
  REQUIRE(line != std::string::npos);
  return std::stoi(output.substr(output.find("cov:", line) + 4, 12));
}

void fuzzBriefly(const std::string& target, int runs) {
  const ScratchFolder folder;
  const CommandResult result = runCommand(
      {testSetting("BRAID_TEST_FUZZERS"), "--target=" + target, folder.path() / "corpus", "-seed=1",
       "-runs=" + std::to_string(runs), "-reload=0", "-artifact_prefix=" + target + "-"},
      {}, std::chrono::seconds(240));
  INFO(result.err.substr(result.err.size() - std::min<size_t>(result.err.size(), 8000)));
  REQUIRE(result.status == 0);
  CHECK(edgesAt("DONE", result.err) > edgesAt("INITED", result.err));
}

}  // namespace

TEST_CASE("fuzzed handles") { fuzzBriefly("handle", 3000); }
TEST_CASE("fuzzed hellos") { fuzzBriefly("hello", 2000); }
TEST_CASE("fuzzed control sockets") { fuzzBriefly("control", 2000); }
TEST_CASE("fuzzed frames for a receiver") { fuzzBriefly("receiver", 2000); }
TEST_CASE("fuzzed frames for a sender") { fuzzBriefly("sender", 2000); }
TEST_CASE("fuzzed compressed pieces") { fuzzBriefly("codec", 1000); }
TEST_CASE("fuzzed RDMA cells") { fuzzBriefly("cells", 2000); }
TEST_CASE("fuzzed bundles for a reducer") { fuzzBriefly("reducer", 3000); }
TEST_CASE("fuzzed rules") { fuzzBriefly("rules", 2000); }
TEST_CASE("fuzzed profiles") { fuzzBriefly("profile", 2000); }
TEST_CASE("fuzzed logs") { fuzzBriefly("log", 2000); }

}  // namespace braid::test
