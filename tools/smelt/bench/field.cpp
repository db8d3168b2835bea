#include "bench/field.hpp"

#include <set>
#include <smelt/io/input_file.hpp>
#include <tuple>

#include "output.hpp"

namespace smelt::command {
namespace {

constexpr std::uint64_t most_file_bytes = 16 << 20;
constexpr int most_json_depth = 32;
constexpr std::size_t most_members = 1000;

std::string abridged(const Json& value) { return shortened(value.dump(-1, ' ', true)); }

}  // namespace

std::string shortened(const std::string& name) {
  const std::string start = core::format("{:.60}", name);
  return start.size() < name.size() ? start + "..." : name;
}

Json read_json(const std::string& path) {
  const io::InputFile file(path);
  if (file.size() > most_file_bytes) file.fail("it has {} bytes, over the limit of {}", file.size(), most_file_bytes);
  const std::string text = file.read_text("the text", 0, file.size());
  if (text.find('\0') != std::string::npos) file.fail("it is not text in UTF-8, which JSON must be");

  // This pass keeps nothing, since a parser with a callback takes quadratic time to build a list of objects.
  std::vector<std::set<std::string>> names(most_json_depth + 2);  // of the object that is open, by their depth
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > most_json_depth) file.fail("it is nested more than {} deep", most_json_depth);
    if (event == Json::parse_event_t::object_start) names[depth + 1].clear();
    if (event != Json::parse_event_t::key) return false;
    if (!names[depth].insert(parsed.get<std::string>()).second) file.fail("an object has {} twice", abridged(parsed));
    if (names[depth].size() > most_members) file.fail("an object has more than {} fields", most_members);
    return false;
  };
  try {
    std::ignore = Json::parse(text, watch, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    return Json::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    file.fail("it is not JSON: {}", message.substr(message.find("] ") + 2));
  }
}

void Field::expected(std::string_view what) const { fail("expected {}, but found {}", what, abridged(json())); }

Field Field::member(const std::string& name, const Json& value) const {
  return {value, owner_, path_.empty() ? shortened(name) : path_ + "." + shortened(name)};
}

std::optional<Field> Field::find(const std::string& name) const {
  if (!json().is_object()) expected("an object");
  const auto found = json().find(name);
  if (found == json().end() || found->is_null()) return std::nullopt;
  return member(name, *found);
}

Field Field::operator[](const std::string& name) const {
  const std::optional<Field> found = find(name);
  if (!found) fail("'{}' is missing", name);
  return *found;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  if (!json().is_object()) expected("an object");
  std::vector<std::pair<std::string, Field>> all;
  for (const auto& [name, value] : json().get_ref<const Json::object_t&>()) all.emplace_back(name, member(name, value));
  return all;
}

std::vector<Field> Field::items() const {
  std::vector<Field> all;
  while (std::optional<Field> next = item(std::ssize(all))) all.push_back(std::move(*next));
  return all;
}

std::optional<Field> Field::item(std::int64_t position) const {
  if (!json().is_array()) expected("a list");
  if (position < 0 || position >= std::ssize(json())) return std::nullopt;
  return Field(json()[position], owner_, core::format("{}[{}]", path_, position));
}

std::string Field::text() const {
  if (!json().is_string()) expected("a string");
  return json().get<std::string>();
}

double Field::number() const {
  if (!json().is_number()) expected("a number");
  return json().get<double>();
}

std::int64_t Field::integer() const {
  const bool is_huge = json().is_number_unsigned() && json().get<std::uint64_t>() > INT64_MAX;
  if (json().is_number_integer() && !is_huge) return json().get<std::int64_t>();
  const std::optional<std::int64_t> whole = json().is_number() ? as_whole(number()) : std::nullopt;
  if (!whole) expected("a whole number");
  return *whole;
}

bool Field::flag() const {
  if (!json().is_boolean()) expected("true or false");
  return json().get<bool>();
}

void Field::warn_of_others(std::initializer_list<std::string_view> known) const {
  for (const auto& [name, field] : members()) {
    if (std::ranges::find(known, name) == known.end()) note("{}: this field is unknown, and ignored", field.place());
  }
}

std::optional<std::int64_t> as_whole(double number) {
  if (number != std::trunc(number) || std::abs(number) > 0x1p53) return std::nullopt;
  return static_cast<std::int64_t>(number);
}

}  // namespace smelt::command
