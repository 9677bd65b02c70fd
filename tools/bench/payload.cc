#include "tools/bench/payload.h"

#include <fmt/core.h>

#include <cstring>
#include <stdexcept>

namespace braid::bench {
namespace {

constexpr size_t kWord = sizeof(uint64_t);
// Odd, so that neighbouring streams and messages differ even in their first byte.
constexpr uint64_t kStreamStep = 0xd1342543de82ef95;
constexpr uint64_t kMessageStep = 0x9e3779b97f4a7c15;

// As splitmix64 does it. Nothing in a message follows from what came before, so none of it compresses.
uint64_t randomWord(uint64_t index) {
  uint64_t word = index * 0x9e3779b97f4a7c15;
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
  word = (word ^ word >> 27) * 0x94d049bb133111eb;
  return word ^ word >> 31;
}

[[noreturn]] void reportWrongByte(uint64_t message, std::span<const char> data, size_t offset,
                                  uint64_t word) {
  const char* expected = reinterpret_cast<const char*>(&word);
  while (offset + 1 < data.size() && data[offset] == *expected) ++offset, ++expected;
  throw std::runtime_error(
      fmt::format("the data was corrupted: byte {} of {} in message {} is {:#04x} instead of {:#04x}", offset,
                  data.size(), message, static_cast<uint8_t>(data[offset]), static_cast<uint8_t>(*expected)));
}

}  // namespace

Payload::Payload(uint64_t stream, uint64_t message)
    : message_(message), seed_((stream + 1) * kStreamStep + message * kMessageStep) {}

template <class Visit>
void Payload::forEachWord(size_t bytes, Coverage coverage, Visit visit) const {
  const size_t words = bytes / kWord;
  const auto visitWord = [&](size_t index, size_t length) {
    visit(index * kWord, seed_ + randomWord(index), length);
  };
  if (coverage == Coverage::kEveryByte || words <= 3) {
    for (size_t index = 0; index < words; ++index) visitWord(index, kWord);
  } else {
    visitWord(0, kWord);
    visitWord((seed_ >> 32) * words >> 32, kWord);
    visitWord(words - 1, kWord);
  }
  if (bytes % kWord != 0) visitWord(words, bytes % kWord);
}

void Payload::write(std::span<char> data, Coverage coverage) const {
  forEachWord(data.size(), coverage, [&](size_t offset, uint64_t word, size_t length) {
    std::memcpy(&data[offset], &word, length);
  });
}

void Payload::verify(std::span<const char> data, Coverage coverage) const {
  forEachWord(data.size(), coverage, [&](size_t offset, uint64_t word, size_t length) {
    if (std::memcmp(&data[offset], &word, length) != 0) reportWrongByte(message_, data, offset, word);
  });
}

}  // namespace braid::bench
