#pragma once

#include <elf.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "smelt/backend/cpu/library_calls.hpp"
#include "smelt/backend/cpu/machines.hpp"
#include "smelt/backend/cpu/object_loader.hpp"
#include "smelt/core/shape.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::backend::cpu {

/// Links an object into an image that runs at any multiple of 4 KiB, and so at the start of a page of any size.
class Linker {
 public:
  explicit Linker(const std::string& object) : object_(object) {
    const auto header = read<Elf64_Ehdr>(0);
    check(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_CLASS] == ELFCLASS64 &&
              header.e_ident[EI_DATA] == ELFDATA2LSB && header.e_type == ET_REL,
          "it is not a relocatable ELF file");
    check(header.e_machine == x86_machine.id || header.e_machine == arm_machine.id, "it is for an unknown processor");
    machine_ = header.e_machine == x86_machine.id ? x86_machine : arm_machine;
    for (int id = 0; id < header.e_shnum; ++id) place(read<Elf64_Shdr>(header.e_shoff + id * sizeof(Elf64_Shdr)));
    for (const Section& section : sections_) {
      check(section.header.sh_type != SHT_REL, "its relocations have no addends");
      if (section.header.sh_type == SHT_RELA) relocate(section.header);
    }
  }

  const Machine& machine() const { return machine_; }
  const std::string& image() const { return image_; }

  std::size_t offset_of(const std::string& name) const {
    for (std::uint64_t id = 0; id < symbols_.sh_size / sizeof(Elf64_Sym); ++id) {
      const Elf64_Sym entry = symbol(id);
      const bool is_function = ELF64_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_shndx != SHN_UNDEF;
      if (is_function && name == name_of(entry)) return position_of(entry);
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

  /// Sections that shared their bytes would let a small object make a huge image.
  std::string_view claim(const Elf64_Shdr& header) {
    const char* const start = bytes(header.sh_offset, header.sh_size);
    claimed_ += header.sh_size;
    check(claimed_ <= object_.size(), "its sections overlap");
    return {start, header.sh_size};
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

  Elf64_Sym symbol(std::uint64_t id) const {
    check(id < symbols_.sh_size / sizeof(Elf64_Sym), "it names a symbol that it lacks");
    return read<Elf64_Sym>(symbols_.sh_offset + id * sizeof(Elf64_Sym));
  }

  /// At the latest, it ends with the zero that follows every std::string.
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
    constexpr std::uint64_t smallest_page = 4096;
    if (header.sh_type == SHT_SYMTAB) symbols_ = header;
    if ((header.sh_flags & SHF_ALLOC) == 0) return sections_.push_back({header, 0});
    check((header.sh_flags & SHF_WRITE) == 0 && header.sh_type != SHT_NOBITS && header.sh_addralign <= smallest_page,
          "it has a section that is not plain code or constants");
    image_.resize(core::round_up(std::ssize(image_), std::max<std::int64_t>(header.sh_addralign, 1)));
    sections_.push_back({header, image_.size()});
    image_.append(claim(header));
  }

  std::size_t add_veneer(const char* name) {
    const void* address = find_library_call(name);
    if (address == nullptr) core::fail("cannot load a compiled kernel: it calls {}", name);
    const std::size_t position = core::round_up(std::ssize(image_), sizeof address);
    image_.resize(position);
    image_.append(machine_.veneer).append(reinterpret_cast<const char*>(&address), sizeof address);
    return position;
  }

  void relocate(const Elf64_Shdr& table) {
    const Section& patched = section(table.sh_info);
    if ((patched.header.sh_flags & SHF_ALLOC) == 0) return;
    claim(table);
    for (std::uint64_t at = 0; at < table.sh_size; at += sizeof(Elf64_Rela)) {
      const auto relocation = read<Elf64_Rela>(table.sh_offset + at);
      const Elf64_Sym entry = symbol(ELF64_R_SYM(relocation.r_info));
      const auto type = static_cast<std::uint32_t>(ELF64_R_TYPE(relocation.r_info));
      const bool is_external = entry.st_shndx == SHN_UNDEF;
      check(is_external || !machine_.is_indirect(type), "it needs a table of its own addresses");
      check(patched.header.sh_size >= 4 && relocation.r_offset <= patched.header.sh_size - 4,
            "a relocation is outside its section");
      check(fits_in_bits(relocation.r_addend, 32), "a relocation is out of reach");
      const std::size_t target =
          is_external ? add_veneer(name_of(entry)) + (machine_.is_indirect(type) ? machine_.veneer.size() : 0)
                      : position_of(entry);
      const std::size_t site = patched.position + relocation.r_offset;
      const auto word =
          machine_.resolve({type, read<std::uint32_t>(patched.header.sh_offset + relocation.r_offset),
                            static_cast<std::int64_t>(site), static_cast<std::int64_t>(target + relocation.r_addend)});
      if (!word) {
        core::fail("cannot load a compiled kernel: its relocation of type {} is unknown or out of reach", type);
      }
      std::memcpy(&image_[site], &*word, sizeof *word);
    }
  }

  const std::string& object_;
  Machine machine_{};
  core::Vector<Section> sections_;
  Elf64_Shdr symbols_{};
  // UndefinedBehaviorSanitizer reads the bytes before a function that is called by its address.
  std::string image_ = std::string(64, '\0');
  std::uint64_t claimed_ = 0;
};

SMELT_INLINE void check_object(const std::string& object, const std::string& name) { Linker(object).offset_of(name); }

SMELT_INLINE Module load_object(const std::string& object, const std::string& name) {
#ifdef __aarch64__
  const Machine& host = arm_machine;
#else
  const Machine& host = x86_machine;
#endif
  const Linker linker(object);
  if (linker.machine().id != host.id) {
    core::fail("cannot load a compiled kernel: it is for {}, and this is {}", linker.machine().name, host.name);
  }
  const std::string& image = linker.image();
  const std::size_t entry = linker.offset_of(name);
  void* pages = mmap(nullptr, image.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) core::fail("cannot map memory for a kernel: {}", std::strerror(errno));
  std::memcpy(pages, image.data(), image.size());
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + image.size());
  if (mprotect(pages, image.size(), PROT_READ | PROT_EXEC) != 0) {
    const std::string reason = std::strerror(errno);
    munmap(pages, image.size());
    core::fail("cannot make a kernel executable: {}", reason);
  }
  return {static_cast<char*>(pages) + entry, pages, image.size()};
}

}  // namespace smelt::backend::cpu
