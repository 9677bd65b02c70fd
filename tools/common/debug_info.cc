#include "tools/common/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

namespace braid::tools {
namespace {

template <class Visit>
void forEachChild(Dwarf_Die& parent, const Visit& visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) visit(child);
}

std::optional<Dwarf_Word> number(Dwarf_Die& entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&entry, attribute, &found), &value) != 0) return std::nullopt;
  return value;
}

size_t sizeOf(Dwarf_Die& type) {
  Dwarf_Word bytes = 0;
  return dwarf_aggregate_size(&type, &bytes) == 0 ? bytes : 0;
}

bool isDefinedStruct(Dwarf_Die& type) {
  const int tag = dwarf_tag(&type);
  return (tag == DW_TAG_structure_type || tag == DW_TAG_union_type) && dwarf_hasattr(&type, DW_AT_byte_size);
}

bool namesStruct(Dwarf_Die entry) { return dwarf_peel_type(&entry, &entry) == 0 && isDefinedStruct(entry); }

MemberLayout placeOf(Dwarf_Die& member, Dwarf_Die& type) {
  const size_t bits = number(member, DW_AT_bit_size).value_or(8 * sizeOf(type));
  if (const auto offset = number(member, DW_AT_data_bit_offset)) return {*offset, bits};
  const size_t start = 8 * number(member, DW_AT_data_member_location).value_or(0);
  // Older DWARF counts a bit-field from the most significant bit of its storage unit.
  if (const auto fromTop = number(member, DW_AT_bit_offset)) {
    return {start + 8 * number(member, DW_AT_byte_size).value_or(sizeOf(type)) - *fromTop - bits, bits};
  }
  return {start, bits};
}

void addMembers(Dwarf_Die& structure, const std::string& prefix, size_t bitOffset, StructLayout& layout) {
  forEachChild(structure, [&](Dwarf_Die& member) {
    Dwarf_Attribute reference;
    Dwarf_Die type;
    if (dwarf_tag(&member) != DW_TAG_member ||
        !dwarf_formref_die(dwarf_attr(&member, DW_AT_type, &reference), &type) ||
        dwarf_peel_type(&type, &type) < 0) {
      return;
    }
    MemberLayout place = placeOf(member, type);
    place.bitOffset += bitOffset;
    const char* name = dwarf_diename(&member);
    if (name) layout.members[prefix + name] = place;
    if (isDefinedStruct(type)) addMembers(type, name ? prefix + name + "." : prefix, place.bitOffset, layout);
  });
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file) : dwarf_(dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr)) {
  const auto addEnumerator = [&](Dwarf_Die& entry) {
    const char* name = dwarf_diename(&entry);
    const auto value = number(entry, DW_AT_const_value);
    if (name && value) enumerators_.try_emplace(name, static_cast<int64_t>(*value));
  };
  const auto add = [&](Dwarf_Die& entry) {
    const int tag = dwarf_tag(&entry);
    if (tag == DW_TAG_enumeration_type) forEachChild(entry, addEnumerator);
    if (tag != DW_TAG_structure_type && tag != DW_TAG_typedef) return;
    const char* name = dwarf_diename(&entry);
    if (name && !types_.contains(name) && namesStruct(entry)) types_.emplace(name, dwarf_dieoffset(&entry));
  };
  Dwarf_CU* unit = nullptr;
  Dwarf_Die top;
  while (dwarf_ && dwarf_get_units(dwarf_, unit, &unit, nullptr, nullptr, &top, nullptr) == 0) {
    forEachChild(top, add);
  }
}

DebugInfo::~DebugInfo() { dwarf_end(dwarf_); }

std::optional<StructLayout> DebugInfo::structure(std::string_view name) const {
  const auto found = types_.find(name);
  Dwarf_Die type;
  if (found == types_.end() || !dwarf_offdie(dwarf_, found->second, &type)) return std::nullopt;
  dwarf_peel_type(&type, &type);
  StructLayout layout{sizeOf(type), {}};
  addMembers(type, "", 0, layout);
  return layout;
}

std::optional<int64_t> DebugInfo::enumerator(std::string_view name) const {
  const auto found = enumerators_.find(name);
  if (found == enumerators_.end()) return std::nullopt;
  return found->second;
}

}  // namespace braid::tools
