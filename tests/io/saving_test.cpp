// What a save does to the file that it replaces.
#include <smelt/io/checkpoint.hpp>
#include <smelt/io/npy.hpp>
#include <smelt/io/safetensors.hpp>

#include "support/scratch.hpp"

namespace sm = smelt;
namespace fs = std::filesystem;

namespace {

void save(const std::string& format, const std::string& path) {
  const auto x = sm::ones<float>({2});
  if (format == "npy") return sm::save_npy(path, x);
  sm::TensorDict tensors;
  tensors.set("x", x);
  if (format == "safetensors") return sm::save_safetensors(path, tensors);
  const sm::nn::Linear model(2, 2);
  sm::save_checkpoint(path, model, sm::nn::SGD(model.parameters()));
}

struct stat status_of(const std::string& path) {
  struct stat status{};
  REQUIRE(stat(path.c_str(), &status) == 0);
  return status;
}

mode_t mode_of(const std::string& path) { return status_of(path).st_mode & 07777; }

constexpr const char* access_list = "system.posix_acl_access";

std::string access_list_of(const std::string& path) {
  std::string list(256, '\0');
  list.resize(std::max<ssize_t>(getxattr(path.c_str(), access_list, list.data(), list.size()), 0));
  return list;
}

}  // namespace

TEST_CASE("a save keeps the file's mode, whatever the umask") {
  const std::string format = GENERATE("npy", "safetensors", "checkpoint");
  const mode_t mode = GENERATE(0600, 0664, 0750);
  const ScratchFile file("old");
  chmod(file.path().c_str(), mode);
  const mode_t usual = umask(mode == 0600 ? 0 : 077);
  save(format, file.path());
  umask(usual);
  CHECK(file.contents() != "old");
  CHECK(mode_of(file.path()) == mode);
}

TEST_CASE("a save refuses a read-only file, also through a link") {
  const std::string format = GENERATE("npy", "safetensors", "checkpoint");
  const ScratchFile file("old");
  const std::string link = file.folder() + "/link";
  fs::create_symlink("tensors", link);
  chmod(file.path().c_str(), 0444);
  for (const std::string& path : {file.path(), link}) check_error(path, "read-only", [&] { save(format, path); });
  CHECK(file.contents() == "old");
  CHECK(file.files_in_folder() == 2);
}

TEST_CASE("a file that becomes read-only during a save is left as it is") {
  const ScratchFile file("old");
  sm::io::OutputFile output(file.path());
  chmod(file.path().c_str(), 0400);
  check_error(file.path(), "read-only", [&] { output.commit(); });
  CHECK(file.contents() == "old");
}

TEST_CASE("only the writer can read the draft of a file that exists") {
  const ScratchFile file("old");
  chmod(file.path().c_str(), 0640);
  const mode_t usual = umask(0);
  const sm::io::OutputFile output(file.path());
  umask(usual);
  std::vector<mode_t> drafts;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    std::error_code error;
    if (fs::read_symlink(entry, error).string().starts_with(file.folder())) drafts.push_back(mode_of(entry.path()));
  }
  CHECK(drafts == std::vector<mode_t>{0600});
}

TEST_CASE("a save makes the file that a chain of links names, under the umask, and refuses a circle") {
  const ScratchFile file;
  fs::create_directory(file.folder() + "/inner");
  fs::create_symlink("../tensors", file.folder() + "/inner/link");
  fs::create_symlink(file.folder() + "/inner/link", file.folder() + "/link");
  const mode_t usual = umask(027);
  save("npy", file.folder() + "/link");
  umask(usual);
  CHECK((fs::is_symlink(file.folder() + "/link") && fs::is_symlink(file.folder() + "/inner/link")));
  CHECK(mode_of(file.path()) == 0640);
  const std::string circle = file.folder() + "/circle";
  fs::create_symlink("circle", circle);
  check_error(circle, "symbolic links", [&] { save("npy", circle); });
}

TEST_CASE("a save keeps the owner and the group, or else gives the new group no more than the others had") {
  const ScratchFile file("old");
  if (geteuid() != 0 || chown(file.path().c_str(), 1234, 5678) != 0) {
    WARN("only root can give a file away");
    return;
  }
  chmod(file.path().c_str(), 0664);
  save("npy", file.path());
  CHECK((status_of(file.path()).st_uid == 1234 && status_of(file.path()).st_gid == 5678));

  REQUIRE((chown(file.folder().c_str(), 1234, 5678) == 0 && seteuid(1234) == 0));
  CHECK_NOTHROW(sm::io::OutputFile(file.path()).commit());
  REQUIRE(seteuid(0) == 0);
  CHECK(status_of(file.path()).st_gid == getegid());
  CHECK(mode_of(file.path()) == 0644);
}

TEST_CASE("a save keeps the file's access control list, and does not add its folder's") {
  // The owner may read and write, and the user 1234 may read.
  const std::string list =
      hex("02000000 01000600ffffffff 02000400d2040000 04000000ffffffff 10000400ffffffff") + hex("20000000ffffffff");
  const ScratchFile file("old");
  if (setxattr(file.folder().c_str(), "system.posix_acl_default", list.data(), list.size(), 0) != 0) {
    WARN("the temporary folder has no access control lists");
    return;
  }
  save("npy", file.path());
  CHECK(access_list_of(file.path()).empty());
  REQUIRE(setxattr(file.path().c_str(), access_list, list.data(), list.size(), 0) == 0);
  save("npy", file.path());
  CHECK(access_list_of(file.path()) == list);
}
