#include "net_ib/verbs/ports.h"

#include <algorithm>
#include <bit>

#include "plugin/base/util/log.h"
#include "plugin/base/util/text.h"

namespace braid::verbs {
namespace {

constexpr size_t kMaxPorts = 32;  // as in stock NCCL
constexpr const char* kNotListed = "it is left out by NCCL_IB_HCA";

// Indexed by the bit that is set in the port's attribute.
constexpr int kWidths[] = {1, 4, 8, 12, 2};
constexpr int kLaneMbps[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};

template <size_t kSize>
int byBit(const int (&table)[kSize], unsigned bits) {
  return table[std::min<size_t>(std::countr_zero(bits), kSize - 1)];
}

std::string pciPathOfDevice(const ibv_device* device) {
  return pciPathOf(std::string(device->ibdev_path) + "/device");
}

// Adapters have one or two ports, and one that the user excluded should not even be opened.
bool admitted(const Settings& settings, const ibv_device& device) {
  return settings.ibDevices.admits(device.name, 1) || settings.ibDevices.admits(device.name, 2);
}

void (*verdictSink)(const Verdict&) = nullptr;

void tell(const Verdict& verdict) {
  if (verdictSink != nullptr) verdictSink(verdict);
}

Verdict verdictOnGids(const Port& port, const Gid* chosen, const Settings& settings) {
  Verdict verdict{port.name()};
  for (const Gid& gid : port.gids) {
    verdict.gids.emplace_back(gid, chosen != nullptr && gid.index == chosen->index ? ""
                                   : port.device->isIwarp()                        ? "iWARP uses the first"
                                   : port.isInfiniBand()
                                       ? "InfiniBand uses the routable GID, or else the first"
                                       : whyNotRoceGid(gid, chosen, settings));
  }
  return verdict;
}

class Finder {
 public:
  Finder(const Host& host, const PortSearch& search, bool listIsWrong)
      : settings_(host.settings), search_(search), listIsWrong_(listIsWrong) {}

  void visit(ibv_device* listed) {
    const std::string name = listed->name;
    if (const std::string objection = search_.objection(*listed); !objection.empty()) {
      tell({name, "it " + objection, true});
      followsStock_ &= !admitted(settings_, *listed);
      return passedOver_.push_back(name + " " + objection);
    }
    if (!admitted(settings_, *listed)) {
      tell({name, kNotListed});
      return (listIsWrong_ ? broken_ : passedOver_)
          .push_back(name + " is left out by NCCL_IB_HCA" +
                     (listIsWrong_ ? ", which matches no device" : ""));
    }
    auto context = search_.contextOf ? search_.contextOf(*listed) : Result<ibv_context*>(nullptr);
    auto device = context.ok() ? Device::open(listed, *context, settings_) : context.status();
    if (!device.ok()) {
      tell({name, device.status().message()});
      followsStock_ = false;
      return broken_.push_back(name + ": " + device.status().message());
    }
    for (int number = 1; number <= (*device)->attributes().phys_port_cnt; ++number) {
      Port port{*device, static_cast<uint8_t>(number)};
      if (!settings_.ibDevices.admits(name, number)) {
        tell({port.name(), kNotListed});
      } else if (rails_.size() >= kMaxPorts) {
        tell({port.name(), format("at most %zu ports are used", kMaxPorts)});
      } else {
        visitPort(std::move(port));
      }
    }
  }

  Result<Rails> conclude() {
    if (!rails_.empty()) {
      for (const std::string& problem : broken_) log::alert("not using " + problem);
      // An uncabled second port is usual, unless the user asked for it.
      for (const std::string& port : down_)
        settings_.ibDevices.selects() ? log::warn(port) : log::detail(port);
      return std::move(rails_);
    }
    broken_.insert(broken_.end(), down_.begin(), down_.end());
    if (!broken_.empty()) return Status(Blame::kSystem, join(broken_, "; "));
    return absent(passedOver_.empty() ? "libibverbs finds no RDMA device" : join(passedOver_, "; "));
  }

