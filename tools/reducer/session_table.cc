#include "tools/reducer/session_table.h"

#include "plugin/base/util/text.h"

namespace braid::tools::reducer {

// All are asked before the first is waited for.
SessionTable::~SessionTable() {
  for (auto& [key, session] : sessions_) session.requestStop();
  if (sessions_.empty()) return;
  sessions_.clear();
  // Workers call back when a connection ends. If the process has gone by then, they try for seconds.
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
}

Result<Session::Seat> SessionTable::admit(const collnet::Application& application, const Endpoint& from) {
  if (application.workers > collnet::kMaxMembers || application.rank >= application.workers ||
      application.reducers > kMaxReducers || application.reducerIndex >= application.reducers) {
    return Status(Blame::kUsage, "the application's numbers are out of range");
  }
  const std::pair key(application.group, application.reducerIndex);
  if (!sessions_.contains(key)) {
    onTick();
    BRAID_TRY(checkRoomFor(application));
    ++opened_;
    sessions_.try_emplace(key, network_, static_cast<int>(opened_ % devices_), opened_, application);
  }
  return sessions_.at(key).seat(application, from);
}

bool SessionTable::onTick() {
  bool assembling = false;
  for (auto& [key, session] : sessions_) assembling |= session.assemble();
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.ended(); });
  return assembling;
}

Status SessionTable::checkRoomFor(const collnet::Application& application) const {
  size_t free = memoryBytes_;
  for (const auto& [key, session] : sessions_) free -= session.memoryBytes();
  const size_t needed = Session::memoryFor(application);
  if (needed <= free) return {};
  return {Blame::kUsage,
          format("a group of %u nodes needs %zu MiB, and %zu other groups leave %zu MiB; raise "
                 "the reducer's --memory",
                 application.workers, (needed >> 20) + 1, sessions_.size(), free >> 20)};
}

}  // namespace braid::tools::reducer
