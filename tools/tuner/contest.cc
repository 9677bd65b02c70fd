#include "tools/tuner/contest.h"

#include <fmt/core.h>

#include <bit>
#include <fstream>

#include "tools/try/kernel/functions.h"
#include "tools/tuner/explain.h"
#include "tuner/cost_model.h"
#include "tuner/cost_table.h"
#include "tuner/cutting.h"
#include "tuner/rules.h"

namespace braid::tools {
namespace {

constexpr std::array kArms = {"off", "model"};
constexpr int kFirstWithChunkSize = 23000;
constexpr int kRoundsForDoubt = 6;
// A short round is at the mercy of the scheduler, and a long one varies little.
constexpr double kUsForEachArm = 250'000;
// A forced choice is not timed if its bytes or its hops alone would take this much longer than ours did.
constexpr double kHopeless = 1.15;

tuner::Profile profileOfRig(const rig::Options& options) {
  return {.name = "slow-network",
          .computeCapability = options.computeCapability,
          .gpuLink = tuner::GpuLink::kNvswitch,
          .nicGbps = options.link.megabits / 1e3,
          .latencyUs = static_cast<double>(options.link.delayMicroseconds)};
}

std::vector<tuner::Choice> everyChoice(int channels) {
  std::vector<tuner::Choice> choices;
  for (int entry = 0; tuner::takesChannels(tuner::choiceAt(entry).algorithm); ++entry) {
    tuner::Choice choice = tuner::choiceAt(entry);
    for (choice.channels = channels; choice.channels >= 1; choice.channels /= 2) choices.push_back(choice);
  }
  return choices;
}

std::string savedAs(const std::filesystem::path& file, const std::string& text) {
  if (!(std::ofstream(file) << text << std::flush)) throw std::runtime_error("cannot write " + file.string());
  return file;
}

std::string playedText(const rig::Played& played) {
  const rig::Choice choice = rig::choiceOf(played);
  return fmt::format("{}/{} x{}", choice.algorithm, choice.protocol, std::popcount(played.channels));
}

bool isPairOf(const std::string& played, tuner::Choice choice) {
  choice.channels = 0;
  return played.starts_with(choiceText(choice) + " ");
}

void requirePair(const std::string& played, const tuner::Choice& forced) {
  if (isPairOf(played, forced)) return;
  throw std::runtime_error(
      fmt::format("{} was forced, but {} ran; unset NCCL_ALGO, NCCL_PROTO and NCCL_TUNER_PLUGIN",
                  choiceText(forced), played));
}

}  // namespace

Contest::Contest(const rig::Rig& untuned, const rig::Rig& tuned)
    : options_(tuned.options),
      profile_(profileOfRig(options_)),
      cluster_(profile_, options_.nodes, options_.ranks()),
      forced_(everyChoice(cluster_.channels)) {
  cluster_.setsChunks = tuned.nccl.version() >= kFirstWithChunkSize;
  const std::filesystem::path folder = tuned.workspace.libraryFolder();
  unsetenv("NCCL_BRAID_DETERMINISTIC");
  setenv("NCCL_BRAID_TRANSPORT", "socket", 1);
  setenv("NCCL_BRAID_INSTANCE", savedAs(folder / "profile", profileText(profile_)).c_str(), 1);
  setenv("NCCL_BRAID_TUNER_FILE", savedAs(folder / "rules.csv", forcingRules()).c_str(), 1);
  for (const rig::Rig* rig : {&untuned, &tuned}) {
    setenv("NCCL_BRAID_TUNER", kArms[trials_.size()], 1);
    trials_.emplace_back(*rig, rig::Network::kBraid).createCommunicator();
  }
  warmUp();
}

// One job plays every forced choice: each has a size of its own, a few elements short of the one compared.
rig::Operation Contest::forcedOperation(size_t bytes, size_t place) const {
  return rig::Operation::ofRandomBytes(rig::Collective::kAllReduce)
      .resized(bytes - (1 + place) * sizeof(uint32_t), options_.ranks());
}

std::string Contest::forcingRules() const {
  std::string text;
  for (size_t bytes = options_.minBytes; bytes <= options_.maxBytes; bytes *= options_.factor) {
    for (size_t place = 0; place < forced_.size(); ++place) {
      const size_t size = forcedOperation(bytes, place).bytes(options_.ranks());
      text += tuner::ruleText({.minBytes = size, .maxBytes = size, .choice = forced_[place]}) + "\n";
    }
  }
  return text;
}

// Also finds out whether NCCL allows LL128 here.
void Contest::warmUp() {
  for (size_t place = 0; place < forced_.size(); ++place) {
    const std::string played =
        playedText(trials_[1].verify(forcedOperation(options_.minBytes, place)).played);
    if (forced_[place].protocol == tuner::Protocol::kLl128 && !isPairOf(played, forced_[place])) {
      excluded_ |= 1U << entryOf(forced_[place]);
    } else {
      requirePair(played, forced_[place]);
    }
  }
}

bool Contest::worthForcing(const tuner::Choice& choice, size_t bytes, double oursUs) const {
  const tuner::Call call{tuner::Collective::kAllReduce, bytes};
  const int useful = tuner::usefulChannels(call.collective, static_cast<double>(bytes), choice.protocol);
  if (contains(excluded_, choice) || choice.channels / 2 >= useful) return false;
  const tuner::Estimate counts = estimate(cluster_, call, choice);
  return std::max(counts.nodeBytes / cluster_.nicRate, counts.hops * cluster_.latencyUs) < kHopeless * oursUs;
}

void Contest::takeTurns(const std::vector<Entrant>& entrants, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < entrants.size(); ++turn) {
      const Entrant& entrant = entrants[(round + turn) % entrants.size()];
      const rig::Sample sample = entrant.trial->time(entrant.operation);
      entrant.timed->played = playedText(sample.played);
      entrant.timed->rounds.push_back(sample.microseconds);
    }
  }
}

