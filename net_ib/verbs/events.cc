#include "net_ib/verbs/events.h"

#include <fcntl.h>

#include "plugin/base/config/timing.h"
#include "plugin/base/util/log.h"

namespace braid::verbs {

// An event can vanish with its queue pair, so a read must never wait.
Events::Events(ibv_context* context, std::string deviceName)
    : context_(context), deviceName_(std::move(deviceName)) {
  fcntl(context->async_fd, F_SETFL, fcntl(context->async_fd, F_GETFL) | O_NONBLOCK);
}

bool Events::isActive(uint8_t port) {
  const auto lock = update();
  PortState& state = ports_[port];
  const Time now = timing::now();
  if (std::exchange(state.changesSeen, portChanges_) != portChanges_ ||
      now - state.askedAt >= timing::kPortQueryInterval) {
    state.askedAt = now;
    if (ibv_port_attr attributes{}; library().queryPort(context_, port, &attributes) == 0)
      state.active = attributes.state == IBV_PORT_ACTIVE;
  }
  return state.active && !dead_;
}

bool Events::isDead() {
  const auto lock = update();
  return dead_;
}

uint32_t Events::portChanges() {
  const auto lock = update();
  return portChanges_;
}

const char* Events::faultOf(const ibv_qp& qp) {
  const auto lock = update();
  const auto fault = faults_.find(qp.qp_num);
  return fault == faults_.end() ? nullptr : library().eventText(fault->second);
}

void Events::forget(const ibv_qp& qp) {
  const auto lock = update();
  faults_.erase(qp.qp_num);
}

std::unique_lock<std::mutex> Events::update() {
  std::unique_lock lock(mutex_);
  for (ibv_async_event event{}; library().getEvent(context_, &event) == 0;) {
    handle(event);
    library().ackEvent(&event);  // destroying its object waits for this
  }
  return lock;
}

void Events::handle(const ibv_async_event& event) {
  const std::string text = deviceName_ + " reports \"" + library().eventText(event.event_type) + "\"";
  switch (event.event_type) {
    case IBV_EVENT_DEVICE_FATAL:
      dead_ = true;
      return log::alert(text + "; see `dmesg`");
    case IBV_EVENT_CQ_ERR:
      return log::alert(text + "; see `dmesg`");
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      faults_[event.element.qp->qp_num] = event.event_type;
      return log::detail(text);
    case IBV_EVENT_COMM_EST:
      return;
    default:
      ++portChanges_;
      return log::detail(text);
  }
}

}  // namespace braid::verbs
