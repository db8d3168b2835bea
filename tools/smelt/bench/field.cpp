#include "bench/field.hpp"

#include <algorithm>
#include <cmath>

#include "output.hpp"

namespace smelt::command {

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
