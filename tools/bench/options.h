// Kinds of option for the commands that run trials, on one host or two.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <optional>

#include "tools/bench/rendezvous.h"
#include "tools/bench/trial.h"

namespace braid::bench {

// Unlike CLI::Range, this refuses "nan". `what` is the word for the amount in the error.
inline CLI::Validator amountUpTo(double maximum, const char* what) {
  const auto check = [=](const std::string& text) {
    const double amount = std::strtod(text.c_str(), nullptr);
    const bool isValid = amount >= kMinSeconds && amount <= maximum;
    return isValid ? std::string() : fmt::format("give {} from {} to {}", what, kMinSeconds, maximum);
  };
  return {check, ""};
}

inline CLI::Option* addEndpoint(CLI::App& command, const char* name, std::optional<Endpoint>& endpoint,
                                bool isRemote, const char* help) {
  const auto keep = [=, &endpoint](const std::string& text) {
    try {
      endpoint = parseEndpoint(text);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(name, error.what());
    }
    if (isRemote && (endpoint->host.empty() || endpoint->port == "0"))
      throw CLI::ValidationError(name, "give HOST:PORT of the host that listens");
  };
  return command.add_option_function<std::string>(name, keep, help)
      ->type_name(isRemote ? "HOST:PORT" : "[ADDR:]PORT");
}

}  // namespace braid::bench
