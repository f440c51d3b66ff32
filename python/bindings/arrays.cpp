#include "arrays.h"

#include <algorithm>
#include <array>

#include "base/narrow_floats.h"

namespace kiln::python {
namespace {

using Code = nb::dlpack::dtype_code;

/// DLPack's code for the first FP8 type of Kiln's. The others follow in the same order.
constexpr int first_float8_code = 10;

constexpr std::array<std::pair<DataType, Code>, 17> type_codes{{{DataType::float32, Code::Float},
                                                                {DataType::bfloat16, Code::Bfloat},
                                                                {DataType::float8e4m3fn, Code{first_float8_code}},
                                                                {DataType::float8e4m3fnuz, Code{first_float8_code + 1}},
                                                                {DataType::float8e5m2, Code{first_float8_code + 2}},
                                                                {DataType::float8e5m2fnuz, Code{first_float8_code + 3}},
                                                                {DataType::float16, Code::Float},
                                                                {DataType::float64, Code::Float},
                                                                {DataType::uint8, Code::UInt},
                                                                {DataType::uint16, Code::UInt},
                                                                {DataType::uint32, Code::UInt},
                                                                {DataType::uint64, Code::UInt},
                                                                {DataType::int8, Code::Int},
                                                                {DataType::int16, Code::Int},
                                                                {DataType::int32, Code::Int},
                                                                {DataType::int64, Code::Int},
                                                                {DataType::boolean, Code::Bool}}};

nb::dlpack::dtype dlpack_type(DataType type) {
  const auto* entry = std::find_if(type_codes.begin(), type_codes.end(), [&](auto each) { return each.first == type; });
  return {static_cast<uint8_t>(entry->second), static_cast<uint8_t>(size_of(type) * 8), 1};
}

std::string_view name_of_dlpack_type(nb::dlpack::dtype given) {
  for (const auto& [type, code] : type_codes) {
    if (dlpack_type(type) == given) return name_of(type);
  }
  return given.code == static_cast<uint8_t>(Code::Complex) ? "complex" : "unknown";
}

/// NumPy has such a type only from ml_dtypes, and exchanges it as the unsigned integers of its size.
bool is_beyond_numpy(DataType type) { return type == DataType::bfloat16 || is_float8(type); }
DataType bits_of(DataType type) { return size_of(type) == 1 ? DataType::uint8 : DataType::uint16; }

/// ml_dtypes puts an underscore into the names of the FP8 types.
bool is_named(DataType type, std::string name) {
  std::erase(name, '_');
  return name_of(type) == name;
}

template <class Framework>
nb::object exported(DataType type, const Shape& shape, void* data, Place place, std::shared_ptr<const void> owner) {
  using Owner = std::shared_ptr<const void>;
  const nb::capsule capsule(new Owner(std::move(owner)), [](void* held) noexcept { delete static_cast<Owner*>(held); });
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  const int device = place ? nb::device::cuda::value : nb::device::cpu::value;
  return nb::ndarray<Framework>(data, sizes.size(), sizes.data(), capsule, nullptr, dlpack_type(type), device,
                                place.value_or(0))
      .cast();
}

}  // namespace

Place place_of(const Engine& engine) {
  const std::string device = engine.device();
  return device == "cpu" ? Place() : std::stoi(device.substr(device.find(':') + 1));
}

std::string name_of_place(Place place) { return place ? fmt::format("cuda:{}", *place) : "cpu"; }

Array::Array(nb::handle value, const Role& role, bool writable) : role_(role) {
  DataType exchanged = role.type;
  nb::object bits;
  if (is_beyond_numpy(role.type) && is_named(role.type, dtype_text(value))) {
    exchanged = bits_of(role.type);
    value = bits = value.attr("view")(std::string(name_of(exchanged)).c_str());
  }
  nb::ndarray<> changeable;
  if (writable && nb::try_cast(value, changeable, false)) {
    array_ = nb::ndarray<nb::ro>(changeable);
  } else if (writable || !nb::try_cast(value, array_, false)) {
    const std::string elements = dtype_text(value);
    fail_type("{} must be {} array of {}, and is {}{}{}", role.label(), writable ? "a writable" : "an",
              name_of(role.type), nb::inst_name(value).c_str(), elements.empty() ? "" : " of ", elements);
  }
  if (array_.dtype() != dlpack_type(exchanged)) {
    fail_type("{} must have the type {}, and has {}", role.label(), name_of(role.type),
              name_of_dlpack_type(array_.dtype()));
  }
  shape_.assign(array_.shape_ptr(), array_.shape_ptr() + array_.ndim());
  const int device = array_.device_type();
  if (device == nb::device::cuda::value || device == nb::device::cuda_managed::value) {
    place_ = array_.device_id();
  } else if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    fail_type("{} must be on the host or a CUDA device, and is on DLPack's device type {}", role.label(), device);
  }
}

void Array::require_dense() const {
  if (array_.size() == 0) return;
  bool dense = reinterpret_cast<uintptr_t>(data()) % size_of(role_.type) == 0;
  int64_t step = 1;
  for (size_t axis = shape_.size(); axis-- > 0; step *= shape_[axis]) {
    dense = dense && (shape_[axis] == 1 || stride(axis) == step);
  }
  if (!dense) throw Error(role_.label() + " is not contiguous and aligned", "pass a row-major copy of it");
}

void Array::require_place(Place wanted) const {
  if (place_ == wanted) return;
  throw Error(
      fmt::format("{} must be on {}, and is on {}", role_.label(), name_of_place(wanted), name_of_place(place_)),
      "move it there");
}

std::vector<Array> dense_arrays(const nb::list& values, const std::vector<TensorInfo>& ports, std::string_view kind,
                                bool writable) {
  if (values.size() != ports.size()) {
    const nb::list names = list_of(ports, [](const TensorInfo& port) { return text(port.name); });
    fail_type("the {}s are {}, and the number given is {}", kind, nb::repr(names).c_str(), values.size());
  }
  std::vector<Array> arrays;
  arrays.reserve(ports.size());
  for (const TensorInfo& port : ports) {
    const nb::object value = values[arrays.size()];
    arrays.emplace_back(value, Role{kind, port.name, port.type}, writable).require_dense();
  }
  return arrays;
}

std::string dtype_text(nb::handle value) {
  const nb::object dtype = nb::getattr(value, "dtype", nb::str(""));
  return nb::str(nb::handle(dtype)).c_str();
}

DataType type_named(std::string_view name) {
  for (const auto& [type, code] : type_codes) {
    if (is_named(type, std::string(name))) return type;
  }
  fail_type("Kiln has no tensors of {}", name);
}

nb::object to_numpy(Tensor tensor) {
  const auto owner = std::make_shared<Tensor>(std::move(tensor));
  const DataType type = owner->type();
  if (!is_beyond_numpy(type)) return exported<nb::numpy>(type, owner->shape(), owner->data(), {}, owner);
  const nb::object dtype =
      nb::module_::import_("kilnrt._arrays").attr("numpy_type")(std::string(name_of(type)).c_str());
  return exported<nb::numpy>(bits_of(type), owner->shape(), owner->data(), {}, owner).attr("view")(dtype);
}

nb::object to_dlpack(DataType type, const Shape& shape, void* data, int gpu, std::shared_ptr<const void> owner) {
  return exported<nb::array_api>(type, shape, data, gpu, std::move(owner));
}

}  // namespace kiln::python
