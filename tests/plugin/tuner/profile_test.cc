// The profile file, and finding a profile by name or path.
#include "tuner/profile.h"

#include <sys/stat.h>

#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/scratch_folder.h"
#include "tuner/user_text.h"

namespace braid::tuner {
namespace {

constexpr const char* kShortProfile = "braid_profile = 1\nnic_gbps = 12.5\nlatency_us = 40\n";

Profile profileIn(const std::string& text) {
  auto profile = parseProfile(text, "lab/rack.profile");
  INFO((profile.ok() ? "" : profile.status().message()));
  REQUIRE(profile.ok());
  return *profile;
}

std::string refusalOf(const Result<Profile>& profile) {
  REQUIRE(!profile.ok());
  CHECK(profile.status().blame() == Blame::kUsage);
  return profile.status().message();
}

TEST_CASE("A built-in profile reads back from its file form, with a source for each figure") {
  for (const Profile& profile : builtInProfiles()) {
    INFO(profile.name);
    CHECK(profileIn(profileText(profile)) == profile);
    CHECK(profile.sources.size() == 11);
    CHECK(*findProfile(profile.name) == profile);
  }
}

TEST_CASE("A version 1 profile gives each figure its place") {
  const Profile profile = profileIn(
      "braid_profile = 1\nname = rack 7\ngpus = 4\ngpu = H100\ncompute_capability = 90\ngpu_link = nvlink\n"
      "gpu_link_gbps = 3600\nnics = 2\nnic = infiniband\nnic_gbps = 200\nlatency_us = 3.5 # 实测\n"
      "message_us = 0.25\nflow_gbps = 90\n");
  CHECK(profile == Profile{"rack 7",
                           4,
                           "H100",
                           90,
                           GpuLink::kNvlink,
                           3600,
                           2,
                           NicKind::kInfiniband,
                           200,
                           3.5,
                           0.25,
                           90,
                           {{"latency_us", "实测"}}});
}

TEST_CASE("Bandwidth and latency make a profile, named after its file") {
  CHECK(profileIn(kShortProfile) == Profile{.name = "rack.profile", .nicGbps = 12.5, .latencyUs = 40});
}

TEST_CASE("Profiles that steer alike have the same canonical figures") {
  const std::string figures = canonicalFigures(profileIn(kShortProfile));
  CHECK(canonicalFigures(
            profileIn("\xef\xbb\xbf# mine\r\n\r\n BRAID_PROFILE=1\r\nLatency-us\t= 4e1 # ping\r\n"
                      "name = \"other\"\r\nNIC = TCP\r\nflow_gbps = -0\r\nnic_gbps = 12.50")) == figures);
  for (const char* line : {"gpus = 2", "compute_capability = 70", "gpu_link = nvlink", "gpu_link_gbps = 1",
                           "nics = 2", "nic = roce", "message_us = 0.001", "flow_gbps = 5"}) {
    CHECK(canonicalFigures(profileIn(std::string(kShortProfile) + line)) != figures);
  }
}

TEST_CASE("A label or source cannot add a line to a profile") {
  Profile profile = profileIn(kShortProfile);
  profile.name = "a\nnics = 9";
  profile.sources["nic"] = "b\rnics = 9";
  CHECK(profileIn(profileText(profile)).nics == 1);
}

TEST_CASE("A bad profile is refused with its file, line and cure") {
  const std::string valid = kShortProfile;
  const std::pair<std::string, const char*> cases[] = {
      {"", "p lacks nic_gbps"},
      {"braid_profile = 1\nnic_gbps = 1", "p lacks latency_us"},
      {"\nnic_gbps = 1", "p:2: a profile starts with 'braid_profile = 1'"},
      {"braid_profile = 2\nfuture = 1", "p:1: this Braid reads version 1 of profiles, not '2'"},
      {valid + "mesage_us = 1", "p:4: unknown key 'mesage_us'; did you mean message_us?"},
      {valid + "nic = erdam", "p:4: unknown nic 'erdam'"},
      {valid + "nic_gbps = 25", "p:4: nic_gbps is given twice"},
      {valid + "nics: 2", "p:4: 'nics: 2' is not KEY = VALUE"},
      {valid + "nics = 0", "p:4: nics is '0'; give a whole number from 1 to 128"},
      {valid + "nics = 1.5", "p:4: nics is '1.5'"},
      {valid + "flow_gbps = 2,5", "p:4: flow_gbps is '2,5'"},
      {valid + "flow_gbps = 5 Gb/s", "without a unit"},
      {valid + "flow_gbps = nan", "p:4: flow_gbps is 'nan'"},
      {valid + "flow_gbps =", "p:4: flow_gbps is ''"},
  };
  for (const auto& [text, cause] : cases) CHECK_THAT(refusalOf(parseProfile(text, "p")), Mentions(cause));
}

TEST_CASE("An instance type is found as people type it, or its nearest is named") {
  for (const char* typed : {"ebmgn7ex.32xlarge", " ECS.EBMGN7EX.32XLARGE "}) {
    CHECK(findProfile(typed)->name == "ecs.ebmgn7ex.32xlarge");
  }
  CHECK(findProfile("ecs.ebmgn7ex")->name == "ecs.ebmgn7ex.32xlarge");
  CHECK_THAT(refusalOf(findProfile("ecs.ebmgn7ex.32xlarg")), Mentions("did you mean ecs.ebmgn7ex.32xlarge?"));
  CHECK_THAT(refusalOf(findProfile("ecs.ebmgn7x.32xlarge")),
             Mentions("ecs.ebmgn7ix.32xlarge") && Mentions("ecs.ebmgn7ex.32xlarge"));
  CHECK_THAT(refusalOf(findProfile("gn8is")), Mentions("ecs.gn8is.2xlarge or ") && !Mentions("ebm"));
  CHECK_THAT(refusalOf(findProfile("p4d.24xlarge")),
             Mentions("--write-profile") && !Mentions("did you mean"));
}

TEST_CASE("A path is read only if it is a small regular file") {
  const test::ScratchFolder folder;
  folder.write("mine", kShortProfile);
  CHECK(findProfile(folder.path() / "mine")->nicGbps == 12.5);
  CHECK_THAT(refusalOf(findProfile(folder.path() / "absent")), Mentions("absent: No such file"));
  REQUIRE(mkfifo((folder.path() / "pipe").c_str(), 0600) == 0);
  CHECK_THAT(refusalOf(findProfile(folder.path() / "pipe")), Mentions("not a regular file"));
  CHECK_THAT(refusalOf(findProfile(folder.path())), Mentions("not a regular file"));
  std::filesystem::resize_file(folder.path() / "mine", kMaxFileBytes + 1);
  CHECK_THAT(refusalOf(findProfile(folder.path() / "mine")), Mentions("larger than 4 MiB"));
}

}  // namespace
}  // namespace braid::tuner
