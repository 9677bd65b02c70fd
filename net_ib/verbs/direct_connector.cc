#include "net_ib/verbs/direct_connector.h"

#include <future>

#include "net_ib/verbs/current_port.h"
#include "net_ib/verbs/lag.h"
#include "plugin/base/config/timing.h"
#include "plugin/base/os/process.h"
#include "plugin/base/util/text.h"

namespace braid::verbs {
namespace {

// Stock NCCL's defaults.
constexpr uint8_t kRnrTimer = 12;
constexpr uint8_t kRetryForEver = 7;

struct DirectAddress {
  ibv_gid gid;
  uint32_t number;
  uint32_t firstPacket;
  uint16_t lid;
  uint8_t mtu;
  uint8_t hasEce;
  EceOptions ece;
};
static_assert(sizeof(DirectAddress) <= sizeof(Address));

// A queue pair and the steps that connect it. One thread at a time takes them.
class DirectQueuePair {
 public:
  DirectQueuePair(std::shared_ptr<const Port> port, const Settings& settings, const LaneSpec& spec)
      : port_(std::move(port)), settings_(settings), spec_(spec) {}

  Status create(ibv_qp_init_attr shape) {
    BRAID_TRY(port_->device->createQp(shape, [&](ibv_qp_init_attr& asked) {
      qp_.reset(library().createQp(port_->device->pd(), &asked));
      return qp_ != nullptr;
    }));
    inlineBytes_ = shape.cap.max_inline_data;
    // A number that is used again should not accept its predecessor's stray packets.
    const auto firstPacket = static_cast<uint32_t>(Clock::now().time_since_epoch().count()) & 0xffffff;
    own_ = {port_->gid.value, qp_->qp_num, firstPacket, port_->attributes.lid,
            static_cast<uint8_t>(port_->attributes.active_mtu)};
    BRAID_TRY(moveTo({.qp_state = IBV_QPS_INIT,
                      .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                      .pkey_index = static_cast<uint16_t>(settings_.partitionIndex.value_or(0)),
                      .port_num = port_->number},
                     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT));
    own_.hasEce = queryEce(own_.ece);
    return {};
  }

  // The receiver takes what it can of the sender's options, and the sender then takes the receiver's.
  Status meet(const DirectAddress& peers, int trafficClass, Connector::Prime prime) {
    peer_ = peers;
    trafficClass_ = trafficClass;
    prime_ = std::move(prime);
    EceOptions options = peer_.ece;
    own_.hasEce = own_.hasEce != 0 && peer_.hasEce != 0 && library().setEce(qp_.get(), &options) == 0;
    return prime_(qp_.get());
  }

  // On RoCE this looks up the neighbour, and fails with ETIMEDOUT after a second without an answer.
  Status connect() {
    const uint8_t reads = readDepthOf(port_->device->attributes());
    const Status routed =
        moveTo({.qp_state = IBV_QPS_RTR,
                .path_mtu = static_cast<ibv_mtu>(std::clamp<uint8_t>(peer_.mtu, IBV_MTU_256, own_.mtu)),
                .rq_psn = peer_.firstPacket,
                .dest_qp_num = peer_.number,
                .ah_attr = path(trafficClass_),
                .max_dest_rd_atomic = reads,
                .min_rnr_timer = kRnrTimer},
               IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                   IBV_QP_MIN_RNR_TIMER);
    BRAID_TRY(routed);
    BRAID_TRY(moveTo(
        {.qp_state = IBV_QPS_RTS,
         .sq_psn = own_.firstPacket,
         .max_rd_atomic = reads,
         .timeout = static_cast<uint8_t>(settings_.ibTimeout.value_or(kStockIbTimeout)),
         .retry_cnt = static_cast<uint8_t>(settings_.ibRetries.value_or(kStockIbRetries)),
         .rnr_retry = kRetryForEver},
        IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY));
    if (spec_.side == Side::kSender && !port_->isInfiniBand()) chooseLagPort(*qp_, spec_.turn);
    return {};
  }

  // Only once it has `connected` are its options those that both ends have.
  DirectAddress address(bool connected) const {
    DirectAddress address = own_;
    if (spec_.side == Side::kReceiver && own_.hasEce != 0)
      address.hasEce = connected && queryEce(address.ece);
    return address;
  }

  // For a receiver that offers its address before it has connected, and so without options.
  void dropEce() {
    EceOptions none = peer_.ece;
    none.options = 0;
    if (std::exchange(own_.hasEce, 0) != 0) library().setEce(qp_.get(), &none);
  }

  ibv_qp* qp() const { return qp_.get(); }
  uint32_t inlineBytes() const { return inlineBytes_; }
  bool isInfiniBand() const { return port_->isInfiniBand(); }
  bool isSender() const { return spec_.side == Side::kSender; }

  std::string pathAdvice() const {
    if (port_->isInfiniBand()) {
      return format("%s has LID %u and the peer %u; check the subnet manager, NCCL_IB_HCA and NCCL_IB_PKEY",
                    port_->name().c_str(), own_.lid, peer_.lid);
    }
    return format(
        "%s uses GID %d (%s) to reach %s; %s. Check NCCL_IB_GID_INDEX, NCCL_IB_HCA and the firewall",
        port_->name().c_str(), port_->gid.index, port_->gid.address().text().c_str(),
        Gid{.value = peer_.gid}.address().text().c_str(), listGids(port_->gids).c_str());
  }

 private:
  bool queryEce(EceOptions& options) const {
    return settings_.ece != 0 && library().queryEce != nullptr && library().setEce != nullptr &&
           library().queryEce(qp_.get(), &options) == 0;
  }

