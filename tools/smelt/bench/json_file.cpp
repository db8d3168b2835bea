#include "bench/json_file.hpp"

#include <set>
#include <smelt/io/input_file.hpp>
#include <tuple>
#include <vector>

namespace smelt::command {
namespace {

constexpr std::uint64_t most_file_bytes = 16 << 20;
constexpr int most_json_depth = 32;
constexpr std::size_t most_members = 1000;

}  // namespace

std::string shortened(const std::string& name) {
  const std::string start = core::format("{:.60}", name);
  return start.size() < name.size() ? start + "..." : name;
}

std::string abridged(const Json& value) { return shortened(value.dump(-1, ' ', true)); }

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

}  // namespace smelt::command
