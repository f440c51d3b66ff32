#include "cpu/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <new>
#include <utility>

#include "base/shape.h"

namespace kiln::cpu {

std::shared_ptr<char> allocate(int64_t bytes) {
  constexpr int64_t huge_page = 2 << 20;
  const int64_t size = round_up(bytes, cache_line_bytes) + cache_line_bytes;
  if (size < huge_page) {
    constexpr std::align_val_t alignment{cache_line_bytes};
    auto* block = static_cast<char*>(std::memset(::operator new(size, alignment), 0, size));
    return {block, [=](char* unused) { ::operator delete(unused, alignment); }};
  }
  const int64_t mapped = size + huge_page;
  void* mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  char* block = static_cast<char*>(mapping) + -reinterpret_cast<uintptr_t>(mapping) % huge_page;
  madvise(block, size / huge_page * huge_page, MADV_HUGEPAGE);
  return {block, [=](char*) { munmap(mapping, mapped); }};
}

void copy_rows(const char* from, int64_t from_pitch, char* to, int64_t to_pitch, int64_t rows, int64_t bytes) {
  if (from_pitch == bytes && to_pitch == bytes) bytes *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) std::memcpy(to + row * to_pitch, from + row * from_pitch, bytes);
}

}  // namespace kiln::cpu
