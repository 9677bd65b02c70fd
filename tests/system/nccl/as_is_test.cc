// braid try --as-is, where an image's build would run it.
#include "tests/system/nccl/try_command.h"
#include "tools/common/locate.h"

namespace braid::test {
namespace {

Environment withBraidSelected() {
  return {{"LD_LIBRARY_PATH", std::filesystem::path(testSetting("BRAID_TEST_PLUGIN")).parent_path()},
          {"NCCL_NET_PLUGIN", "braid"},
          {"BRAID_NCCL", ""}};
}

TEST_CASE("try --as-is and the doctor take the NCCL of the active environment", "[common]") {
  namespace fs = std::filesystem;
  const auto [variable, place] =
      GENERATE(std::pair{"VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/nccl/lib"},
               std::pair{"CONDA_PREFIX", "lib"});
  const ScratchFolder folder;
  const fs::path own = folder.path() / place / "libnccl.so.2", system = folder.path() / "system/libnccl.so.2";
  for (const fs::path& link : {own, system}) {
    fs::create_directories(link.parent_path());
    fs::create_symlink(tools::findNccl(fetchedNccl()), link);
  }
  Environment environment = withBraidSelected();
  environment["LD_LIBRARY_PATH"] += ":" + system.parent_path().string();
  environment["VIRTUAL_ENV"] = "";
  environment[variable] = folder.path();

  const CommandResult result = braidTry("--as-is -b 8 -e 8", environment);
  requireRightOverBraid(result);
  CHECK_THAT(result.out, Mentions(own));
  CHECK_THAT(runCommand({testSetting("BRAID_TEST_COMMAND"), "doctor"}, environment).out, Mentions(own));
}

TEST_CASE("try fits Docker's /dev/shm of 64 MiB, and leaves nothing there", "[common]") {
  std::vector<std::string> words = tryArguments("-N 2 -g 2 -b 1M -e 1M -n 1 -w 0 --check split");
  words.insert(words.begin(), {"unshare", geteuid() == 0 ? "-m" : "-rm", "sh", "-ec",
                               "mount -t tmpfs -o size=64m shm /dev/shm; \"$@\"; ls /dev/shm >&2", "sh"});
  const CommandResult result = runCommand(words, {}, std::chrono::seconds(180));
  requireRightOverBraid(result);
  CHECK(result.err.empty());
}

}  // namespace
}  // namespace braid::test
