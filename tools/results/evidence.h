// What a log proves about how its job was set up.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace braid::results {

class Evidence {
 public:
  // The other facts are named after the variables that NCCL says were set.
  static constexpr const char* kNetwork = "network";
  static constexpr const char* kTransport = "transport";
  static constexpr const char* kTuner = "tuner";
  static constexpr const char* kProfile = "profile";
  static constexpr const char* kDigest = "digest";

  using Hosts = std::set<std::string>;
  using Values = std::map<std::string, Hosts>;  // Each with the hosts that logged it, where known.

  // `message` follows "NCCL INFO", or is a comment of `braid try`, which names no host.
  void read(std::string_view message, std::string_view host);

  // `host` is empty if it is not known.
  void add(std::string_view fact, std::string_view value, std::string_view host);

  // Of the connections that compressed.
  struct Traffic {
    double payloadBytes = 0;
    double wireBytes = 0;
  };
  const Traffic& compressed() const { return compressed_; }

  const std::map<std::string, Values>& facts() const { return facts_; }
  const Values& valuesOf(const std::string& fact) const;
  Hosts hostsOf(const std::string& fact) const;
  // Its values, joined; empty if it has none.
  std::string textOf(const std::string& fact) const;

 private:
  std::map<std::string, Values> facts_;
  Traffic compressed_;
};

}  // namespace braid::results
