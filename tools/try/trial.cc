#include "tools/try/trial.h"

#include <fmt/core.h>

namespace braid::tools::rig {

using enum Order::Kind;

std::string describeNumbers(const Operation& operation) {
  if (operation.type == Type::kFloat && operation.reduction == Reduction::kSum) return "";
  if (!traitsOf(operation.collective).reduces) return fmt::format(" ({})", traitsOf(operation.type).name);
  return fmt::format(" ({} {})", traitsOf(operation.type).name, nameOf(operation.reduction));
}

void Trial::createCommunicator() {
  const UniqueId id = job_.tell({.kind = kMakeId}, "start-up").front().id;
  job_.tell({.kind = kCreate, .id = id}, "the creation of a communicator");
  hasRun_ = false;
}

void Trial::destroyCommunicator() { job_.tell({.kind = kDestroy}, "the destruction of a communicator"); }

Sample Trial::verify(const Operation& operation) {
  // Braid's tuner leaves a communicator's first collective to NCCL, so that one stands for no other.
  const uint64_t wrongAtFirst = std::exchange(hasRun_, true) ? 0 : runChecked(operation).wrong;
  const Sample sample = runChecked(operation);
  tell(kRun, operation, options_.repeatsFor(options_.warmUps, operation.bytes(options_.ranks()), 0));
  verifiedDigest_ = sample.digest;
  return {.wrong = std::max(wrongAtFirst, sample.wrong), .played = sample.played, .digest = sample.digest};
}

Sample Trial::time(const Operation& operation) {
  prepare(operation);
  const int iterations = options_.repeatsFor(options_.iterations, operation.bytes(options_.ranks()), 1);
  Sample sample = run(kTime, operation, iterations);
  if (operation.inPlace) return sample;
  check(operation, sample);
  if (sample.digest != verifiedDigest_ && sample.wrong == 0) {
    sample.wrong = 1;
    noteMismatch(operation, "the same inputs gave other bits than before");
  }
  return sample;
}

uint64_t Trial::exercise(Lifecycle step) {
  const Operation probe = Operation::ofSize(Collective::kAllReduce, options_.maxBytes, options_.ranks());
  uint64_t wrong = 0;
  switch (step) {
    case Lifecycle::kBootstrap:  // It took effect when the communicator was made.
      break;
    case Lifecycle::kSplit:
      job_.tell({.kind = kSplit}, "the split");
      wrong += runChecked(probe).wrong;
      destroyCommunicator();
      break;
    case Lifecycle::kAbort:
      wrong += runChecked(probe).wrong;  // Connects, which takes every rank.
      tell(kGetStuck, probe);
      job_.tell({.kind = kAbort}, "the abort");
      createCommunicator();
      break;
    case Lifecycle::kRecreate:
      destroyCommunicator();
      createCommunicator();
      break;
    case Lifecycle::kWindow:
      job_.tell({.kind = kOpenWindow}, "the registration of a window");
      wrong += runChecked(probe).wrong;
      job_.tell({.kind = kCloseWindow}, "the deregistration of a window");
      break;
  }
  return wrong + runChecked(probe).wrong;
}

void Trial::abandonCollective() {
  tell(kRun, Operation::ofSize(Collective::kAllReduce, options_.maxBytes, options_.ranks()));
  job_.tell({.kind = kAbort}, "the abort");
}

std::vector<Reply> Trial::tell(Order::Kind kind, const Operation& operation, int repeats) {
  return job_.tell({.kind = kind, .operation = operation, .repeats = repeats}, describe(operation));
}

// The time runs from the first rank's start to the last rank's end.
Sample Trial::run(Order::Kind kind, const Operation& operation, int repeats) {
  int64_t start = INT64_MAX, end = 0;
  Played played;
  for (const Reply& reply : tell(kind, operation, repeats)) {
    start = std::min(start, reply.startNanoseconds);
    end = std::max(end, reply.endNanoseconds);
    played |= reply.played;
  }
  return {.microseconds = static_cast<double>(end - start) / 1e3 / repeats, .played = played};
}

Sample Trial::runChecked(const Operation& operation) {
  prepare(operation);
  Sample sample = run(kRun, operation, 1);
  if (!operation.inPlace || traitsOf(operation.collective).worksInPlace) check(operation, sample);
  return sample;
}

// New values each time, so that stale data is never right. Those that round depend on the operation alone, so
// that digests compare between runs.
void Trial::prepare(const Operation& operation) {
  const auto choice =
      static_cast<uint32_t>(operation.rounds() ? operation.count * 2 + operation.inPlace : ++preparations_);
  job_.tell({.kind = kPrepare, .operation = operation, .salt = choice * 0x85ebca6bU}, describe(operation));
}

void Trial::check(const Operation& operation, Sample& sample) {
  const std::vector<Reply> replies = tell(kCheck, operation);
  for (size_t rank = 0; rank < replies.size(); ++rank) {
    const Mismatch& mismatch = replies[rank].mismatch;
    sample.wrong += mismatch.count;
    sample.digest = foldDigest(sample.digest, replies[rank].digest);
    if (mismatch.count > 0) {
      noteMismatch(operation, fmt::format("element {} of rank {} is {} and should be {}", mismatch.firstIndex,
                                          rank, mismatch.found, mismatch.expected));
    }
  }
  const auto differs = [&](const Reply& reply) { return reply.digest != replies.front().digest; };
  if (operation.collective == Collective::kAllReduce && sample.wrong == 0 &&
      std::ranges::any_of(replies, differs)) {
    sample.wrong = 1;
    noteMismatch(operation, "the ranks got different bits");
  }
}

void Trial::noteMismatch(const Operation& operation, const std::string& what) {
  if (firstMismatch_.empty()) firstMismatch_ = fmt::format("in {}, {}", describe(operation), what);
}

std::string Trial::describe(const Operation& operation) const {
  return fmt::format("{} of {} bytes{}{}", traitsOf(operation.collective).name,
                     operation.bytes(options_.ranks()), describeNumbers(operation),
                     operation.inPlace ? " in place" : "");
}

}  // namespace braid::tools::rig
