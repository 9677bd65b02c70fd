#pragma once

#include <cstddef>

namespace braid {

// A buffer that costs memory only where it has been written, and can give that memory back.
class Pages {
 public:
  // Throws std::bad_alloc.
  explicit Pages(size_t size);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // Discards the contents.
  void release() { release(0, size_); }
  // Of the pages that begin in this range.
  void release(size_t offset, size_t size);

 private:
  std::byte* data_;
  size_t size_;
};

}  // namespace braid
