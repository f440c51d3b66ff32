#include "kiln/plugins.h"

#include "ops/import/table.h"

namespace kiln {

std::vector<std::string> load_plugin(const std::filesystem::path& library) {
  fail("{}: it is not a library of custom operators", library.string());
}

std::vector<std::string> plugin_operators() {
  std::vector<std::string> names;
  for (const importing::OperatorFamily& family : importing::operator_families()) {
    for (const importing::Operator& entry : family.operators) {
      if (entry.domain == importing::Domain::plugin) names.emplace_back(entry.name);
    }
  }
  return names;
}

}  // namespace kiln
