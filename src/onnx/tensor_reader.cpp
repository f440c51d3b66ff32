#include "onnx/tensor_reader.h"

#include <protozero/pbf_writer.hpp>

#include "base/files.h"
#include "base/limits.h"
#include "base/text.h"
#include "onnx/wire.h"

namespace kiln::onnx {
namespace {

namespace fs = std::filesystem;

/// A TensorProto's fields.
struct Stored {
  std::string name;
  int64_t type = 0;
  Shape sizes;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  std::vector<KeyValue> place;
  bool external = false;
  std::string unknown;
};

Stored read_fields(std::string_view message) {
  Stored stored;
  for (Fields fields(message); fields.next();) {
    // clang-format off
    switch (fields.number()) {
      case TensorField::name: stored.name = fields.bytes(); break;
      case TensorField::type: stored.type = fields.integer(); break;
      case TensorField::sizes: fields.append_to(stored.sizes); break;
      case TensorField::raw: stored.raw = fields.bytes(); break;
      case TensorField::floats: fields.append_to(stored.floats); break;
      case TensorField::doubles: fields.append_to(stored.doubles); break;
      case TensorField::int32s:
      case TensorField::int64s:
      case TensorField::uint64s: fields.append_to(stored.integers); break;
      case TensorField::external: stored.place.push_back(read_entry(fields.bytes())); break;
      case TensorField::location: stored.external = fields.integer() != 0; break;
      default: fields.keep(stored.unknown);
    }
    // clang-format on
    limits::require(std::ssize(stored.place), limits::rank, "keys in the place of external weights");
  }
  return stored;
}

/// All of a TensorProto but its name, its type and the place of external elements.
std::string foreign_fields(std::string_view message) {
  std::string kept;
  for (Fields fields(message); fields.next();) {
    const uint32_t field = fields.number();
    if (field == TensorField::name || field == TensorField::type || field == TensorField::external ||
        field == TensorField::location) {
      fields.skip();
    } else {
      fields.keep(kept);
    }
  }
  return kept;
}

Tensor from_bytes(const TensorType& type, const Blob& raw) {
  if (std::ssize(raw.bytes) != type.bytes()) {
    fail("{} takes {} bytes, but {} are stored", to_string(type), type.bytes(), raw.bytes.size());
  }
  if (type.type == DataType::boolean) return converted(from_bytes({DataType::uint8, type.shape}, raw), type.type);
  if (reinterpret_cast<uintptr_t>(raw.bytes.data()) % size_of(type.type) == 0) {
    return Tensor::borrow(type.type, type.shape, const_cast<char*>(raw.bytes.data()), raw.owner);
  }
  Tensor copy(type.type, type.shape);
  std::copy(raw.bytes.begin(), raw.bytes.end(), copy.data<char>());
  return copy;
}

template <class T>
Tensor from_list(const TensorType& type, const std::vector<T>& values) {
  if (std::ssize(values) != type.count()) {
    fail("{} has {} elements, but {} are stored", to_string(type), type.count(), values.size());
  }
  return make_tensor(type.shape, values);
}

Tensor from_lists(const TensorType& type, const Stored& stored) {
  if (type.type == DataType::float32) return from_list(type, stored.floats);
  if (type.type == DataType::float64) return from_list(type, stored.doubles);
  const Tensor integers = from_list(type, stored.integers);
  if (!is_narrow_float(type.type)) return converted(integers, type.type);
  const auto bits =
      std::make_shared<Tensor>(converted(integers, is_float8(type.type) ? DataType::uint8 : DataType::uint16));
  return Tensor::borrow(type.type, type.shape, bits->data(), bits);
}

}  // namespace

KeyValue read_entry(std::string_view message) {
  KeyValue entry;
  for (Fields fields(message); fields.next();) {
    // clang-format off
    switch (fields.number()) {
      case EntryField::key: entry.key = fields.bytes(); break;
      case EntryField::value: entry.value = fields.bytes(); break;
      default: fields.skip();
    }
    // clang-format on
  }
  return entry;
}

NamedTensor TensorReader::read(std::string_view message) {
  Stored stored = read_fields(message);
  return with_context(fmt::format("tensor \"{}\"", stored.name), [&]() -> NamedTensor {
    const auto element = static_cast<DataType>(stored.type);
    if (static_cast<int64_t>(element) != stored.type || name_of(element).empty()) {
      std::string kept = foreign_fields(message);
      if (stored.external) {
        const Blob raw = external_bytes(stored.place, std::nullopt);
        protozero::pbf_writer(kept).add_bytes(TensorField::raw, raw.bytes.data(), raw.bytes.size());
      }
      return {stored.name, {}, static_cast<int32_t>(stored.type), kept};
    }
    limits::require(std::ssize(stored.sizes), limits::rank, "axes in a tensor");
    const TensorType type{element, std::move(stored.sizes)};
    Tensor value;
    if (stored.external) {
      value = from_bytes(type, external_bytes(stored.place, type.bytes()));
    } else {
      value = stored.raw ? from_bytes(type, file_.sharing(*stored.raw)) : from_lists(type, stored);
    }
    return {stored.name, std::move(value), 0, std::move(stored.unknown)};
  });
}

Blob TensorReader::external_bytes(const std::vector<KeyValue>& place, std::optional<int64_t> expected) {
  std::string location;
  int64_t offset = 0;
  for (const auto& [key, value] : place) {
    if (key == "location") location = value;
    if (key != "offset" && key != "length") continue;
    const int64_t number = parse_integer(value).value_or(-1);
    if (number < 0) fail("the {} of its external weights is \"{}\"", key, value);
    if (key == "offset") offset = number;
    if (key == "length" && !expected) expected = number;
  }
  const Blob& file = external_file(location);
  const int64_t available = std::ssize(file.bytes) - offset;
  if (available < expected.value_or(0)) {
    throw Error(fmt::format("the weights file \"{}\" is cut short at byte {}", location, file.bytes.size()),
                "copy the weights file again, from the same export as the model");
  }
  external_total_ += expected.value_or(available);
  limits::require(external_total_, limits::model_bytes, "bytes of external weights");
  return file.sharing(file.bytes.substr(offset, expected.value_or(available)));
}

const Blob& TensorReader::external_file(const std::string& location) {
  if (!folder_) {
    throw Error(fmt::format("its weights lie in the separate file \"{}\"", location),
                "load the model from its path, or save it as a single file");
  }
  const auto refuse_outside = [&] {
    throw Error(fmt::format("the weights file \"{}\" lies outside the model's folder", location),
                "put the file itself, not a link to it, beside the model");
  };
  const fs::path relative = fs::path(location).lexically_normal();
  const bool has_null = location.find('\0') != std::string::npos;
  if (has_null || relative.is_absolute() || (!relative.empty() && *relative.begin() == "..")) refuse_outside();

  std::error_code fault;
  const fs::path root = fs::canonical(folder_->empty() ? "." : *folder_, fault);
  const fs::path path = fault ? root : fs::canonical(root / relative, fault);
  if (fault || !fs::is_regular_file(path, fault)) {
    throw Error(fmt::format("the weights file \"{}\" is missing", location),
                "the model was saved in several files: put them all in one folder");
  }
  if (std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first != root.end()) refuse_outside();
  Blob& file = external_files_[path];
  if (!file.owner) file = read_file(path);
  return file;
}

}  // namespace kiln::onnx
