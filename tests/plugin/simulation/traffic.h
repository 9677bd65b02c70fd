#pragma once

#include "tests/plugin/simulation/world.h"

namespace braid::test {

// NCCL's part in one connection: it connects, posts and tests at random, checks every message, and spoils
// each buffer that it gets back. An end makes no call once its own requests are done.
class Traffic {
 public:
  Traffic(World& world, World::Link& link);

  // True if a request was posted or finished.
  bool act(size_t side);
  bool finished(size_t side) const;
  bool isOpen(size_t side) const { return registrations_[side] != nullptr; }
  // Deregisters with requests open, takes all buffers back, and closes.
  void abort(size_t side);
  // Sets the world's problem if a buffer was written after it came back.
  void checkReturnedBuffers();

  std::array<std::string, 2> errors;
  std::array<bool, 2> gone{};

 private:
  static constexpr size_t kCapacity = 2048;

  struct Message {
    int tag;
    size_t size;
    bool returned = false;  // its receive buffer
  };
  struct Open {
    Request* request;
    size_t first;
    size_t count;
  };

  std::span<std::byte> bufferOf(size_t side, size_t message);
  bool open(size_t side);
  bool post(size_t side);
  bool test(size_t side);
  void takeBack(size_t side, size_t message);

  World& world_;
  World::Link& link_;
  std::vector<Message> messages_;
  std::array<std::vector<std::byte>, 2> memory_;
  std::array<Registration*, 2> registrations_{};
  std::array<size_t, 2> posted_{};
  std::array<std::vector<Open>, 2> open_;
  std::array<size_t, 2> depth_{};
};

}  // namespace braid::test
