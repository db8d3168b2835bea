// Gives a draft the owner, the group and the permissions of the file that it replaces.
#pragma once

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <string>

namespace smelt::io {

/// Whether the draft now has the file's access control list, or like it has none. It may have had its folder's.
inline bool copy_access_list(const std::string& path, int draft, bool is_wanted) {
  constexpr const char* name = "system.posix_acl_access";
  std::string list(1 << 16, '\0');
  const ssize_t bytes = getxattr(path.c_str(), name, list.data(), list.size());
  if (bytes > 0 && is_wanted && fsetxattr(draft, name, list.data(), bytes, 0) == 0) return true;
  fremovexattr(draft, name);
  return bytes <= 0;
}

/// No one but the writer gains any access, even for a moment. False if the mode cannot be set.
inline bool copy_permissions(const std::string& path, const struct stat& file, int draft) {
  const bool keeps_owner = fchown(draft, file.st_uid, file.st_gid) == 0;
  const bool keeps_group = keeps_owner || fchown(draft, static_cast<uid_t>(-1), file.st_gid) == 0;
  mode_t mode = file.st_mode & (keeps_owner ? 07777 : 0777);
  if (!copy_access_list(path, draft, keeps_group)) {
    mode &= S_IRWXU;
  } else if (!keeps_group) {
    // Anyone may have passed from the group to the others, or back, so both get only what both had.
    const mode_t common = mode >> 3 & mode & S_IRWXO;
    mode = (mode & S_IRWXU) | common << 3 | common;
  }
  // Some file systems have one mode for all files, and refuse to be told it.
  struct stat status{};
  return fchmod(draft, mode) == 0 || (fstat(draft, &status) == 0 && status.st_mode == file.st_mode);
}

}  // namespace smelt::io