 private:
  void visitPort(Port port) {
    const std::string name = format("%s port %u", port.device->name().c_str(), port.number);
    if (library().queryPort(port.device->context(), port.number, &port.attributes) != 0 ||
        port.attributes.state != IBV_PORT_ACTIVE) {
      tell({port.name(), "it is down"});
      return down_.push_back(name + " is down; check its link with `rdma link`");
    }
    port.gids = readGids(*port.device, port.number, port.attributes.gid_tbl_len);
    auto gid = chooseGid(port, settings_);
    if (gid.ok()) port.gid = *gid;
    if (followsStock_) port.stockNumber = static_cast<int>(rails_.size());
    Verdict verdict = verdictOnGids(port, gid.ok() ? &*gid : nullptr, settings_);
    auto rail = gid.ok() ? search_.makeRail(std::move(port)) : gid.status();
    if (!rail.ok()) verdict.reason = rail.status().message();
    tell(verdict);
    followsStock_ &= rail.ok();
    if (!rail.ok()) return broken_.push_back(name + ": " + rail.status().message());
    rails_.push_back(std::move(*rail));
  }

  const Settings& settings_;
  const PortSearch& search_;
  bool listIsWrong_;
  // Until a port is passed over that stock NCCL may list.
  bool followsStock_ = settings_.ibPciOrder != 0;
  Rails rails_;
  std::vector<std::string> passedOver_;
  std::vector<std::string> broken_;
  std::vector<std::string> down_;
};

}  // namespace

std::string Port::name() const {
  return number == 1 ? device->name() : format("%s_port%u", device->name().c_str(), number);
}

int Port::speedMbps() const {
  // The attributes of a bond are those of one link.
  if (uint64_t hundreds = 0; library().queryPortSpeed != nullptr &&
                             library().queryPortSpeed(device->context(), number, &hundreds) == 0 &&
                             hundreds > 0)
    return static_cast<int>(hundreds * 100);
  // The attributes have no room for XDR and later speeds. sysfs says "800 Gb/sec (4X XDR)".
  const std::string rate = readSmallFile(format("%s/ports/%u/rate", device->sysfs().c_str(), number));
  return std::max(byBit(kWidths, attributes.active_width) * byBit(kLaneMbps, attributes.active_speed),
                  static_cast<int>(std::strtol(rate.c_str(), nullptr, 10)) * 1000);
}

bool Port::isActive() const {
  ibv_port_attr now{};
  return library().queryPort(device->context(), number, &now) != 0 ? !device->events().isDead()
                                                                   : now.state == IBV_PORT_ACTIVE;
}

Result<Gid> chooseGid(const Port& port, const Settings& settings) {
  if (port.device->isIwarp()) return port.gids.empty() ? Gid() : port.gids[0];
  return port.isInfiniBand() ? chooseInfiniBandGid(port.gids, settings) : chooseRoceGid(port.gids, settings);
}

bool isErdmaFunction(const std::string& folder) {
  return readSmallFile(folder + "/vendor") == "0x1ded" && readSmallFile(folder + "/device") == "0x107f";
}

bool isErdma(const ibv_device& device) { return isErdmaFunction(std::string(device.ibdev_path) + "/device"); }

void setVerdictSink(void (*sink)(const Verdict&)) { verdictSink = sink; }

Result<Rails> findRails(const Host& host, const PortSearch& search) {
  if (host.settings.ibDisabled == 1) return absent("NCCL_IB_DISABLE=1 turns RDMA off");
  if (const Status& loaded = library().file.status(); !loaded.ok()) {
    return absent(loaded.message() + "; install rdma-core (libibverbs1 and ibverbs-providers)");
  }
  int count = 0;
  const Owned<ibv_device*> list(library().getDeviceList(&count));
  std::vector<ibv_device*> devices(list.get(), list.get() + (list ? count : 0));
  // By PCI address, as stock NCCL. The library's order follows driver start-up, which differs between hosts.
  std::ranges::stable_sort(devices, {}, [](const ibv_device* device) {
    const std::string path = pciPathOfDevice(device);
    return std::pair(path.empty(), path.empty() ? device->name : path.substr(path.rfind('/') + 1));
  });

  const bool noneAdmitted =
      std::ranges::none_of(devices, [&](ibv_device* device) { return admitted(host.settings, *device); });
  Finder finder(host, search, noneAdmitted && host.settings.ibDevices.selects());
  for (ibv_device* device : devices) finder.visit(device);
  return finder.conclude();
}

}  // namespace braid::verbs
