#include "tools/report/namesakes.h"

#include <map>
#include <tuple>

namespace braid::tools::report {
namespace {

// A process's name, a connection's id, and whether the process sends on it.
using End = std::tuple<std::string, std::string, bool>;

End farEndOf(const RecordedConnection& connection) {
  return {connection.peer, connection.id, !connection.sends};
}

std::string withId(const std::string& name, const std::string& id) {
  return id.empty() ? name : name.substr(0, name.size() - 1) + ", id " + id + ")";
}

}  // namespace

std::set<std::string> separateNamesakes(std::vector<Record>& records) {
  std::set<std::string> shared;
  std::map<std::string, std::string> firstIds;
  for (const Record& record : records) {
    if (firstIds.try_emplace(record.process, record.id).first->second != record.id)
      shared.insert(record.process);
  }
  std::map<End, std::string> owners;
  for (const Record& record : records) {
    const bool isShared = shared.contains(record.process);
    for (const RecordedConnection& connection : record.connections) {
      if (isShared || connection.peer == record.process)
        owners[{record.process, connection.id, connection.sends}] = record.id;
    }
  }
  // A process that talks to itself holds both ends. Otherwise the peer is a namesake without a record.
  for (const Record& record : records) {
    for (const RecordedConnection& connection : record.connections) {
      if (connection.peer == record.process && connection.state != "closed" &&
          !owners.contains(farEndOf(connection)))
        shared.insert(record.process);
    }
  }
  for (Record& record : records) {
    if (shared.empty()) break;
    if (shared.contains(record.process)) record.process = withId(record.process, record.id);
    for (RecordedConnection& connection : record.connections) {
      if (!shared.contains(connection.peer)) continue;
      if (const auto owner = owners.find(farEndOf(connection)); owner != owners.end())
        connection.peer = withId(connection.peer, owner->second);
    }
  }
  return shared;
}

}  // namespace braid::tools::report
