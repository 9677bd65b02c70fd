// Tests that load the plugin run in processes of their own: it reads its settings once and keeps its
// threads, and a hang or crash must fail one test only.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>

namespace braid::test {

using namespace std::chrono_literals;

// Catch2's assertions do not work in a forked process; these throw.
void expect(bool holds, const char* what, const char* file, int line);
#define EXPECT(...) ::braid::test::expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

// Polls until `condition` holds, and throws if that takes far longer than it ever should.
void await(const std::function<bool()>& condition, const char* file = __builtin_FILE(),
           int line = __builtin_LINE());

// One end of the line between a child and its parent.
class Channel {
 public:
  explicit Channel(int socket = -1) : socket_(socket) {}

  void tell(const std::string& text = "go") const;
  std::string hear() const;
  bool hasNews() const;

 protected:
  int socket_;
};

// Runs a function in a forked process, which dies with this object or its parent.
class Child : public Channel {
 public:
  explicit Child(const std::function<void(const Channel& parent)>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  void kill();
  // Waits for the end. Empty if all went well; otherwise what went wrong.
  std::string outcome();
  // Throws unless all went well.
  void join();

 private:
  pid_t pid_ = 0;
  int failureFile_ = -1;
};

// The outcome of `body` in a child. A body that expects nothing fails.
std::string runIsolated(void (*body)());

}  // namespace braid::test
