// Reads a JSON file, and quotes it in messages.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace smelt::command {

/// The order of a case's inputs is that of the operator's.
using Json = nlohmann::ordered_json;

/// Refuses a file that is too large or too deep, or repeats a name in an object.
Json read_json(const std::string& path);

/// A name as a place has it. Every field below holds a copy, so a long one is cut short.
std::string shortened(const std::string& name);

std::string abridged(const Json& value);

}  // namespace smelt::command
