// The tuner tables of the built library.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "plugin/abi/tuner_tables.h"

namespace braid::test {

template <class Table>
const Table& tunerTable(void* library, int version) {
  const void* table = dlsym(library, ("ncclTunerPlugin_v" + std::to_string(version)).c_str());
  if (table == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const Table*>(table);
}

}  // namespace braid::test
