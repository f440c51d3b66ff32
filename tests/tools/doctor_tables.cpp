// Prints the doctor's tables, a line for each row: the table's name and the row's cells, between tabs.

#include "doctor/decompose/decompositions.h"
#include "doctor/limits.h"
#include "doctor/log/messages.h"
#include "doctor/operators.h"

int main() {
  using namespace kiln::doctor;
  for (const auto& [name, table] :
       {std::pair("operators", parser_operators()), {"plugins", stock_plugins()}, {"types", element_types()}}) {
    for (const Availability& row : table) fmt::print("{}\t{}\t{}\n", name, row.releases.text(), row.names);
  }
  for (const auto& [name, table] : {std::pair("forms", form_limits()),
                                    {"operands", operand_type_limits()},
                                    {"constants", constant_input_limits()}}) {
    for (const Limit& row : table)
      fmt::print("{}\t{}\t{}\t{}\t{}\t{}\n", name, row.op_types, row.what, row.releases.text(), row.code, row.repair);
  }
  for (const std::span<const KnownMessage> table : {known_messages(), general_messages()}) {
    for (const KnownMessage& row : table)
      fmt::print("messages\t{}\t{}\t{}\t{}\n", row.patterns, row.code, row.cause, row.remedy);
  }
  for (const auto& entry : all_decompositions()) fmt::print("decompositions\t{}\n", entry.first);
}
