#pragma once

#include "plugin/base/util/text.h"
#include "tests/fixtures/support/scratch_folder.h"

namespace braid::test {

class MadeUpSysfs : public ScratchFolder {
 public:
  void setDmi(const std::string& vendor, const std::string& product) const {
    write("class/dmi/id/sys_vendor", vendor);
    write("class/dmi/id/product_name", product);
  }
  void setAlibabaDmi() const { setDmi("Alibaba Cloud", "Alibaba Cloud ECS"); }
  void setCpus(int count, const std::string& list = "present") const {
    write("devices/system/cpu/" + list, format("0-%d", count - 1));
  }

  void addGpus(int count, int id) { addFunctions(count, 0x10de, id, 0x030200); }
  void addNvswitches(int count) { addFunctions(count, 0x10de, 0x22a3, 0x068000); }
  void addErdma(int count) { addFunctions(count, 0x1ded, 0x107f, 0x00ff00); }
  void addMellanox(int count) { addFunctions(count, 0x15b3, 0x101d, 0x020000); }

  // Gives the folder of the last one.
  std::string addFunctions(int count, int vendor, int id, int pciClass) {
    std::string folder;
    for (int i = 0; i < count; ++i) {
      folder = format("bus/pci/devices/0000:%02x:00.0/", nextBus_++);
      write(folder + "vendor", format("0x%04x", vendor));
      write(folder + "device", format("0x%04x", id));
      write(folder + "class", format("0x%06x", pciClass));
    }
    return folder;
  }

 private:
  int nextBus_ = 1;
};

}  // namespace braid::test
