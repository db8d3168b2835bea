// Holds the manual, the stored cases and the text of the tests against each other.
#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <smelt/core/files.hpp>
#include <sstream>

#include "support/cases.hpp"
#include "support/folders.hpp"

namespace {

using Strings = std::vector<std::string>;

std::string text_of(const std::string& path) { return smelt::core::read_file(path).value(); }
bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text;
}

Strings split(const std::string& text, char separator) {
  std::istringstream stream(text);
  Strings parts;
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

/// The code of the programs that ctest runs, without comments.
std::string code_of_tests() {
  std::string code;
  for (const auto& file : std::filesystem::recursive_directory_iterator(in_repository("tests"))) {
    const std::string name = file.path().filename();
    if (!name.ends_with("_test.cpp") || name == "documentation_test.cpp") continue;
    for (const std::string& line : split(text_of(file.path()), '\n')) code += line.substr(0, line.find("//")) + '\n';
  }
  return code;
}

/// The arguments of each use of a macro. The last of `count` takes all that are left.
std::vector<Strings> uses_of(const std::string& macro, std::size_t count, const std::string& code) {
  std::vector<Strings> uses;
  for (std::size_t at = 0; (at = code.find(macro + "(", at)) != std::string::npos;) {
    Strings& arguments = uses.emplace_back(1);
    bool quoted = false;
    at += macro.size() + 1;
    for (int depth = 0; quoted || depth > 0 || code.at(at) != ')'; ++at) {
      const char c = code.at(at);
      quoted = quoted != (c == '"');
      if (!quoted && (c == '(' || c == ')')) depth += c == '(' ? 1 : -1;
      if (!quoted && depth == 0 && c == ',' && arguments.size() < count) {
        arguments.emplace_back();
      } else {
        arguments.back() += c;
      }
    }
  }
  return uses;
}

/// The calls, without spaces, that are checked against each case.
using Checked = std::multimap<std::string, std::string>;

Checked checked_in(const std::string& code) {
  Checked checked;
  for (const auto& uses : {uses_of("CHECK_CASE", 4, code), uses_of("RANDOM_CASE", 2, code),
                           uses_of("CHECK_MODULE", 2, code), uses_of("STORED_RESULT", 1, code)}) {
    for (const Strings& use : uses) checked.emplace(split(use.front(), '"').at(1), without_spaces(use.back()));
  }
  for (const auto& uses : {uses_of("MODULE_CASE", 1, code), uses_of("CHECK_MODULE", 2, code)}) {
    for (const Strings& use : uses) checked.emplace("module", without_spaces(use.back()));
  }
  return checked;
}

/// A row of a table: what each cell has between backticks.
struct Row {
  std::string section;
  std::vector<Strings> cells;
};

std::vector<Row> rows_of(const std::string& page) {
  std::vector<Row> rows;
  std::string section;
  for (std::string line : split(page, '\n')) {
    if (line.starts_with("## ")) section = line.substr(3);
    if (!line.starts_with("| ") || line.find('`') == std::string::npos) continue;
    for (std::size_t at = 0; (at = line.find("\\|")) != std::string::npos;) line.replace(at, 2, "/");
    Row row{section, {}};
    for (const std::string& cell : split(line.substr(1), '|')) {
      const Strings parts = split(cell, '`');
      Strings& spans = row.cells.emplace_back();
      for (std::size_t i = 1; i < parts.size(); i += 2) spans.push_back(parts[i]);
    }
    rows.push_back(row);
  }
  return rows;
}

/// Whether `call` is checked against the case `name`, or against one whose name goes on after a space.
bool is_checked(const Checked& checked, const std::string& name, const std::string& call) {
  return std::ranges::any_of(checked, [&](const auto& entry) {
    return (entry.first + " ").starts_with(name + " ") && entry.second == without_spaces(call);
  });
}

/// A row's calls must be checked against Paddle's own layer of each name, or against a formula for one of Torch7's.
/// A module's may be checked in any way.
std::string unchecked_rows(const std::string& page, const Checked& checked) {
  std::string complaints;
  for (const Row& row : rows_of(page)) {
    if (row.section != "Paddle" && row.section != "Torch7") continue;
    const Strings& names = row.cells.at(0);
    if (names.empty() || row.cells.at(1).empty()) complaints += "a row lacks a name or a call\n";
    for (const std::string& call : row.cells.at(1)) {
      if (is_checked(checked, "module", call)) continue;
      const auto by_paddle = [&](const std::string& name) { return is_checked(checked, "paddle/" + name, call); };
      const auto by_formula = [&](const std::string& name) {
        return is_checked(checked, "numpy/" + name, call) || is_checked(checked, "torch/" + name, call);
      };
      if (row.section == "Paddle" ? std::ranges::all_of(names, by_paddle) : std::ranges::any_of(names, by_formula))
        continue;
      complaints += fmt::format("no case of {}'s {} checks {}\n", row.section, names.at(0), call);
    }
  }
  return complaints;
}

/// The functions in the first column that `code` never calls.
std::string uncalled_operators(const std::string& page, const std::string& code) {
  std::set<std::string> called;
  std::string word;
  for (const char c : code) {
    if (c == '(' || c == '<') called.insert(word);
    word += c;
    if (!is_in_word(c)) word.clear();
  }
  std::string complaints;
  for (const Row& row : rows_of(page)) {
    for (const std::string& span : row.cells.at(0)) {
      const std::string name(span.begin(), std::ranges::find_if_not(span, is_in_word));
      if (std::islower(span[0]) != 0 && !called.contains(name)) complaints += "no test calls " + name + "\n";
    }
  }
  return complaints;
}

}  // namespace

TEST_CASE("every stored case is checked") {
  const Checked checked = checked_in(code_of_tests());
  const Strings names = cases::stored_names();
  REQUIRE(!names.empty());
  for (const std::string& name : names) {
    INFO(name);
    CHECK(checked.contains(name));
  }
}

TEST_CASE("every call on the migration page is that of a checked case") {
  CHECK(Verdict{unchecked_rows(text_of(in_repository("docs/migration.md")), checked_in(code_of_tests()))});
}

TEST_CASE("every operator in the reference is called by a test") {
  CHECK(Verdict{uncalled_operators(text_of(in_repository("docs/operators.md")), code_of_tests())});
}

TEST_CASE("a row that differs from its test is noticed") {
  const Checked checked = checked_in(R"(CHECK_CASE("paddle/ELU wide", f32, (Real x, Real y), elu(x, {.alpha = 2})); )");
  CHECK(unchecked_rows("## Paddle\n| `ELU` | `elu(x, {.alpha = 2})` | |", checked).empty());
  for (const char* page :
       {"## Paddle\n| `ELU` | `elu(x, {.alpha = 1})` | |", "## Paddle\n| `ELU` | elu | |",
        "## Paddle\n| `ELU`, `EL` | `elu(x, {.alpha = 2})` | |", "## Torch7\n| `ELU` | `elu(x, {.alpha = 2})` | |"}) {
    CHECK(!unchecked_rows(page, checked).empty());
  }
  const Checked modules = checked_in("MODULE_CASE(nn::Linear(2, 3))");
  CHECK(unchecked_rows("## Paddle\n| `Linear` | `nn::Linear(2, 3)` | |", modules).empty());
  CHECK(!unchecked_rows("## Paddle\n| `Linear` | `nn::Linear(3, 2)` | |", modules).empty());
  CHECK(uncalled_operators("| `elu(x)`, `selu` | `alpha` |", "selu(x); elu;") == "no test calls elu\n");
}
