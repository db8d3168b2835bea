#pragma once

#include <elf.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "smelt/backend/cpu/library_calls.hpp"
#include "smelt/backend/cpu/object_loader.hpp"
#include "smelt/core/shape.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::backend::cpu {

/// Links an object into an image that runs at any page-aligned address.
class Linker {
 public:
  explicit Linker(const std::string& object) : object_(object) {
    const auto header = read<Elf64_Ehdr>(0);
    check(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_CLASS] == ELFCLASS64 &&
              header.e_type == ET_REL && header.e_machine == EM_X86_64,
          "it is not a relocatable x86-64 ELF file");
    for (int id = 0; id < header.e_shnum; ++id) place(read<Elf64_Shdr>(header.e_shoff + id * sizeof(Elf64_Shdr)));
    for (const Section& section : sections_) {
      if (section.header.sh_type == SHT_RELA) relocate(section.header);
    }
  }

  const std::string& image() const { return image_; }

  std::size_t offset_of(const std::string& name) const {
    for (std::uint64_t id = 0; id < symbols_.sh_size / sizeof(Elf64_Sym); ++id) {
      if (symbol(id).st_shndx != SHN_UNDEF && name == name_of(symbol(id))) return position_of(symbol(id));
    }
    core::fail("cannot load a compiled kernel: it has no function {}", name);
  }

 private:
  struct Section {
    Elf64_Shdr header;
    std::size_t position;
  };

  static void check(bool holds, const char* otherwise) {
    if (!holds) core::fail("cannot load a compiled kernel: {}", otherwise);
  }

  const char* bytes(std::uint64_t offset, std::uint64_t size) const {
    check(offset <= object_.size() && size <= object_.size() - offset, "it is cut short");
    return object_.data() + offset;
  }

  template <class T>
  T read(std::uint64_t offset) const {
    T value;
    std::memcpy(&value, bytes(offset, sizeof value), sizeof value);
    return value;
  }

  const Section& section(std::uint64_t id) const {
    check(id < sections_.size(), "it names a section that it lacks");
    return sections_[id];
  }

  Elf64_Sym symbol(std::uint64_t id) const { return read<Elf64_Sym>(symbols_.sh_offset + id * sizeof(Elf64_Sym)); }
  const char* name_of(const Elf64_Sym& entry) const {
    return bytes(section(symbols_.sh_link).header.sh_offset + entry.st_name, 1);
  }

  std::size_t position_of(const Elf64_Sym& entry) const {
    const Section& home = section(entry.st_shndx);
    check((home.header.sh_flags & SHF_ALLOC) != 0 && entry.st_value < home.header.sh_size,
          "a symbol is outside its section");
    return home.position + entry.st_value;
  }

  void place(const Elf64_Shdr& header) {
    constexpr std::uint64_t page = 4096;
    if (header.sh_type == SHT_SYMTAB) symbols_ = header;
    if ((header.sh_flags & SHF_ALLOC) == 0) return sections_.push_back({header, 0});
    check((header.sh_flags & SHF_WRITE) == 0 && header.sh_addralign <= page,
          "it has a section that is not plain code or constants");
    image_.resize(core::round_up(std::ssize(image_), std::max<std::int64_t>(header.sh_addralign, 1)));
    sections_.push_back({header, image_.size()});
    image_.append(bytes(header.sh_offset, header.sh_size), header.sh_size);
  }

  /// Appends `jmp *address`, since a library may lie further away than a 32-bit call reaches.
  std::size_t add_trampoline(const char* name) {
    const void* address = find_library_call(name);
    if (address == nullptr) core::fail("cannot load a compiled kernel: it calls {}", name);
    const std::size_t position = image_.size();
    image_.append("\xFF\x25\0\0\0\0", 6).append(reinterpret_cast<const char*>(&address), sizeof address);
    return position;
  }

  void relocate(const Elf64_Shdr& table) {
    constexpr std::size_t jump_bytes = 6;
    const Section& patched = section(table.sh_info);
    if ((patched.header.sh_flags & SHF_ALLOC) == 0) return;
    for (std::uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Rela)) {
      const auto relocation = read<Elf64_Rela>(table.sh_offset + at);
      const Elf64_Sym entry = symbol(ELF64_R_SYM(relocation.r_info));
      const auto type = ELF64_R_TYPE(relocation.r_info);
      const bool is_external = entry.st_shndx == SHN_UNDEF;
      const bool wants_pointer =
          type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX;
      check(type == R_X86_64_PC32 || type == R_X86_64_PLT32 || (wants_pointer && is_external),
            "it has an unknown relocation");
      check(patched.header.sh_size >= 4 && relocation.r_offset <= patched.header.sh_size - 4,
            "a relocation is outside its section");
      const std::size_t target =
          is_external ? add_trampoline(name_of(entry)) + (wants_pointer ? jump_bytes : 0) : position_of(entry);
      const std::size_t site = patched.position + relocation.r_offset;
      const auto distance = static_cast<std::uint32_t>(target + relocation.r_addend - site);
      std::memcpy(&image_[site], &distance, sizeof distance);
    }
  }

  const std::string& object_;
  core::Vector<Section> sections_;
  Elf64_Shdr symbols_{};
  std::string image_;
};

SMELT_INLINE Module load_object(const std::string& object, const std::string& name) {
  const Linker linker(object);
  const std::string& image = linker.image();
  const std::size_t entry = linker.offset_of(name);
  void* pages = mmap(nullptr, image.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) core::fail("cannot map memory for a kernel: {}", std::strerror(errno));
  std::memcpy(pages, image.data(), image.size());
  if (mprotect(pages, image.size(), PROT_READ | PROT_EXEC) != 0) {
    const std::string reason = std::strerror(errno);
    munmap(pages, image.size());
    core::fail("cannot make a kernel executable: {}", reason);
  }
  return {static_cast<char*>(pages) + entry, pages, image.size()};
}

}  // namespace smelt::backend::cpu
