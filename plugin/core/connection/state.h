// The states of a connection's end. docs/architecture.md has the diagram.
#pragma once

#include <cstdint>
#include <optional>

namespace braid {

// Data moves in the first two, and the last two are final.
enum class State : uint8_t {
  kEstablished,
  kSuspect,       // a lane is silent or its link is down. It is kept while other paths are tried
  kConnecting,    // it has yet to get its first lanes
  kReconnecting,  // a lane is broken
  kResuming,      // new lanes wait for the receiver's word that the old ones are fenced
  kClosed,
  kFailed,
};

enum class Trigger : uint8_t {
  kOpened,
  kSuspected,
  kCleared,
  kLaneLost,
  kNewLanes,
  kResumed,
  kClosed,
  kFailed
};

// Empty if that cannot happen in this state.
constexpr std::optional<State> stateAfter(State state, Trigger trigger) {
  const auto from = [state](State only, State next) {
    return state == only ? std::optional(next) : std::nullopt;
  };
  if (state >= State::kClosed) return std::nullopt;
  switch (trigger) {
    case Trigger::kOpened:
      return from(State::kConnecting, State::kEstablished);
    case Trigger::kSuspected:
      return from(State::kEstablished, State::kSuspect);
    case Trigger::kCleared:
      return from(State::kSuspect, State::kEstablished);
    case Trigger::kLaneLost:
      return State::kReconnecting;
    case Trigger::kNewLanes:
      return State::kResuming;
    case Trigger::kResumed:
      return from(State::kResuming, State::kEstablished);
    case Trigger::kClosed:
      return State::kClosed;
    case Trigger::kFailed:
      return State::kFailed;
  }
  return std::nullopt;
}

// As flight records have it.
constexpr const char* nameOf(State state) {
  constexpr const char* kNames[] = {"established", "suspect", "connecting", "reconnecting",
                                    "resuming",    "closed",  "failed"};
  return kNames[static_cast<int>(state)];
}

}  // namespace braid
