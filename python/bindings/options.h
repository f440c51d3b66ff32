#pragma once

#include "base/spellings.h"
#include "bindings.h"

namespace kiln::python {

/// A function's keyword arguments. One that is absent or None leaves its field as it is.
class Keywords {
 public:
  explicit Keywords(nb::handle dict) : dict_(nb::cast<nb::dict>(dict)) {}

  nb::object get(const char* name) const { return dict_.get(name, nb::none()); }

  template <class Field>
  void read(const char* name, Field& field) const {
    const nb::object value = get(name);
    if (!value.is_none() && !nb::try_cast(value, field))
      fail_type("{} cannot be {:.200}", name, nb::repr(value).c_str());
  }

  template <class Enum>
  std::optional<Enum> choice(const char* name) const {
    std::optional<std::string> word;
    read(name, word);
    if (!word) return std::nullopt;
    return with_context(name, [&] { return parse_choice<Enum>(*word); });
  }

 private:
  nb::dict dict_;
};

/// Their callbacks take the GIL when called, and are valid as long as the keywords' dictionary.
BuildOptions build_options(const Keywords& keywords);
LoadOptions load_options(const Keywords& keywords);

NmsOptions nms_options(const Keywords& keywords);
DetectorTraits detector_traits(const Keywords& keywords);

}  // namespace kiln::python
