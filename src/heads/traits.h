#pragma once

#include <map>
#include <string>
#include <string_view>

#include "kiln/detector_types.h"

// Traits as text, which is how the command line gives them and how a model's or an engine's metadata holds them.
namespace kiln::heads {

using Metadata = std::map<std::string, std::string>;

/// The keys of the traits that a user gave start with the first, and of those that Kiln found with the second.
constexpr std::string_view given_prefix = "kiln.detector.", found_prefix = "kiln.head.";
/// The key of a GraphEvidence.
constexpr const char* evidence_key = "kiln.head.graph";

/// Empty where `key` is absent.
std::string_view entry_of(const Metadata& metadata, const std::string& key);

/// `name` is that of the trait's option: "head", "class-count" and so on.
void set_trait(DetectorTraits& traits, std::string_view name, std::string_view text);

Metadata traits_to_metadata(const DetectorTraits& traits, std::string_view prefix);

/// `traits`, checked, with what it leaves unset taken from the entries under `prefix`.
DetectorTraits with_stored_traits(const DetectorTraits& traits, const Metadata& metadata, std::string_view prefix);

/// As options of the command line, for traits that have all of it.
std::string describe_preprocessing(const DetectorTraits& traits);

}  // namespace kiln::heads
