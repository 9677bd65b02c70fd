// What is tried on a job: checked and timed collectives, and the life cycle of communicators.
#pragma once

#include <string>

#include "tools/try/job.h"

namespace braid::tools::rig {

struct Sample {
  double microseconds = 0;
  double fastest = 0;  // Of the rounds, whose median is above.
  double slowest = 0;
  uint64_t wrong = 0;
  Played played;
  uint64_t digest = 0;  // Of all ranks' outputs, if their reduction rounds.
};

constexpr uint64_t foldDigest(uint64_t digest, uint64_t next) {
  return std::rotl(digest, 5) * 0x9e3779b97f4a7c15U + next;
}

// Such as " (half max)", and nothing for the sum of floats.
std::string describeNumbers(const Operation& operation);

class Trial {
 public:
  Trial(const Rig& rig, Network network) : options_(rig.options), job_(rig, network) {}

  Job& job() { return job_; }
  void createCommunicator();
  void destroyCommunicator();

  // Runs once on new values and checks them, then warms up. Gives no time.
  Sample verify(const Operation& operation);
  // Times the iterations, and checks the last one where repeating leaves the result the same. Random
  // values are those that were verified last, and must give the same bits again.
  Sample time(const Operation& operation);
  // Returns the number of wrong elements.
  uint64_t exercise(Lifecycle step);
  // Where no kernel is played: NCCL asks the tuner and posts its receives, and is then aborted.
  void abandonCollective();

  // Says where the first wrong element was; empty if there was none.
  const std::string& firstMismatch() const { return firstMismatch_; }

 private:
  std::vector<Reply> tell(Order::Kind kind, const Operation& operation, int repeats = 1);
  Sample run(Order::Kind kind, const Operation& operation, int repeats);
  Sample runChecked(const Operation& operation);
  void prepare(const Operation& operation);
  void check(const Operation& operation, Sample& sample);
  void noteMismatch(const Operation& operation, const std::string& what);
  std::string describe(const Operation& operation) const;

  const Options& options_;
  Job job_;
  std::string firstMismatch_;
  bool hasRun_ = false;
  uint32_t preparations_ = 0;
  uint64_t verifiedDigest_ = 0;
};

}  // namespace braid::tools::rig
