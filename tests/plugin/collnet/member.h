// CollNet groups and reducers, made through the built library and the built command.
#pragma once

#include <list>
#include <memory>

#include "plugin/abi/collnet_tables.h"
#include "tests/fixtures/support/child.h"
#include "tests/fixtures/support/command.h"
#include "tests/fixtures/support/plugin.h"
#include "tests/plugin/collnet/exercise.h"

namespace braid::test {

const void* collNetSymbol(int version);

// One head rank's use of the newest table.
class Member {
 public:
  struct Posted {
    const Exercise* exercise;
    Desk desk;
    void* mhandle = nullptr;
    void* request = nullptr;
  };

  explicit Member(int rank);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member();

  const nccl::CollNetV12* operator->() const { return table_; }
  int rank() const { return rank_; }
  void* comm() const { return comm_; }
  std::string handle() const { return listener_.handleText(); }

  // `handles` is all of them, end to end.
  Result connect(std::string handles);
  void close();

  Posted& post(const Exercise& exercise);
  // Tests until it is done or fails. A result must be right.
  Result finish(Posted& posted);
  Result run(const Exercise& exercise) { return finish(post(exercise)); }

 private:
  const nccl::CollNetV12* table_;
  int rank_;
  void* context_ = nullptr;
  Listener listener_;
  void* comm_ = nullptr;
  std::list<Posted> posted_;
};

// Calls `body` with each number below `count` on a thread of its own, and throws what one of them throws.
void inParallel(int count, const std::function<void(int)>& body);

// Connects a group in this process, and gives each member to `body` on its own thread.
void runGroup(int members, const std::function<void(Member&)>& body);

// A group of processes. Make it before this process loads the plugin.
class ProcessGroup {
 public:
  using Body = std::function<void(Member& member, Result verdict, const Channel& parent)>;

  // `prepare` may change the environment of one rank.
  ProcessGroup(int members, const Body& body, const std::function<void(int rank)>& prepare = {});

  Child& operator[](int rank) { return *children_[rank]; }
  void join();

 private:
  std::vector<std::unique_ptr<Child>> children_;
};

// A file that ends with this object.
class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& contents);
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

inline constexpr const char* kSecret = "open sesame, said the test";

// `braid reducer` on a free port of loopback.
class Reducer : public RunningCommand {
 public:
  Reducer(const TemporaryFile& secret, const std::vector<std::string>& options = {});

  const std::string& address() const { return address_; }
  void awaitLine(const std::string& text) const;

 private:
  std::string address_;
};

// Turns CollNet on for this process and its children, with this many reducers.
class Mode {
 public:
  explicit Mode(int reducers, const std::vector<std::string>& options = {});

  Reducer& reducer(int index) { return *reducers_[index]; }

 private:
  TemporaryFile secret_{std::string(kSecret) + "\n"};
  std::vector<std::unique_ptr<Reducer>> reducers_;
};

// Runs `body` among peers and then through three reducers, each time in a new process.
void inBothModes(const std::function<void(bool usesReducers)>& body);

}  // namespace braid::test
