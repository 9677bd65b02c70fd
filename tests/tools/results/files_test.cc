// nccl-tests' JSON, and files that hold no results.
#include "tests/tools/ab/made_up_logs.h"
#include "tools/results/output.h"

namespace braid::test {
namespace {

results::Log jsonWith(const std::string& from, const std::string& to) {
  std::string text = madeUpJson(20.5);
  return results::parseJsonLog(text.replace(text.find(from), from.size(), to));
}

TEST_CASE("nccl-tests' JSON gives the rows of its table, and none of its environment") {
  const ScratchFolder folder;
  folder.write("run", "\xef\xbb\xbf\r\n" + madeUpJson(20.5, "NCCL_PROTO=LL"));
  CHECK_THAT(runCommand(braidIn(folder, {"results", "--csv", "run"})).out,
             Mentions("\nrun,1,all_reduce,2,8,1024,256,float,sum,,20.5,0.5,0.75,0,,21,0.25,0.5,,,ok\n"));
  CHECK_THAT(runCommand(braidIn(folder, {"results", "--json", "run"})).out,
             Mentions("NCCL_PROTO") && !Mentions("secret"));
}

TEST_CASE("a log that starts with a launcher's JSON is still a log") {
  const ScratchFolder folder;
  folder.write("run", "{\"args\": []}\n" + steadyLog());
  CHECK(results::readLog(folder.path() / "run").hasRows());
}

TEST_CASE("a run in JSON that went wrong is never ok") {
  const auto statusWith = [](const char* from, const char* to) {
    return std::string(jsonWith(from, to).tables.at(0).status());
  };
  CHECK(statusWith(R"("nwrong":0.000000)", R"("nwrong":3.000000)") == "wrong");
  CHECK(statusWith(R"("okay":"true")", R"("okay":"false")") == "wrong");
  CHECK(statusWith(R"(width":{"okay":"unchecked")", R"(widith":{"okay":"false")") == "failed");
  CHECK(statusWith("out_of_bounds", "other") == "incomplete");
  for (const char* time : {R"("nan")", "-1", "[]"}) CHECK(statusWith("20.500000", time) == "incomplete");
  CHECK(statusWith("float", "=1+1,x") == "incomplete");

  const std::string whole = madeUpJson(1);
  for (size_t length = 0; length < whole.size(); ++length)
    REQUIRE_THAT(results::parseJsonLog(whole.substr(0, length)).whyNoRows(), Mentions("cut short"));
}

TEST_CASE("a file of the wrong kind is called what it is") {
  const ScratchFolder folder;
  folder.write("log", steadyLog());
  const auto printed = [&](const std::vector<std::string>& words) {
    return runCommand(braidIn(folder, words)).out;
  };
  for (const auto& [text, kind] : std::vector<std::pair<std::string, std::string>>{
           {"<system version=\"1\">\n</system>\n", "an NCCL topology in XML"},
           {"{\n \"a\": 1}", "JSON"},
           {" \n", "empty"},
           {"\177ELF Test NCCL failure", "a program or library"},
           {printed({"results", "--csv", "log"}), "CSV from braid results"},
           {printed({"results", "--json", "log"}), "JSON from braid results"},
           {"allreduce,0,9,ring,ll,-1,-1,-1\n", "a rule file of the tuner"},
           {printed({"tuner", "profiles", "gn7i-c32g1.8xlarge"}), "a profile of the tuner"}}) {
    folder.write("file", text);
    for (const std::vector<std::string>& words : {std::vector<std::string>{"results", "file"},
                                                  {"ab", "log", "file"},
                                                  {"tuner", "fit", "log", "file"}}) {
      const CommandResult result = runCommand(braidIn(folder, words));
      CHECK(result.status == 1);
      CHECK_THAT(result.err, Mentions("file is " + kind + ", and has no results"));
    }
  }
  CHECK_THAT(runCommand(braidIn(folder, {"tuner", "check", "log"})).err,
             Mentions("log is a log of nccl-tests"));
}

}  // namespace
}  // namespace braid::test
