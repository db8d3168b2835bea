// A value in a JSON file that knows where it is, so that each error names the file, the case and the field.
#pragma once

#include <optional>
#include <smelt/core/error.hpp>
#include <string>
#include <vector>

#include "bench/json_file.hpp"

namespace smelt::command {

/// It points into the document.
class Field {
 public:
  /// `owner` begins each message.
  Field(const Json& value, std::string owner, std::string path = "")
      : value_(&value), owner_(std::move(owner)), path_(std::move(path)) {}

  const Json& json() const { return *value_; }
  /// Such as `'cases.json', case 'small', inputs.x`.
  std::string place() const { return path_.empty() ? owner_ : owner_ + ", " + path_; }

  template <class... Arguments>
  [[noreturn]] void fail(fmt::string_view format, const Arguments&... arguments) const {
    core::fail("{}: {}", place(), core::format(format, arguments...));
  }
  [[noreturn]] void expected(std::string_view what) const;

  /// A member that is null counts as absent.
  std::optional<Field> find(const std::string& name) const;
  Field operator[](const std::string& name) const;
  std::vector<std::pair<std::string, Field>> members() const;
  std::vector<Field> items() const;
  /// Nothing if the list has no such position.
  std::optional<Field> item(std::int64_t position) const;

  std::string text() const;
  double number() const;
  std::int64_t integer() const;
  bool flag() const;

  /// Files from elsewhere have fields of their own, but a misspelt one must not pass in silence.
  void warn_of_others(std::initializer_list<std::string_view> known) const;

 private:
  Field member(const std::string& name, const Json& value) const;

  const Json* value_;
  std::string owner_;
  std::string path_;
};

/// `number`, if it is whole and not too large.
std::optional<std::int64_t> as_whole(double number);

}  // namespace smelt::command
