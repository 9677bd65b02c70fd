#include "plugin/core/connect/directory.h"

namespace braid {
namespace {

constexpr size_t kMaxCloseRecords = 4096;

}  // namespace

void Directory::addListener(const Token& token, Device device) {
  const std::lock_guard lock(mutex_);
  listeners_.emplace(token, Listener{std::move(device)});
}

Result<Directory::Accepted> Directory::take(const Token& token) {
  const std::lock_guard lock(mutex_);
  Listener& listener = listeners_.at(token);
  if (listener.backlog.empty()) {
    if (!listener.failure.ok() && timing::now() >= listener.failsAt) return listener.failure;
    return Accepted();
  }
  const ConnectionKey key{token, listener.backlog.front()};
  listener.backlog.erase(listener.backlog.begin());
  listener.failure = {};
  return Accepted{connections_.at(key).receiver, key};
}

void Directory::closeListener(const Token& token) {
  std::vector<Entry> untaken;  // they end after the lock is let go
  const std::lock_guard lock(mutex_);
  const auto closed = listeners_.extract(token);
  for (const Token& caller : closed.mapped().backlog)
    untaken.push_back(std::move(connections_.extract({token, caller}).mapped()));
}

void Directory::noteFailure(const ConnectionKey& key, const Status& cause, Time failsAt) {
  const std::lock_guard lock(mutex_);
  const auto listener = listeners_.find(key.token);
  if (listener == listeners_.end() || connections_.contains(key) || closeRecords_.contains(key)) return;
  listener->second.failure = cause;
  listener->second.failsAt = failsAt;
}

bool Directory::addReceiver(const ConnectionKey& key, Device device,
                            std::shared_ptr<RecvConnection> receiver) {
  const std::lock_guard lock(mutex_);
  const auto listener = listeners_.find(key.token);
  if (listener == listeners_.end() || connections_.contains(key) || closeRecords_.contains(key)) return false;
  connections_.emplace(key, Entry{.device = std::move(device), .receiver = std::move(receiver)});
  listener->second.backlog.push_back(key.caller);
  return true;
}

void Directory::addSender(const ConnectionKey& key, std::shared_ptr<SendConnection> sender) {
  const std::lock_guard lock(mutex_);
  connections_.emplace(key, Entry{.sender = std::move(sender)});
}

void Directory::forget(const ConnectionKey& key, CloseRecord closeRecord) {
  std::unique_lock lock(mutex_);
  const auto forgotten = connections_.extract(key);
  if (closeRecords_.emplace(key, std::move(closeRecord)).second) closeOrder_.push_back(key);
  if (closeOrder_.size() > kMaxCloseRecords) {
    closeRecords_.erase(closeOrder_.front());
    closeOrder_.pop_front();
  }
  lock.unlock();
}

Directory::Entry Directory::find(const ConnectionKey& key) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = connections_.find(key); found != connections_.end()) return found->second;
  if (const auto found = closeRecords_.find(key); found != closeRecords_.end())
    return {.closeRecord = found->second};
  const auto listener = listeners_.find(key.token);
  return listener == listeners_.end() ? Entry() : Entry{listener->second.device};
}

size_t Directory::size() const {
  const std::lock_guard lock(mutex_);
  return listeners_.size() + connections_.size();
}

}  // namespace braid