int Contest::roundsFor(double us, const rig::Operation& operation) const {
  if (us > kUsForEachArm) return 1;
  const double roundUs = us * options_.repeatsFor(options_.iterations, operation.bytes(options_.ranks()), 1);
  return static_cast<int>(std::clamp<double>(kUsForEachArm / roundUs, options_.rounds, 4 * options_.rounds));
}

SizeTimes Contest::measure(rig::Collective collective, size_t bytes) {
  const rig::Operation operation = rig::Operation::ofRandomBytes(collective).resized(bytes, options_.ranks());
  SizeTimes times{bytes};
  const std::vector<Entrant> pair{{&trials_[0], operation, &times.stock},
                                  {&trials_[1], operation, &times.ours}};
  takeTurns(pair, 1);

  std::vector<size_t> places;
  for (size_t place = 0; collective == rig::Collective::kAllReduce && place < forced_.size(); ++place) {
    if (worthForcing(forced_[place], bytes, times.ours.median())) places.push_back(place);
  }
  times.forced.resize(places.size());
  std::vector<Entrant> entrants;
  for (size_t i = 0; i < places.size(); ++i) {
    times.forced[i].estimateUs =
        estimate(cluster_, {tuner::Collective::kAllReduce, bytes}, forced_[places[i]]).us;
    entrants.push_back({&trials_[1], forcedOperation(bytes, places[i]), &times.forced[i]});
  }
  takeTurns(entrants, 1);
  entrants.insert(entrants.end(), pair.begin(), pair.end());
  takeTurns(entrants, roundsFor(times.ours.median(), operation) - 1);
  if (times.looksSlower()) takeTurns(pair, kRoundsForDoubt);

  for (size_t i = 0; i < places.size(); ++i) requirePair(times.forced[i].played, forced_[places[i]]);
  return times;
}

void Contest::finish() {
  for (size_t arm = 0; arm < kArms.size(); ++arm) {
    rig::Trial& trial = trials_[arm];
    trial.destroyCommunicator();
    if (!trial.firstMismatch().empty()) throw std::runtime_error("wrong results: " + trial.firstMismatch());
    const std::string wanted = fmt::format("tuner {}, profile {},", kArms[arm], profile_.name);
    const auto isWanted = [&](const std::string& line) { return line.find(wanted) != std::string::npos; };
    if (std::ranges::none_of(trial.job().finish().steering, isWanted))
      throw std::runtime_error(fmt::format("the plugin did not log '{}'", wanted));
  }
}

}  // namespace braid::tools
