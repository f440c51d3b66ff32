#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "base/error.h"
#include "base/fork.h"
#include "kiln/detector.h"
#include "kiln/engine.h"

// kilnrt._core is private: python/kilnrt gives it its public form, and _core.pyi lists it.
//
// Whatever may log runs without the GIL, since logging takes the GIL while it holds a lock of its own.

namespace kiln::python {

namespace nb = nanobind;

void bind_detector(nb::module_& module);
void bind_doctor(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_gpu(nb::module_& module);
void bind_tensorrt(nb::module_& module);

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

/// For an object that threads share: without the GIL, one thread at a time, and never across a fork.
template <class Work>
auto in_turn(std::mutex& mutex, const Work& work) {
  const nb::gil_scoped_release release;
  const ForkGuard guard;
  const std::lock_guard lock(mutex);
  return work();
}

template <class... Args>
[[noreturn]] void fail_type(fmt::format_string<Args...> format, Args&&... args) {
  throw nb::type_error(fmt::format(format, std::forward<Args>(args)...).c_str());
}

/// Text from a file need not be UTF-8.
inline nb::str text(std::string_view bytes) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

template <class Items, class Convert>
nb::list list_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

template <class Value, class Convert>
nb::dict dict_of(const std::map<std::string, Value>& entries, const Convert& convert) {
  nb::dict dict;
  for (const auto& [key, value] : entries) dict[text(key)] = convert(value);
  return dict;
}

}  // namespace kiln::python
