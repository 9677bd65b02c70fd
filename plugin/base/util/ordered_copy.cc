#include "plugin/base/util/ordered_copy.h"

#include <cstdint>
#include <cstring>

namespace braid {
namespace {

#if defined(__x86_64__)
using WideWord = uint64_t __attribute__((vector_size(16)));  // wider stores may be split, in any order
#else
using WideWord = uint64_t;
#endif

template <class Word>
void copyWord(std::byte*& to, const std::byte*& from) {
  Word word;
  std::memcpy(&word, from, sizeof word);
#if defined(__x86_64__)
  *reinterpret_cast<volatile Word*>(to) = word;  // this CPU keeps stores in order
#else
  __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
#endif
  to += sizeof word;
  from += sizeof word;
}

}  // namespace

void copyInOrder(std::byte* to, const std::byte* from, size_t size) {
  for (; size > 0 && reinterpret_cast<uintptr_t>(to) % sizeof(uint64_t) != 0; --size)
    copyWord<uint8_t>(to, from);
  for (; size >= sizeof(uint64_t) && reinterpret_cast<uintptr_t>(to) % sizeof(WideWord) != 0;
       size -= sizeof(uint64_t))
    copyWord<uint64_t>(to, from);
#pragma GCC unroll 8
  for (size_t words = size / sizeof(WideWord); words > 0; --words) copyWord<WideWord>(to, from);
  for (size %= sizeof(WideWord); size >= sizeof(uint64_t); size -= sizeof(uint64_t))
    copyWord<uint64_t>(to, from);
  for (; size > 0; --size) copyWord<uint8_t>(to, from);
}

}  // namespace braid
