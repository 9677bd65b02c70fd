#include "plugin/base/os/fd.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace braid {
namespace {

// Indexed by descriptor; guarded by holdOffFork.
std::vector<bool>* owned = nullptr;

}  // namespace

Fd::Fd(int number) : number_(number) {
  if (owned == nullptr) owned = new std::vector<bool>;
  if (owned->size() <= static_cast<size_t>(number)) owned->resize(number + 1);
  (*owned)[number] = true;
}

void Fd::close() {
  if (number_ < 0) return;
  const auto lock = holdOffFork();
  (*owned)[number_] = false;
  ::close(std::exchange(number_, -1));
}

void Fd::closeInherited() {
  for (size_t number = 0; owned != nullptr && number < owned->size(); ++number) {
    if ((*owned)[number]) ::close(static_cast<int>(number));
    (*owned)[number] = false;
  }
}

size_t descriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

void makeRoomForDescriptors() {
  constexpr size_t kRoom = 4096;
  auto any = Fd::open("", [] { return eventfd(0, EFD_CLOEXEC); });
  const auto highest = static_cast<int>(std::min(kRoom, descriptorLimit())) - 1;
  if (any.ok()) (void)Fd::open("", [&] { return fcntl(any->get(), F_DUPFD_CLOEXEC, highest); });
}

}  // namespace braid
