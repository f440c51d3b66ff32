#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/files.h"
#include "base/log.h"
#include "base/mask.h"
#include "base/text.h"
#include "metrics/annotations.h"

namespace kiln::metrics {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

const json& member_of(const json& object, const char* key) {
  if (!object.contains(key)) fail("\"{}\" is missing", key);
  return object[key];
}

/// Converters from XML and CSV leave numbers in quotes.
std::optional<double> number_in(const json& value) {
  if (value.is_string()) return parse_number(value.get_ref<const std::string&>());
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

/// 0 where it is absent.
double optional_number(const json& object, const char* key) {
  if (!object.contains(key) || object[key].is_null()) return 0;
  const std::optional<double> number = number_in(object[key]);
  if (!number || *number < 0) fail("\"{}\" is not a number from 0 up", key);
  return *number;
}

Id id_in(const json& object, const char* key) {
  constexpr double largest_exact = 1e15;
  const json& value = member_of(object, key);
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) return value.dump();
  if (value.is_number_integer()) return value.get<int64_t>();
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (number != std::floor(number) || std::abs(number) > largest_exact)
    fail("\"{}\" is not a whole number or a string", key);
  return static_cast<int64_t>(number);
}

/// The same for 7 and "7".
Id canonical(const Id& id) {
  const auto* text = std::get_if<std::string>(&id);
  const std::optional<int64_t> number = text != nullptr ? parse_integer(*text) : std::nullopt;
  return number && std::to_string(*number) == *text ? Id(*number) : id;
}

std::string describe(const Id& id) {
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, id);
}

/// Calls `take` with each item of a list, and says which item was at fault.
template <class Take>
void for_each_item(const json& document, const char* key, const Take& take) {
  const json& items = member_of(document, key);
  if (!items.is_array()) fail("\"{}\" is not a list", key);
  for (size_t index = 0; index < items.size(); ++index) {
    with_context(fmt::format("{}[{}]", key, index), [&] { take(items[index]); });
  }
}

Box box_in(const json& item) {
  const json& box = member_of(item, "bbox");
  const auto is_number = [](const json& value) { return number_in(value).has_value(); };
  if (!box.is_array() || box.size() != 4 || !std::all_of(box.begin(), box.end(), is_number)) {
    fail("\"bbox\" is not four numbers");
  }
  const Box result{*number_in(box[0]), *number_in(box[1]), *number_in(box[2]), *number_in(box[3])};
  if (result.width < 0 || result.height < 0)
    throw Error("\"bbox\" has a negative size", "write x, y, width and height");
  return result;
}

/// The bound keeps the walk along a polygon short.
std::vector<double> numbers_in(const json& list, double most = 1e5) {
  if (!list.is_array()) fail("expected a list of numbers");
  std::vector<double> numbers;
  for (const json& value : list) {
    const std::optional<double> number = number_in(value);
    if (!number || !(std::abs(*number) <= most)) fail("expected a list of numbers up to {}", most);
    numbers.push_back(*number);
  }
  return numbers;
}

Mask mask_in(const json& code) {
  const std::vector<double> size = numbers_in(member_of(code, "size"), UINT16_MAX);
  if (size.size() != 2 || std::min(size[0], size[1]) < 1) fail("its \"size\" is not a height and a width");
  Mask mask{static_cast<int>(size[1]), static_cast<int>(size[0])};
  if (const json& counts = member_of(code, "counts"); counts.is_string()) {
    mask.counts = decode_counts(counts.get_ref<const std::string&>());
  } else {
    for (const double count : numbers_in(counts, UINT32_MAX))
      mask.counts.push_back(static_cast<uint32_t>(std::abs(count)));
  }
  if (std::accumulate(mask.counts.begin(), mask.counts.end(), int64_t{0}) != int64_t{mask.width} * mask.height) {
    fail("its runs do not add up to its size");
  }
  return mask;
}

void read_outline(const json& outline, Truth& object) {
  if (outline.is_object()) {
    object.mask = mask_in(outline);
    return;
  }
  if (!outline.is_array()) fail("it is neither a list of polygons nor a mask");
  // Some tools leave out the outer list.
  for (const json& points : outline[0].is_array() ? outline : json::array({outline})) {
    Polygon polygon = numbers_in(points);
    if (polygon.size() % 2 != 0) fail("a polygon has an odd count of numbers");
    if (polygon.size() >= 6) object.polygons.push_back(std::move(polygon));
  }
}

/// What only some models are scored on. A fault in it is kept for later.
void read_beyond_box(const json& item, Truth& object, Annotations& annotations) {
  const auto read = [&](const char* key, std::string& fault, const auto& take) {
    try {
      if (item.contains(key) && !item[key].empty()) take(item[key]);
    } catch (const Error& error) {
      if (fault.empty())
        fault = fmt::format("the \"{}\" of an object in picture {}: {}", key, item["image_id"].dump(), error.what());
    }
  };
  read("segmentation", annotations.outline_fault, [&](const json& value) { read_outline(value, object); });
  read("keypoints", annotations.keypoint_fault, [&](const json& value) {
    object.keypoints = numbers_in(value);
    object.area = optional_number(item, "area");
  });
}

