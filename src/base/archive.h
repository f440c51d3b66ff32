#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/tensor.h"

namespace kiln {

/// Writes values as bytes, or reads into them, so that a record's fields are listed once for both: in
/// `Schema::fields(archive, record)`. Numbers are little-endian. A string, a list or a map starts with a u64 count.
template <class Schema>
class Archive {
 public:
  /// For writing. A string that outgrows its memory needs it twice over, so large archives should guess their size.
  explicit Archive(size_t expected_bytes = 0) { written_.reserve(expected_bytes); }
  /// For reading. Blobs and tensors point into `source`. Throws Error rather than read past its end.
  explicit Archive(const Blob& source) : reads_(true), source_(source), rest_(source.bytes) {}

  bool reads() const { return reads_; }
  /// From here on each record starts with its length, so that it can gain fields.
  void frame_records() { framed_ = true; }

  template <class... Values>
  void operator()(Values&... values) {
    (pass(values), ...);
  }
  /// Fields that a record gained after its first release, which keep their defaults in older data. Only a framed
  /// record and the outermost one can have any.
  template <class... Values>
  void appended(Values&... values) {
    const auto is_there = [&] { return (framed_ || depth_ == 1) && !(reads_ && rest_.empty()); };
    ((is_there() ? pass(values) : void()), ...);
  }

  std::string take() { return std::move(written_); }

 private:
  std::string_view next(uint64_t size) {
    if (size > rest_.size()) fail("the data is cut short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  void pass_bytes(void* data, size_t size) {
    if (reads_) next(size).copy(static_cast<char*>(data), size);
    if (!reads_) written_.append(static_cast<const char*>(data), size);
  }

  /// Of items that take a byte or more each.
  uint64_t pass_count(uint64_t count) {
    pass(count);
    if (reads_ && count > rest_.size()) fail("the data is cut short");
    return count;
  }

  void pass(bool& flag) {
    uint8_t byte = flag ? 1 : 0;
    pass(byte);
    flag = byte != 0;
  }

  void pass(std::string& text) {
    text.resize(pass_count(text.size()));
    pass_bytes(text.data(), text.size());
  }

  void pass(Blob& blob) {
    const uint64_t size = pass_count(blob.bytes.size());
    if (reads_) blob = source_.sharing(next(size));
    if (!reads_) written_ += blob.bytes;
  }

  /// The elements are aligned, so that they can be used where they lie.
  void pass(Tensor& tensor) {
    bool exists = static_cast<bool>(tensor);
    TensorType type = type_of(tensor);
    (*this)(exists, type.type, type.shape);
    if (!exists) return;
    std::array<char, alignof(int64_t)> padding{};
    const size_t position = reads_ ? rest_.data() - source_.bytes.data() : written_.size();
    pass_bytes(padding.data(), -position % padding.size());
    if (reads_ && reinterpret_cast<uintptr_t>(rest_.data()) % padding.size() == 0) {
      tensor = Tensor::borrow(type.type, type.shape, const_cast<char*>(next(type.bytes()).data()), source_.owner);
      return;
    }
    if (reads_) tensor = Tensor(type.type, type.shape);
    pass_bytes(tensor.data(), tensor.bytes());
  }

  template <class T, size_t N>
  void pass(std::array<T, N>& items) {
    for (T& item : items) pass(item);
  }

  /// A list grows item by item, since a damaged count must not take memory.
  template <class T>
  void pass(std::vector<T>& list) {
    const uint64_t count = pass_count(list.size());
    if (reads_) list.clear();
    for (uint64_t i = 0; i < count; ++i) pass(reads_ ? list.emplace_back() : list[i]);
  }

  template <class Key, class T>
  void pass(std::map<Key, T>& map) {
    auto entry = map.begin();
    for (uint64_t left = pass_count(map.size()); left > 0; --left) {
      Key key = reads_ ? Key() : entry++->first;
      pass(key);
      pass(map[key]);
    }
  }

  template <class T>
  void pass(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      pass_bytes(&value, sizeof value);
    } else {
      const size_t start = written_.size();
      uint64_t size = framed_ ? pass_count(0) : 0;
      const std::string_view after = rest_.substr(size);
      if (framed_) rest_ = rest_.substr(0, size);
      ++depth_;
      Schema::fields(*this, value);
      --depth_;
      if (!framed_) return;
      if (!std::exchange(rest_, after).empty()) fail("a later release wrote it");
      size = written_.size() - start - sizeof size;
      if (!reads_) std::memcpy(&written_[start], &size, sizeof size);
    }
  }

  bool reads_ = false, framed_ = false;
  int depth_ = 0;
  Blob source_;
  std::string_view rest_;
  std::string written_;
};

}  // namespace kiln
