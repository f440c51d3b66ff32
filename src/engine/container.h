#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/hash.h"

namespace kiln {

/// Whether `bytes` start as a Kiln engine file does, with or without Ultralytics' prefix.
bool is_engine_file(std::string_view bytes);

/// What Ultralytics expects ahead of an engine: the length of `json`, and that text. Nothing for none.
Blob ultralytics_prefix(std::string json);

struct Section {
  std::string_view tag;  ///< four characters
  Blob content;
};

/// An engine file, in pieces to be written one after another.
std::vector<Blob> pack_sections(const std::vector<Section>& sections);

/// The sections of an engine file. Each is checked when it is asked for, so that one which is not needed is not read.
class Container {
 public:
  /// Throws Error unless `file` is a whole engine file of a format that this release knows.
  explicit Container(Blob file);

  bool has(std::string_view tag) const { return entries_.contains(tag); }
  /// Throws Error for a section that is missing or damaged. Writing over a file from hold_file() does not change what
  /// was returned before, and makes later calls throw.
  Blob section(std::string_view tag) const;
  /// Throws as section() does, and keeps nothing in memory.
  void check(std::string_view tag) const;

 private:
  struct Entry {
    std::string_view bytes;
    Digest digest;
  };

  const Entry& entry(std::string_view tag) const;

  Blob file_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace kiln
