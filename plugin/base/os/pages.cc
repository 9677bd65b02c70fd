#include "plugin/base/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace braid {

Pages::Pages(size_t size) : size_(size) {
  void* mapping =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  // Neighbouring buffers merge into one mapping, where a first write could otherwise cost 2 MiB.
  madvise(mapping, size, MADV_NOHUGEPAGE);
  data_ = static_cast<std::byte*>(mapping);
}

Pages::~Pages() { munmap(data_, size_); }

void Pages::release(size_t offset, size_t size) {
  const size_t page = getpagesize();
  const size_t first = (offset + page - 1) / page * page;
  if (first < offset + size) madvise(data_ + first, offset + size - first, MADV_DONTNEED);
}

}  // namespace braid
