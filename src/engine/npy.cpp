#include "kiln/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <numeric>

#include "base/files.h"
#include "base/tensor.h"
#include "ops/movement.h"

namespace kiln {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr size_t header_alignment = 64;
constexpr size_t max_rank = 64;  // NumPy's own limit

struct TypeCode {
  DataType type;
  std::string_view code;
};
constexpr TypeCode type_codes[] = {{DataType::float16, "f2"}, {DataType::float32, "f4"}, {DataType::float64, "f8"},
                                   {DataType::boolean, "b1"}, {DataType::int8, "i1"},    {DataType::int16, "i2"},
                                   {DataType::int32, "i4"},   {DataType::int64, "i8"},   {DataType::uint8, "u1"},
                                   {DataType::uint16, "u2"},  {DataType::uint32, "u4"},  {DataType::uint64, "u8"}};

struct Header {
  TensorType type;
  bool big_endian = false;
  bool fortran_order = false;
};

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// The rest of the header's dictionary, from the value of `key` on.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const size_t place = dictionary.find(key);
  if (place == std::string_view::npos) fail("its header has no {}", key);
  return without_leading(dictionary.substr(place + key.size()), "'\": ");
}

DataType parse_type(std::string_view description) {
  const std::string_view code = without_leading(description, "<>|=");
  for (const TypeCode& known : type_codes) {
    if (known.code == code) return known.type;
  }
  throw Error(fmt::format("its element type \"{}\" is not a plain number", description),
              "save a numeric array, as in numpy.save(file, array.astype(\"float32\"))");
}

Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) fail("its header has no shape");
  Shape shape;
  // Python 2 put an L after long integers.
  for (text = without_leading(text, "( "); !text.starts_with(')'); text = without_leading(text, "L, ")) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
    if (error != std::errc() || shape.size() == max_rank) fail("its header has a faulty shape");
    shape.push_back(size);
    text.remove_prefix(end - text.data());
  }
  return shape;
}

/// Takes the header off the front of `bytes`.
Header take_header(std::string_view& bytes) {
  if (bytes.starts_with("PK")) throw Error("it is a .npz archive", "save one array with numpy.save");
  if (!bytes.starts_with(npy_magic)) throw Error("it is not a .npy file", "save the array with numpy.save");
  ByteReader reader(bytes.substr(npy_magic.size()));
  const bool short_length = reader.get<uint8_t>() == 1;
  reader.get<uint8_t>();  // the minor version
  const size_t length = short_length ? reader.get<uint16_t>() : reader.get<uint32_t>();
  bytes.remove_prefix(npy_magic.size() + 2 + (short_length ? sizeof(uint16_t) : sizeof(uint32_t)));
  if (length > bytes.size()) fail("it is cut short");
  const std::string_view dictionary = bytes.substr(0, length);
  bytes.remove_prefix(length);

  std::string_view description = value_of(dictionary, "descr");
  description = description.substr(0, description.find_first_of("'\""));
  return {.type = {parse_type(description), parse_shape(value_of(dictionary, "shape"))},
          .big_endian = description.starts_with('>'),
          .fortran_order = value_of(dictionary, "fortran_order").starts_with("True")};
}

Tensor from_fortran_order(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const Tensor stored = tensor.reshaped({shape.rbegin(), shape.rend()});
  return Op(Transpose{order}).eval({&stored, 1})[0];
}

Tensor parse_npy(std::string_view bytes) {
  const Header header = take_header(bytes);
  const size_t width = size_of(header.type.type);
  if (bytes.size() / width < static_cast<size_t>(header.type.count())) {
    fail("it is cut short: {} does not fit in {} bytes", to_string(header.type), bytes.size());
  }
  Tensor tensor(header.type.type, header.type.shape);
  const std::span data(tensor.data<char>(), tensor.bytes());
  std::copy_n(bytes.begin(), data.size(), data.begin());
  if (header.big_endian) {
    for (size_t at = 0; at < data.size(); at += width) std::reverse(&data[at], &data[at] + width);
  }
  if (tensor.type() == DataType::boolean) {
    for (char& byte : data) byte = static_cast<char>(byte != 0);
  }
  return header.fortran_order ? from_fortran_order(tensor) : tensor;
}

constexpr bool is_integer(DataType type) { return !is_float(type) && type != DataType::boolean; }

}  // namespace

Tensor read_npy(const std::filesystem::path& file) {
  const Blob content = read_file(file);
  return with_context(file.string(), [&] { return parse_npy(content.bytes); });
}

Tensor read_npy(const std::filesystem::path& file, DataType wanted) {
  Tensor tensor = read_npy(file);
  if (is_float(tensor.type()) && is_float(wanted)) return converted(tensor, wanted);
  if (is_integer(tensor.type()) && is_integer(wanted) && tensor.type() != wanted) {
    Tensor narrowed = converted(tensor, wanted);
    if (to_vector<double>(narrowed) == to_vector<double>(tensor)) return narrowed;
  }
  return tensor;
}

void write_npy(const std::filesystem::path& file, const Tensor& tensor) {
  const auto* known = std::find_if(std::begin(type_codes), std::end(type_codes),
                                   [&](const TypeCode& entry) { return entry.type == tensor.type(); });
  // NumPy has no BF16 or FP8, and float32 holds them exactly.
  if (known == std::end(type_codes)) return write_npy(file, converted(tensor, DataType::float32));
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += fmt::format("{}, ", size);
  std::string dictionary = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", known->code, sizes);

  constexpr std::string_view version{"\1\0", 2};
  constexpr size_t lead = npy_magic.size() + version.size() + sizeof(uint16_t);
  dictionary.resize(round_up(static_cast<int64_t>(lead + dictionary.size() + 1), header_alignment) - lead, ' ');
  dictionary.back() = '\n';
  ByteWriter length;
  length.put(static_cast<uint16_t>(dictionary.size()));
  const std::string header = fmt::format("{}{}{}{}", npy_magic, version, length.take(), dictionary);
  write_file(file, std::array<std::string_view, 2>{header, {tensor.data<char>(), tensor.bytes()}});
}

}  // namespace kiln
