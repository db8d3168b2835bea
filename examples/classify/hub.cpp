#include "hub.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <smelt/core/settings.hpp>
#include <smelt/io/output_file.hpp>
#include <vector>

namespace classify {
namespace {

using smelt::core::environment;
using smelt::core::fail;
using smelt::io::Descriptor;

std::filesystem::path cache_folder() {
  const std::filesystem::path xdg = environment("XDG_CACHE_HOME").value_or("");
  if (xdg.is_absolute()) return xdg / "smelt-models";
  if (const auto home = environment("HOME")) return std::filesystem::path(*home) / ".cache" / "smelt-models";
  fail("there is no folder for downloads: set XDG_CACHE_HOME or HOME, or give --weights and --labels");
}

std::string endpoint() {
  const std::string url = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  return url.substr(0, url.find_last_not_of('/') + 1);
}

pid_t start_curl(const std::string& url, const Descriptor& output) {
  const char* progress = isatty(STDERR_FILENO) != 0 ? "--progress-bar" : "--no-progress-meter";
  const std::array<const char*, 11> arguments{"curl",  "--fail",       "--location", "--connect-timeout",
                                              "30",    "--speed-time", "60",         progress,
                                              "--url", url.c_str(),    nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t curl = 0;
  const int error = posix_spawnp(&curl, "curl", &actions, nullptr, const_cast<char* const*>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot run curl: {}; install it, or give --weights and --labels", std::strerror(error));
  return curl;
}

/// Into memory, so that an interrupted download leaves nothing behind.
std::string download(const std::string& url) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  Descriptor from_curl(ends[0]);
  const pid_t curl = start_curl(url, Descriptor(ends[1]));

  std::string contents;
  std::vector<char> block(1 << 16);
  ssize_t count = 0;
  while ((count = read(from_curl.get(), block.data(), block.size())) > 0) contents.append(block.data(), count);
  from_curl.close();

  int status = 0;
  if (waitpid(curl, &status, 0) != curl || status != 0 || count < 0) {
    fail("cannot download {}; --weights and --labels take local files instead", url);
  }
  return contents;
}

}  // namespace

std::filesystem::path fetch(const std::string& model, const std::string& file) {
  std::filesystem::path path = cache_folder() / model / file;
  if (std::filesystem::exists(path)) return path;

  const std::string url = fmt::format("{}/{}/resolve/main/{}", endpoint(), model, file);
  fmt::print(stderr, "Downloading {} to {}\n", url, path.string());
  std::filesystem::create_directories(path.parent_path());
  const std::string contents = download(url);
  smelt::io::OutputFile output(path);
  output.write(contents);
  output.commit();
  return path;
}

}  // namespace classify
