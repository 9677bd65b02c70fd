// The one way in which the commands start processes.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace braid::tools {

struct Program {
  std::string file;  // looked for on the PATH, unless it has a slash
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
};

// A child process. It is killed with this object, or when this process ends, however that ends.
class Subprocess {
 public:
  // Runs `body` in a copy of this process, with no signal blocked and with stdout and stderr going to
  // `output`. What `body` returns is the exit status.
  Subprocess(int output, const std::function<int()>& body);
  // Throws if the program cannot be run. `prepare` runs in the child just before it.
  static Subprocess run(
      int output, const Program& program, const std::function<void()>& prepare = [] {});

  Subprocess(Subprocess&& other) noexcept;
  ~Subprocess() { kill(); }

  pid_t pid() const { return pid_; }

  // These give the wait status. `poll` never blocks, and is empty while the process runs.
  std::optional<int> poll();
  int wait();
  int kill();

  // From now on the caller ends and reaps it, if anyone does.
  void release() { status_ = 0; }

 private:
  pid_t pid_;
  std::optional<int> status_;
};

// A wait status, such as "exited with status 1".
std::string describeEnd(int status);

}  // namespace braid::tools
