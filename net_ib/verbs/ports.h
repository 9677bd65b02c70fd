// Finding the RDMA ports that a transport can use.
#pragma once

#include <functional>

#include "net_ib/verbs/device.h"
#include "net_ib/verbs/gid.h"

namespace braid::verbs {

struct Port {
  std::shared_ptr<Device> device;
  uint8_t number = 0;
  ibv_port_attr attributes{};
  std::vector<Gid> gids;
  Gid gid;               // the one to use
  int stockNumber = -1;  // in stock NCCL's list, if that is known

  bool isInfiniBand() const { return attributes.link_layer == IBV_LINK_LAYER_INFINIBAND; }
  std::string name() const;  // unique on the host
  int speedMbps() const;
  // Asks the device again. In doubt it is active.
  bool isActive() const;
};

// Among its `gids`.
Result<Gid> chooseGid(const Port& port, const Settings& settings);

// By the vendor and device files of a PCI function's sysfs folder. Names will not do: udev may change them.
bool isErdmaFunction(const std::string& folder);
bool isErdma(const ibv_device& device);

struct PortSearch {
  // Why a device is not for this transport; empty if it is.
  std::function<std::string(const ibv_device&)> objection;
  // The context to use in place of a new one; may be unset, or give null.
  std::function<Result<ibv_context*>(const ibv_device&)> contextOf;
  std::function<Result<std::unique_ptr<Rail>>(Port)> makeRail;
};

// What a search made of a port, or of a whole device.
struct Verdict {
  std::string name;
  std::string reason;  // empty if it is used
  bool forAnotherTransport = false;
  std::vector<std::pair<Gid, std::string>> gids;  // each with its reason, empty for the chosen one
};

// Has every later search tell its verdicts. For `braid doctor`; set it before any thread searches.
void setVerdictSink(void (*sink)(const Verdict&));

// A rail for each usable port that NCCL_IB_HCA admits. With none, it is absent() if the host has nothing for
// this transport, and otherwise a failure that says what is wrong with each port.
Result<Rails> findRails(const Host& host, const PortSearch& search);

}  // namespace braid::verbs
