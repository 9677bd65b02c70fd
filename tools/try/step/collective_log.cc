#include "tools/try/step/collective_log.h"

#include <fmt/core.h>

#include <charconv>
#include <map>
#include <span>

namespace braid::tools::rig {
namespace {

constexpr std::string_view kCallMark = ": opCount ";
constexpr size_t kMaxLoggedCount = size_t{1} << 40;
constexpr size_t kMaxLoggedRanks = size_t{1} << 20;
constexpr size_t kMaxSearchedCalls = 30'000;  // The search for a step takes the square of this.

constexpr std::pair<std::string_view, Collective> kLoggedNames[] = {
    {"AllReduce", Collective::kAllReduce},
    {"AllGather", Collective::kAllGather},
    {"ReduceScatter", Collective::kReduceScatter},
    {"Broadcast", Collective::kBroadcast},
    {"Reduce", Collective::kReduce},
    {"AlltoAll", Collective::kAllToAll},
    {"Send", Collective::kSendRecv}};

struct LoggedCall {
  std::string rank;
  std::string_view name;
  std::string_view comm;
  Type type;
  size_t bytes;  // Of one block, where there are blocks.
  size_t peer;
  size_t ranks;
};

std::string_view lastWordOf(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  return text.substr(text.find_last_of(" \t") + 1);
}

// Empty unless `end` follows, for a line may be cut within a number.
std::string_view fieldAfter(std::string_view line, std::string_view label, char end = ' ') {
  const size_t found = line.find(label);
  if (found == std::string_view::npos) return {};
  line.remove_prefix(found + label.size());
  return line.find(end) == std::string_view::npos ? std::string_view() : line.substr(0, line.find(end));
}

std::optional<size_t> numberIn(std::string_view field, size_t maximum) {
  size_t number = 0;
  const auto [end, error] = std::from_chars(field.begin(), field.end(), number);
  return error == std::errc() && end == field.end() && number <= maximum ? std::optional(number)
                                                                         : std::nullopt;
}

// From "host:pid:thread [gpu]". The thread is left out, since a backward pass has one of its own.
std::string rankIn(std::string_view prefix) {
  prefix = prefix.substr(0, prefix.rfind("NCCL INFO"));
  const std::string_view gpu = lastWordOf(prefix);
  std::string_view process = lastWordOf(prefix.substr(0, prefix.rfind(gpu)));
  process = process.substr(0, process.rfind(':'));
  // Launchers put a tag such as "[default0]:" in front.
  const size_t hostEnd = process.rfind(':');
  return fmt::format("{} {}", process.substr(process.substr(0, hostEnd).find_last_of(":]") + 1), gpu);
}

std::optional<LoggedCall> parseCall(std::string_view line) {
  constexpr size_t kLastEightBitFloat = 11;
  const std::string_view prefix = line.substr(0, line.find(kCallMark));
  const auto count = numberIn(fieldAfter(line, " count "), kMaxLoggedCount);
  const auto datatype = numberIn(fieldAfter(line, " datatype "), kLastEightBitFloat);
  const auto peer = numberIn(fieldAfter(line, " root "), kMaxLoggedRanks);
  const auto ranks = numberIn(fieldAfter(line, "[nranks=", ']'), kMaxLoggedRanks);
  if (!count || !datatype || !peer || !ranks) return std::nullopt;
  const Type type = *datatype < kTypes.size() ? static_cast<Type>(*datatype) : Type::kUint8;
  return LoggedCall{rankIn(prefix),
                    lastWordOf(prefix),
                    fieldAfter(line, " comm "),
                    type,
                    *count * traitsOf(type).bytes,
                    *peer,
                    *ranks};
}

// One rank's calls, in order.
class CallList {
 public:
  std::string rank;
  std::vector<Calls> calls;
  std::set<size_t> communicatorSizes;
  size_t leftOut = 0;

