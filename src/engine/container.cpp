#include "engine/container.h"

#include "base/files.h"
#include "base/shape.h"

namespace kiln {
namespace {

constexpr std::string_view magic = "\x89KILN\r\n\x1a";
constexpr uint32_t format_version = 1;
constexpr int64_t page = 4096;
constexpr size_t tag_size = 4;
constexpr size_t digest_size = 2 * sizeof(uint64_t);
constexpr size_t lead_size = magic.size() + 2 * sizeof(uint32_t);
constexpr size_t entry_size = tag_size + 2 * sizeof(uint64_t) + digest_size;

[[noreturn]] void fail_damaged(std::string_view cause) {
  throw Error(fmt::format("the engine file {}", cause), "copy it again, or build it anew from the ONNX file");
}

/// Ultralytics writes the length of a JSON text, and that text, ahead of an engine.
std::string_view without_prefix(std::string_view bytes) {
  constexpr size_t length_size = sizeof(uint32_t);
  if (bytes.size() <= length_size || bytes[length_size] != '{') return bytes;
  const size_t end = length_size + ByteReader(bytes).get<uint32_t>();
  return end < bytes.size() ? bytes.substr(end) : bytes;
}

void put_digest(ByteWriter& writer, Digest digest) {
  writer.put(digest.high);
  writer.put(digest.low);
}

Digest get_digest(ByteReader& reader) { return {.high = reader.get<uint64_t>(), .low = reader.get<uint64_t>()}; }

/// The table of sections, once the header's checksum has been found right.
std::string_view checked_table(std::string_view file) {
  if (file.size() < lead_size) fail_damaged("is cut short");
  ByteReader lead(file.substr(magic.size()));
  const auto version = lead.get<uint32_t>();
  const size_t table_size = lead.get<uint32_t>() * entry_size;
  if (file.size() < lead_size + table_size + digest_size) fail_damaged("is cut short");
  const std::string_view header = file.substr(0, lead_size + table_size);
  ByteReader checksum(file.substr(header.size()));
  if (get_digest(checksum) != digest_of(header)) fail_damaged("has a damaged header");
  if (version != format_version) {
    throw Error(fmt::format("the engine file has format {}, and this release reads format {}", version, format_version),
                "update Kiln, or build the engine anew from the ONNX file");
  }
  return header.substr(lead_size);
}

}  // namespace

bool is_engine_file(std::string_view bytes) { return without_prefix(bytes).starts_with(magic); }

Blob ultralytics_prefix(std::string json) {
  if (json.empty()) return {};
  // Spaces bring the engine to the start of a page, so that it can still be mapped.
  json.resize(round_up(std::ssize(json) + int64_t{sizeof(uint32_t)}, page) - sizeof(uint32_t), ' ');
  ByteWriter writer;
  writer.put(static_cast<uint32_t>(json.size()));
  return Blob::from(writer.take() + json);
}

std::vector<Blob> pack_sections(const std::vector<Section>& sections) {
  ByteWriter writer;
  for (const char byte : magic) writer.put(byte);
  writer.put(format_version);
  writer.put(static_cast<uint32_t>(sections.size()));

  std::vector<Blob> pieces(1);
  auto end = static_cast<int64_t>(lead_size + sections.size() * entry_size + digest_size);
  for (const auto& [tag, content] : sections) {
    KILN_ASSERT(tag.size() == tag_size);
    const int64_t start = round_up(end, page);
    pieces.push_back(Blob::from(std::string(start - end, '\0')));
    pieces.push_back(content);
    end = start + static_cast<int64_t>(content.bytes.size());
    for (const char byte : tag) writer.put(byte);
    writer.put<uint64_t>(start);
    writer.put<uint64_t>(content.bytes.size());
    put_digest(writer, digest_of(content.bytes));
  }
  const std::string header = writer.take();
  ByteWriter checksum;
  put_digest(checksum, digest_of(header));
  pieces[0] = Blob::from(header + checksum.take());
  return pieces;
}

Container::Container(Blob file) : file_(std::move(file)) {
  KILN_ASSERT(is_engine_file(file_.bytes));
  file_.bytes = without_prefix(file_.bytes);
  for (std::string_view table = checked_table(file_.bytes); !table.empty(); table.remove_prefix(entry_size)) {
    ByteReader fields(table.substr(tag_size));
    const auto start = fields.get<uint64_t>();
    const auto size = fields.get<uint64_t>();
    if (start > file_.bytes.size() || size > file_.bytes.size() - start) fail_damaged("is cut short");
    if (start % page != 0) fail_damaged("has a misplaced section");
    entries_[std::string(table.substr(0, tag_size))] = {file_.bytes.substr(start, size), get_digest(fields)};
  }
}

const Container::Entry& Container::entry(std::string_view tag) const {
  const auto found = entries_.find(tag);
  if (found == entries_.end()) fail_damaged(fmt::format("has no {} section", tag));
  return found->second;
}

Blob Container::section(std::string_view tag) const {
  const auto& [bytes, digest] = entry(tag);
  Blob content = private_copy(file_.sharing(bytes));
  if (digest_of(content.bytes) != digest) {
    fail_damaged(fmt::format("is damaged in its {} section, or was overwritten after it was opened", tag));
  }
  return content;
}

void Container::check(std::string_view tag) const {
  const auto& [bytes, digest] = entry(tag);
  if (digest_of(bytes) != digest) fail_damaged(fmt::format("is damaged in its {} section", tag));
  release_pages(file_.sharing(bytes));
}

}  // namespace kiln