/// Labelling tools write Windows' separators, and the folders of the machine that they ran on.
fs::path find_picture(const fs::path& folder, const json& name) {
  if (!name.is_string()) fail("\"file_name\" is not a string");
  std::string rest = name;
  if (file_exists(folder / rest)) return folder / rest;
  std::replace(rest.begin(), rest.end(), '\\', '/');
  fs::path whole = folder / rest;
  while (!file_exists(folder / rest)) {
    const size_t slash = rest.find('/');
    if (slash == std::string::npos) return whole;
    rest.erase(0, slash + 1);
  }
  return folder / rest;
}

std::map<Id, AnnotatedPicture> pictures_of(const json& document, const fs::path& folder) {
  std::map<Id, AnnotatedPicture> pictures;
  std::map<fs::path, json> names;
  for_each_item(document, "images", [&](const json& item) {
    const json& name = member_of(item, "file_name");
    const AnnotatedPicture picture{.id = id_in(item, "id"),
                                   .file = find_picture(folder, name),
                                   .width = optional_number(item, "width"),
                                   .height = optional_number(item, "height")};
    if (!pictures.emplace(canonical(picture.id), picture).second) fail("its id is used twice");
    if (const json& first = names.emplace(picture.file, name).first->second; first != name) {
      throw Error(fmt::format("{} and {} would both be {}", first.dump(), name.dump(), picture.file.string()),
                  "give --images the folder from which these paths start");
    }
  });
  return pictures;
}

/// A subset is often cut by shortening "images" alone, which is harmless. Ids that are off by one are not.
void check_unlisted_pictures(const std::set<Id>& unlisted, const std::map<Id, AnnotatedPicture>& pictures) {
  if (unlisted.empty() || pictures.empty()) return;
  const auto& [first_id, first] = *pictures.begin();
  const auto& [last_id, last] = *pictures.rbegin();
  const Id& stray = *unlisted.begin();
  if (unlisted.size() == 1 &&
      ((stray < first_id && last.objects.empty()) || (stray > last_id && first.objects.empty()))) {
    throw Error(fmt::format("objects have the image_id {}, but the images' ids go from {} to {}", describe(stray),
                            describe(first_id), describe(last_id)),
                "number both from the same start, or remove these objects");
  }
  log_note("the objects of {} that \"images\" does not list are left out", counted(std::ssize(unlisted), "picture"));
}

Annotations annotations_of(const json& document, const fs::path& folder) {
  if (!document.is_object()) throw Error("it is not a COCO instances file", "give the true boxes, not a results file");
  std::map<Id, Category> categories;
  for_each_item(document, "categories", [&](const json& item) {
    const Id id = id_in(item, "id");
    const json& name = item.contains("name") ? item["name"] : item["id"];
    if (name.is_structured()) fail("\"name\" is not a string");
    const Category category{id, name.is_string() ? name.get<std::string>() : name.dump()};
    if (!categories.emplace(canonical(id), category).second) fail("its id is used twice");
  });
  Annotations annotations;
  std::map<Id, int64_t> places;
  for (const auto& [id, category] : categories) {
    places[id] = std::ssize(annotations.categories);
    annotations.categories.push_back(category);
  }

  std::map<Id, AnnotatedPicture> pictures = pictures_of(document, folder);
  std::set<Id> unlisted;
  double largest = 0;
  for_each_item(document, "annotations", [&](const json& item) {
    const Id picture = canonical(id_in(item, "image_id")), category = canonical(id_in(item, "category_id"));
    if (!pictures.contains(picture)) {
      unlisted.insert(picture);
      return;
    }
    if (!places.contains(category)) {
      throw Error(fmt::format("its category_id {} is not among the categories", describe(category)),
                  "number objects and categories alike; to score only some classes, list all and give --classes");
    }
    const Box box = box_in(item);
    largest = std::max({largest, box.x, box.y, box.width, box.height});
    Truth object{places.at(category), box, optional_number(item, "iscrowd") != 0};
    read_beyond_box(item, object, annotations);
    pictures.at(picture).objects.push_back(std::move(object));
  });
  if (largest > 0 && largest <= 1) throw Error("its boxes are in fractions of the picture", "COCO's are in pixels");
  check_unlisted_pictures(unlisted, pictures);
  for (auto& [id, picture] : pictures) annotations.pictures.push_back(std::move(picture));
  return annotations;
}

json parse_document(const std::string& text) {
  try {
    return json::parse(text);
  } catch (const json::exception& error) {
    const std::string_view message = error.what();  // starts with the exception's own name, in brackets
    throw Error(fmt::format("it is not JSON: {:.300}", message.substr(message.find(']') + 2)),
                "give a COCO instances file, a data set's .yaml file, or a folder of YOLO label files");
  }
}

}  // namespace

Annotations read_coco_file(const fs::path& file, const fs::path& folder) {
  const std::string text = read_text(file);
  return with_context(file.string(), [&] { return annotations_of(parse_document(text), folder); });
}

}  // namespace kiln::metrics