  void add(const LoggedCall& call) {
    if (call.ranks < 2 || call.bytes == 0 || call.name == "Recv") return;  // Each has a Send.
    if (rank.empty()) rank = call.rank;
    if (call.rank != rank) return;
    const auto* known =
        std::ranges::find(kLoggedNames, call.name, [](const auto& entry) { return entry.first; });
    if (known == std::end(kLoggedNames)) {
      ++leftOut;
      return;
    }
    communicatorSizes.insert(call.ranks);
    const Collective collective = known->second;
    const bool isSend = collective == Collective::kSendRecv;
    if (!isSend || sends_.contains(call.peer) ||
        (!sends_.empty() && sends_.begin()->second.comm != call.comm))
      endGroup();
    if (isSend) {
      sends_.emplace(call.peer, call);
    } else {
      calls.push_back(
          {collective, call.type, call.bytes * (traitsOf(collective).hasBlockPerRank ? call.ranks : 1)});
    }
  }

  // The log does not show groups, so sends to most of the ranks in a row count as an all-to-all.
  void endGroup() {
    if (sends_.empty()) return;
    const LoggedCall& first = sends_.begin()->second;
    if (sends_.size() > first.ranks / 2) {
      Calls& exchange = calls.emplace_back(Calls{Collective::kAllToAll, first.type, 0});
      for (const auto& [peer, send] : sends_) exchange.bytes += send.bytes;
    } else {
      for (const auto& [peer, send] : sends_) calls.push_back({Collective::kSendRecv, send.type, send.bytes});
    }
    sends_.clear();
  }

 private:
  std::map<size_t, LoggedCall> sends_;  // By peer.
};

CallList callsIn(std::string_view text) {
  CallList list;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find(kCallMark) == std::string_view::npos) continue;
    if (const std::optional<LoggedCall> call = parseCall(line)) {
      list.add(*call);
    } else {
      ++list.leftOut;
    }
  }
  list.endGroup();
  return list;
}

struct Repetition {
  size_t end = 0;
  size_t period = 0;
  size_t length = 0;  // Its last period may be unfinished.
};

// What experts exchange changes in size from step to step.
bool isSameCall(const Calls& left, const Calls& right) {
  return left.collective == right.collective && left.type == right.type &&
         (left.bytes == right.bytes || left.collective == Collective::kAllToAll);
}

// The longest stretch that repeats itself, with its shortest period. Layers repeat too, but not for as long.
Repetition longestRepetition(std::span<const Calls> calls) {
  Repetition best;
  for (size_t period = 1; period <= calls.size() / 2 && best.length < calls.size(); ++period) {
    size_t matched = 0;
    for (size_t i = period; i < calls.size(); ++i) {
      matched = isSameCall(calls[i], calls[i - period]) ? matched + 1 : 0;
      if (matched >= period && matched + period > best.length) best = {i + 1, period, matched + period};
    }
  }
  return best;
}

}  // namespace

Step stepInLog(std::string_view text) {
  const CallList list = callsIn(text);
  if (list.calls.empty()) {
    throw std::invalid_argument(fmt::format(
        "has no {}line of a collective between ranks; it should be the plain text that a job prints with "
        "NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=COLL",
        list.leftOut > 0 ? "readable " : ""));
  }
  const auto recent = std::span(list.calls).last(std::min(list.calls.size(), kMaxSearchedCalls));
  const auto [end, period, length] = longestRepetition(recent);
  Step step;
  if (2 * length > recent.size()) {
    const size_t steps = length / period;
    for (Calls calls : recent.subspan(end - length, steps * period)) {
      calls.times /= static_cast<double>(steps);
      step.calls.push_back(calls);
    }
    step.description.push_back(
        fmt::format("the {} call(s) that {} repeats {} times in the log", period, list.rank, steps));
  } else {
    step.calls = list.calls;
    step.description.push_back(
        fmt::format("all {} call(s) of {}, since no step repeats in the log", list.calls.size(), list.rank));
  }
  if (list.communicatorSizes.size() > 1) {
    step.description.push_back(
        fmt::format("The log has communicators of {} to {} ranks. Here every call spans all ranks.",
                    *list.communicatorSizes.begin(), *list.communicatorSizes.rbegin()));
  }
  if (list.leftOut > 0) {
    step.description.push_back(
        fmt::format("Left out: {} line(s) that are damaged, or of calls that are not played.", list.leftOut));
  }
  return step;
}

}  // namespace braid::tools::rig