  Status moveTo(ibv_qp_attr attributes, int mask) {
    const int error = library().modifyQp(qp_.get(), &attributes, mask | IBV_QP_STATE);
    return error == 0 ? Status()
                      : Status::fromErrno(port_->name() + " cannot connect a queue pair", std::abs(error));
  }

  // As in stock NCCL, the communicator's class is both class and service level unless a variable is set.
  ibv_ah_attr path(int communicatorsClass) const {
    const int unset = std::max(communicatorsClass, 0);
    int trafficClass = settings_.trafficClass.value_or(unset);
    if (spec_.side == Side::kReceiver) trafficClass = settings_.controlTrafficClass.value_or(trafficClass);
    ibv_ah_attr path{.grh = {.dgid = peer_.gid,
                             .sgid_index = static_cast<uint8_t>(port_->gid.index),
                             .hop_limit = 255,
                             .traffic_class = static_cast<uint8_t>(trafficClass)},
                     .sl = static_cast<uint8_t>(settings_.serviceLevel.value_or(unset) & 0xf),
                     .is_global = 1,
                     .port_num = port_->number};
    if (!port_->isInfiniBand()) return path;

    const bool sameSubnet = std::memcmp(&own_.gid.raw[6], &peer_.gid.raw[6], 2) == 0;
    path.dlid = sameSubnet || floatingLid(peer_.gid) == 0 ? peer_.lid : floatingLid(peer_.gid);
    path.is_global = !sameSubnet || (port_->attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
    return path;
  }

  std::shared_ptr<const Port> port_;
  const Settings& settings_;
  LaneSpec spec_;
  Connector::Prime prime_;
  Owned<ibv_qp> qp_;
  uint32_t inlineBytes_ = 0;
  DirectAddress own_{};
  DirectAddress peer_{};
  int trafficClass_ = -1;
};

// On RoCE it connects on a thread of its own, so that a neighbour that never answers holds nobody up.
class DirectConnector final : public Connector {
 public:
  DirectConnector(std::shared_ptr<DirectQueuePair> pair, const Settings& settings)
      : pair_(std::move(pair)), settings_(settings) {}

  Address address() const override { return repack<Address>(pair_->address(connected_)); }

  Status meet(const Address& peers, int trafficClass, Prime prime) override {
    met_ = Clock::now();
    BRAID_TRY(pair_->meet(repack<DirectAddress>(peers), trafficClass, std::move(prime)));
    if (pair_->isInfiniBand()) {
      connected_ = true;
      return withAdvice(pair_->connect());
    }
    BRAID_TRY(startTry());
    try_.wait_for(timing::kUsualTimeToConnect);
    return withAdvice(ready().status());
  }

  // The sender's first packet would be lost at a queue pair that is not connected. After one try that has
  // timed out it is the lesser evil.
  Result<bool> canOffer() override {
    auto connected = ready();
    if (!connected.ok()) return withAdvice(connected.status());
    return *connected || timedOut_;
  }

  Result<bool> ready() override {
    if (!try_.valid() || try_.wait_for(Duration()) != std::future_status::ready) return connected_;
    const Status status = try_.get();
    // The look-up can time out while a large job starts. It is the sender who gives up.
    timedOut_ = status.errorNumber() == ETIMEDOUT;
    if (timedOut_ && !pair_->isSender()) pair_->dropEce();
    BRAID_TRY(timedOut_ && (!pair_->isSender() || Clock::now() - met_ < maxWait()) ? startTry() : status);
    return connected_ = status.ok();
  }

  // As long as the queue pair's own retries take, within reason.
  Duration maxWait() const override {
    using namespace std::chrono_literals;
    return std::clamp<Duration>(settings_.ibTimeForAllTries() + 1s, 5s, 300s);
  }

  void describeRetries(Health& health) const override {
    if (settings_.ibTimeout) health.firstRetry = settings_.ibTimeForOneTry();
    health.lastRetry = settings_.ibTimeForAllTries();
  }

  ibv_qp* qp() const override { return pair_->qp(); }
  uint32_t inlineBytes() const override { return pair_->inlineBytes(); }
  std::string pathAdvice() const override { return pair_->pathAdvice(); }

 private:
  // The thread lets go before it answers, so that the connector of a lane that works is the last owner.
  Status startTry() {
    const auto result = std::make_shared<std::promise<Status>>();
    try_ = result->get_future();
    const auto held = std::make_shared<std::shared_ptr<DirectQueuePair>>(pair_);
    return runOnThread("braid verbs", [held, result] {
      Status status = (*held)->connect();
      held->reset();
      result->set_value(std::move(status));
    });
  }

  Status withAdvice(const Status& status) const {
    return status.ok() ? status : Status(status.blame(), status.message() + "; " + pathAdvice());
  }

  const std::shared_ptr<DirectQueuePair> pair_;
  const Settings& settings_;
  std::future<Status> try_;
  Time met_{};
  bool timedOut_ = false;
  bool connected_ = false;
};

}  // namespace

ConnectorFactory directConnectors(const Port& port, const Settings& settings) {
  return [current = std::make_shared<CurrentPort>(port, settings), &settings](
             const LaneSpec& spec, const ibv_qp_init_attr& shape) -> Result<std::unique_ptr<Connector>> {
    auto now = current->get();
    BRAID_TRY(now.status());
    auto pair = std::make_shared<DirectQueuePair>(std::move(*now), settings, spec);
    BRAID_TRY(pair->create(shape));
    return {std::make_unique<DirectConnector>(std::move(pair), settings)};
  };
}

}  // namespace braid::verbs
