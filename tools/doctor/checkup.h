// What the doctor learns of a host. The members' names are the keys of --json.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace braid::doctor {

enum class Severity { kError, kWarning, kNote };

struct Finding {
  Severity severity;
  std::string id;
  std::string message;
  std::string fix;
  bool unconfirmed = false;  // it rests on another's report or on a deduction
};

struct InstanceFacts {
  bool alibaba = false;
  std::string type;  // detected; empty if no built-in profile fits
  int cpus = 0;
  int gpus = 0;
  std::string gpu;
  int erdma = 0;  // functions on the PCI bus
};

struct NcclFacts {
  std::string path;  // empty if there is none
  std::string version;
  bool net = false;  // whether it would use Braid's network
  bool tuner = false;
};

struct PluginFacts {
  std::string path;
  std::string version;
};

struct TunerFacts {
  std::string profile;
  std::string summary;
  std::string digest;
  std::string settings;  // the digest of what must be equal for ranks to connect
  std::string figures;   // the digest of the profile's figures
};

struct GidFacts {
  int index = 0;
  std::string address;
  int roce = 0;
  std::string interface;
  bool kept = false;
  std::string reason;
};

struct NicFacts {
  std::string name;
  bool rdma = false;
  bool kept = false;
  std::string reason;
  std::vector<std::string> addresses;
  std::vector<GidFacts> gids;
};

struct RailFacts {
  std::string name;
  std::string transport;
  std::string fabric;
  std::string summary;
  int mbps = 0;
  bool gdr = false;
  bool fallback = false;
  std::string selector;  // the list of interfaces or ports that admits this rail alone, if there is one
  int mtu = 0;           // of its interface; 0 if it has none
  double rated = 0;      // the Gb/s that the instance's profile gives one connection; 0 if none does
};

inline constexpr int64_t kUnlimited = -1;

struct LimitFacts {
  int64_t memlock = 0;
  int64_t descriptors = 0;
  std::string ports;
  std::string ephemeral;
};

struct LibraryFacts {
  std::string name;
  std::string path;  // empty if it does not load
};

struct VariableFacts {
  std::string name;
  std::string value;
  std::string origin;
};

// One rail of each of two hosts.
struct LinkFacts {
  std::string transport;
  std::string local;
  std::string remote;
  std::string state;   // ok, slow or broken
  double latency = 0;  // one way, in microseconds
  double gbps = 0;     // each way, with both running
};

struct Checkup {
  void error(std::string id, std::string message, std::string fix) {
    findings.push_back({Severity::kError, std::move(id), std::move(message), std::move(fix)});
  }
  void warn(std::string id, std::string message, std::string fix) {
    findings.push_back({Severity::kWarning, std::move(id), std::move(message), std::move(fix)});
  }
  void note(std::string id, std::string message, std::string fix) {
    findings.push_back({Severity::kNote, std::move(id), std::move(message), std::move(fix)});
  }
  void markLastUnconfirmed() { findings.back().unconfirmed = true; }
  // For the plugin's own words, which mostly end with their cure. Says nothing twice.
  void relay(Severity severity, std::string id, const std::string& text, std::string fixIfNone);

  int count(Severity severity) const;
  bool usesFabric(const std::string& fabric) const;
  std::vector<const RailFacts*> railsOn(const std::string& fabric) const;
  // Among the rails of its fabric.
  size_t placeOf(const RailFacts& rail) const;

  std::string host;
  InstanceFacts instance;
  NcclFacts nccl;
  PluginFacts plugin;
  std::string transport;  // empty if Braid cannot start
  std::vector<std::string> devices;
  TunerFacts tuner;
  std::vector<NicFacts> nics;
  std::vector<RailFacts> rails;
  LimitFacts limits;
  std::vector<LibraryFacts> libraries;
  std::vector<VariableFacts> variables;
  std::string peer;
  std::vector<LinkFacts> links;
  std::vector<Finding> findings;
};

}  // namespace braid::doctor
