// Logs in the form of nccl-tests, with the times that a test wants.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <functional>
#include <numbers>
#include <random>

#include "tests/fixtures/support/catch.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid::test {

// The same on every standard library, as its distributions are not.
class Noise {
 public:
  explicit Noise(unsigned seed) : random_(seed) {}
  double uniform() { return (static_cast<double>(random_()) + 0.5) / 4294967296.0; }
  // A log-normal factor.
  double factor(double spread) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return std::exp(spread * radius * std::cos(2 * std::numbers::pi * uniform()));
  }

 private:
  std::mt19937 random_;
};

// From 1 KiB to 16 MiB in eight steps, on hosts n0, n1 and so on.
inline std::string madeUpLog(const std::function<double(uint64_t bytes)>& factor,
                             const std::string& info = "", const std::string& collective = "all_reduce",
                             int ranks = 2) {
  std::string text = collective.empty() ? "" : "# Collective test starting: " + collective + "_perf\n";
  for (int rank = 0; rank < ranks; ++rank)
    text += fmt::format("#  Rank {0} Group 0 Pid 1 on n{0} device 0\n", rank);
  text += info + "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n";
  for (uint64_t bytes = 1024; bytes <= 16 << 20; bytes *= 4) {
    const double time = (100 + static_cast<double>(bytes) / 2000) * factor(bytes);
    text += fmt::format("{} {} float sum -1 {:.2f} 1.00 1.00 0 50.00 1.00 1.00 0\n", bytes, bytes / 4, time);
  }
  return text + "# Out of bounds values : 0 OK\n";
}

inline std::string steadyLog(double factor = 1, const std::string& info = "") {
  return madeUpLog([=](uint64_t) { return factor; }, info);
}

// As nccl-tests writes it with -J: one size, on two hosts with four GPUs for each process.
inline std::string madeUpJson(double microseconds, const std::string& variable = "A=1") {
  return fmt::format(
      R"({{"version":3,"args":[".\/build\/all_reduce_perf","-g","4"],"env":["TOKEN=secret","{}"],)"
      R"("nccl_version":22809,"config":{{"nthreads":1,"ngpus":4,"devices":[)"
      R"({{"rank":0,"group":0,"hostname":"n0"}},{{"rank":4,"group":0,"hostname":"n1"}}]}},)"
      R"("results":[{{"size":1024,"count":256,"type":"float","redop":"sum","root":"    -1",)"
      R"("out_of_place":{{"time":{:f},"alg_bw":0.5,"bus_bw":0.75,"nwrong":0.000000}},)"
      R"("in_place":{{"cpu_time":21.000000,"alg_bw":0.25,"bus_bw":0.5,"nwrong":null}}}}],)"
      R"("out_of_bounds":{{"count":0,"okay":"true"}},"average_bus_bandwidth":{{"okay":"unchecked"}}}})",
      variable, microseconds);
}

inline std::string infoFrom(const std::string& host, const std::string& message) {
  return host + ":1:2 [0] NCCL INFO " + message + "\n";
}
inline std::string infoFromBoth(const std::string& message) {
  return infoFrom("n0", message) + infoFrom("n1", message);
}

// The command line that runs `braid` in a folder.
inline std::vector<std::string> braidIn(const ScratchFolder& folder, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"env", "-C", folder.path(), testSetting("BRAID_TEST_COMMAND")});
  return arguments;
}

inline std::string textIn(const ScratchFolder& folder, const std::string& file) {
  std::ifstream stream(folder.path() / file);
  return {std::istreambuf_iterator<char>(stream), {}};
}

}  // namespace braid::test
