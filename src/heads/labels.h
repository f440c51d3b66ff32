#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::yaml {
struct Node;
}

namespace kiln::heads {

/// Reads a Python, JSON or YAML list of names, or a dictionary of them by class number.
std::vector<std::string> parse_name_list(std::string_view text);

/// The same from a parsed one.
std::vector<std::string> names_of(const yaml::Node& list);

/// The `names` of a data set's YAML file, or the `id2label` of a Hugging Face configuration.
std::vector<std::string> names_in(const yaml::Node& document);

/// Reads a name a line, a list as parse_name_list() does, or a file as names_in() does. Throws Error for other text.
std::vector<std::string> parse_labels(std::string_view text);
std::vector<std::string> read_labels(const std::filesystem::path& file);

/// The 80 classes of the COCO data set, in the order that detectors number them.
const std::vector<std::string>& coco_labels();
/// The same at the data set's own ids, of which there are 91. The others have no name.
const std::vector<std::string>& coco_labels_by_id();

}  // namespace kiln::heads
