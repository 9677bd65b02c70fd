#include "tests/plugin/simulation/traffic.h"

#include <cstring>

namespace braid::test {
namespace {

constexpr std::byte kSpoiled{0xee};
constexpr size_t kMessages = 14;

// Each message is another stretch of one noise.
const std::byte* contentOf(size_t message) {
  static const std::vector<std::byte> noise = [] {
    std::minstd_rand random(1);
    std::vector<std::byte> bytes(4096);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() % 200);
    return bytes;
  }();
  return &noise[message * 37];
}

}  // namespace

Traffic::Traffic(World& world, World::Link& link) : world_(world), link_(link) {
  const uint32_t tags = 1 + world.network.below(3);
  const uint32_t largeOneIn = 1 + world.network.below(4);
  for (size_t index = 0; index < kMessages; ++index) {
    const uint32_t limit = world.network.below(largeOneIn) == 0 ? kCapacity : World::kLimits.messageBytes;
    messages_.push_back({static_cast<int>(world.network.below(tags)),
                         world.network.below(8) == 0 ? 0 : world.network.below(limit)});
  }
  for (const size_t side : {kSender, kReceiver}) {
    memory_[side].assign(kMessages * kCapacity, kSpoiled);
    depth_[side] = 1 + world.network.below(10);
  }
}

std::span<std::byte> Traffic::bufferOf(size_t side, size_t message) {
  return std::span(memory_[side]).subspan(message * kCapacity, kCapacity);
}

bool Traffic::finished(size_t side) const { return posted_[side] == kMessages && open_[side].empty(); }

bool Traffic::act(size_t side) {
  if (gone[side] || !errors[side].empty() || world_.processes[side] != World::Process::kRunning) return false;
  if (!isOpen(side)) return open(side);
  const bool posted = world_.network.below(2) == 0 && post(side);
  return test(side) || posted;
}

bool Traffic::open(size_t side) {
  auto opened = world_.open(link_, side);
  if (!opened.ok()) errors[side] = opened.status().message();
  if (!opened.ok() || !*opened) return !opened.ok();
  registrations_[side] =
      *link_.end(side)->registerMemory({memory_[side].data(), memory_[side].size(), MemoryKind::kHost});
  return true;
}

bool Traffic::post(size_t side) {
  const size_t first = posted_[side];
  if (first == kMessages || open_[side].size() >= depth_[side]) return false;
  std::vector<RecvBuffer> buffers;
  for (size_t next = first; next < kMessages; ++next) {
    if (std::ranges::count(buffers, messages_[next].tag, &RecvBuffer::tag) != 0) break;
    buffers.push_back({bufferOf(side, next).data(), kCapacity, messages_[next].tag, registrations_[side]});
    if (side == kSender || world_.network.below(2) == 0) break;
  }
  const Message& message = messages_[first];
  if (side == kSender) std::memcpy(buffers[0].data, contentOf(first), message.size);
  auto request = side == kSender
                     ? link_.sender->send(buffers[0].data, message.size, message.tag, registrations_[side])
                     : link_.receiver->receive(buffers);
  if (!request.ok()) {
    errors[side] = request.status().message();
    return true;
  }
  open_[side].push_back({*request, first, buffers.size()});
  posted_[side] += buffers.size();
  return true;
}

bool Traffic::test(size_t side) {
  if (open_[side].empty() || !errors[side].empty()) return false;
  const auto open =
      open_[side].begin() + (world_.network.below(2) == 0 ? 0 : world_.network.below(open_[side].size()));
  std::array<int, kMaxBuffersInReceive> sizes{};
  auto done = open->request->owner->test(*open->request, sizes.data());
  if (!done.ok()) errors[side] = done.status().message();
  if (!done.ok() || !*done) return !done.ok();
  for (size_t index = open->first; index < open->first + open->count; ++index) {
    const size_t size = messages_[index].size;
    const std::span<std::byte> buffer = bufferOf(side, index);
    if (sizes[index - open->first] != static_cast<int>(size) ||
        std::memcmp(buffer.data(), contentOf(index), size) != 0 || buffer[size] != kSpoiled) {
      world_.network.problem = "buffer " + std::to_string(index) + " does not hold its message";
    }
    takeBack(side, index);
  }
  open_[side].erase(open);
  return true;
}

void Traffic::takeBack(size_t side, size_t message) {
  std::memset(bufferOf(side, message).data(), static_cast<int>(kSpoiled), kCapacity);
  messages_[message].returned |= side == kReceiver;
}

void Traffic::abort(size_t side) {
  link_.end(side)->withdraw(registrations_[side]);
  for (size_t message = 0; message < kMessages; ++message) takeBack(side, message);
  gone[side] = true;
  link_.end(side)->close();
}

void Traffic::checkReturnedBuffers() {
  static const std::vector<std::byte> spoiled(kCapacity, kSpoiled);
  for (size_t index = 0; index < kMessages; ++index) {
    if (messages_[index].returned &&
        std::memcmp(bufferOf(kReceiver, index).data(), spoiled.data(), kCapacity) != 0)
      world_.network.problem = "buffer " + std::to_string(index) + " was written after it was returned";
  }
}

}  // namespace braid::test
