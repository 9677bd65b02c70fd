// A user's words stay text in whatever a command prints.
#include "tools/common/terminal.h"

#include "tests/tools/ab/made_up_logs.h"

namespace braid::test {
namespace {

using Words = std::vector<std::string>;

// It sets the title, clears the screen by a C1 control, and forges a line.
const std::string kName = "结果\x1b]0;title\a\u009b2J\r\nforged";

void requireOnlyText(const std::string& printed) {
  INFO(tools::asText(printed));
  CHECK(printed.find("title") != std::string::npos);
  for (const char* steering : {"\x1b", "\a", "\u009b", "\r", "\nforged"})
    CHECK(printed.find(steering) == std::string::npos);
}

TEST_CASE("UTF-8 is kept, and controls and stray bytes are spelt out") {
  CHECK(tools::asText("a \\ é 结果 🙂") == "a \\ é 结果 🙂");
  CHECK(tools::asText({"\0\t\n\x1b\x7f", 5}) == R"(\x00\x09\x0a\x1b\x7f)");
  CHECK(tools::asText("\u009b \x9b \u2028") == R"(\xc2\x9b \x9b \xe2\x80\xa8)");
  CHECK(tools::asText("\xc0\x9b \xe0\x81\x81 \xed\xa0\x80 \xf4\x90\x80\x80 \xe7\x1b! \xe7\xbb") ==
        R"(\xc0\x9b \xe0\x81\x81 \xed\xa0\x80 \xf4\x90\x80\x80 \xe7\x1b! \xe7\xbb)");
}

TEST_CASE("no command prints a name or an argument raw") {
  const ScratchFolder folder;
  const std::string log = kName + ".log", cut = kName + ".cut", rules = kName + ".csv",
                    none = kName + ".none";
  folder.write("plain.log", steadyLog());
  folder.write(log, steadyLog());
  folder.write(cut, steadyLog() + steadyLog().substr(0, 400));
  folder.write(rules, "allreduce,0,9,ring,ll,-1,-1,-1\nallreduce,0,9,tree,ll,-1,-1,-1\n");
  folder.write("records/" + kName, "no record");
  std::filesystem::create_directory(folder.path() / kName);
  std::filesystem::copy_file(testSetting("BRAID_TEST_PLUGIN"), folder.path() / kName / "libnccl-net.so");

  for (const Words& words : std::vector<Words>{
           {kName},
           {"results", cut},
           {"results", "--csv", log},
           {"results", "--json", log},
           {"results", none, none},
           {"ab", "plain.log", cut, "--html", kName + ".html"},
           {"ab", "--csv", "plain.log", cut},
           {"ab", "--json", "plain.log", cut},
           {"ab", "--metric", "(\\d+) float|" + kName, "plain.log", cut},
           {"ab", "--csv", "--metric", "(\\d+) float|" + kName, "plain.log", cut},
           {"ab", "--rounds", "2", "--out", kName + ".out", "--arm", "a", "--arm", kName + ": A=" + kName,
            "--", "cat", log},
           {"ab", "--arm", "a", "--arm", "b", "--", kName},
           {"tuner", "check", rules},
           {"tuner", "check", none},
           {"tuner", "fit", none},
           {"tuner", "explain", "--instance", none},
           {"tuner", "profiles", none + "/"},
           {"report", "records"},
           {"report", none},
           {"doctor", "--nccl", none},
           {"doctor", "--json", "--nccl", none},
           {"bench", "--plugin", none},
           {"try", "--algo", kName},
           {"try", "--plugin", kName, "-b", "1K", "-e", "1K", "-n", "1"},
       }) {
    INFO(tools::asText(words.front() + " ... " + words.back()));
    const CommandResult result = runCommand(braidIn(folder, words));
    requireOnlyText(result.out + result.err);
  }
  CHECK_THAT(runCommand(braidIn(folder, {"results", log})).out, Mentions(R"(结果\x1b]0;title\x07)"));
}

TEST_CASE("the doctor's shell lines are text, and give the shell the folder's very name") {
  const ScratchFolder folder;
  const std::filesystem::path home = std::filesystem::canonical(folder.path()) / "it's\x1b[2J\xff\n结果";
  std::filesystem::create_directory(home);
  std::filesystem::copy_file(testSetting("BRAID_TEST_PLUGIN"), home / "libnccl-net-braid.so");
  const std::string lines =
      runCommand(braidIn(folder, {"doctor", "--env", "--plugin", home / "libnccl-net-braid.so"})).out;
  CHECK(lines.find('\x1b') == std::string::npos);
  CHECK(runCommand({"sh", "-c", "unset LD_LIBRARY_PATH\n" + lines + R"(printf %s "$LD_LIBRARY_PATH")"}).out ==
        home);
}

}  // namespace
}  // namespace braid::test
