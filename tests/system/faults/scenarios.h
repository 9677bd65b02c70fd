// Test cases that mostly wait. Each runs in a process of its own and uses EXPECT. Unless the command line
// selects some, they all run at once.
#pragma once

#include <map>
#include <optional>

#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/child.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid::test {

class Scenarios {
 public:
  // Before main.
  static void add(const std::string& name, const char* tags, std::function<void()> body,
                  Catch::SourceLineInfo where = {__builtin_FILE(), __builtin_LINE()}) {
    Scenario& scenario = all()[name];
    scenario.tags = tags;
    scenario.body = std::move(body);
    const Catch::AutoReg registration(new Invoker(scenario), where, "", {name.c_str(), tags});
  }

 private:
  struct Scenario {
    std::string tags;
    std::function<void()> body;
    std::optional<ScratchFolder> scratch;
    std::optional<Child> child;

    void start() {
      if (child) return;
      const std::string folder = scratch.emplace().path();
      child.emplace([&](const Channel&) {
        setenv("TMPDIR", folder.c_str(), 1);  // for flight records
        body();
      });
    }
  };

  class Invoker final : public Catch::ITestInvoker {
   public:
    explicit Invoker(Scenario& scenario) : scenario_(scenario) {}

    void invoke() const override {
      const auto& selected = Catch::getCurrentContext().getConfig()->getTestsOrTags();
      if (selected.empty() || selected == std::vector{scenario_.tags}) {
        for (auto& [name, other] : all()) {
          if (other.tags == scenario_.tags) other.start();
        }
      }
      scenario_.start();
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): start() has made it
      const std::string failure = scenario_.child->outcome();
      scenario_.scratch.reset();
      INFO(failure);
      REQUIRE(failure.empty());
    }

   private:
    Scenario& scenario_;
  };

  static std::map<std::string, Scenario>& all() {
    // Never destroyed: the exit of one child would kill those started before it.
    static auto& scenarios = *new std::map<std::string, Scenario>;
    return scenarios;
  }
};

inline void configure(bool bonded, bool workers) {
  setenv("NCCL_BRAID_BOND", bonded ? "1" : "0", 1);
  setenv("NCCL_SOCKET_NTHREADS", workers ? "2" : "0", 1);
}

inline bool isBonded() { return std::string(std::getenv("NCCL_BRAID_BOND")) == "1"; }

// Without commas, which separate names on the command line.
inline std::string describe(bool bonded, bool workers) {
  return std::string(bonded ? " on a bond" : " on one NIC") + (workers ? " with workers" : "");
}

}  // namespace braid::test
