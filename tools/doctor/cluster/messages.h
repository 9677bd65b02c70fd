// What rank 0 and the other processes of a cluster check say to each other.
//
//   member: kHost, a greeting          leader: kHost, empty or a refusal
//   leader: kTrial, an order or empty  both:   the frames of runOnRail, which the leader passes on
//   leader: kEnd, the verdict
#pragma once

#include <optional>

#include "tools/bench/trial.h"
#include "tools/doctor/checkup.h"

namespace braid::doctor {

// Every release must read all of it but the checkup, so that it can name a host of another.
struct Greeting {
  std::string job;
  int rank = 0;
  int size = 0;
  std::string name;
  std::string machine;             // equal for processes that share a network stack
  std::string release;             // of the command
  std::optional<Checkup> checkup;  // none if the protocols differ
};

struct Order {
  bench::Trial trial;
  size_t rail = 0;
  int side = 0;
};

inline constexpr const char* kPassed = "passed";

std::string encode(const Greeting& greeting);
std::string encode(const Order& order);
// These throw std::runtime_error.
Greeting decodeGreeting(const std::string& body);
Order decodeOrder(const std::string& body);

}  // namespace braid::doctor
