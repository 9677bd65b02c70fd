#include "net_ib/verbs/direct_connector.h"

#include "plugin/base/util/clock.h"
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
  std::array<uint8_t, 5> unused;
};
static_assert(sizeof(DirectAddress) <= sizeof(Address));

class DirectConnector final : public Connector {
 public:
  DirectConnector(std::shared_ptr<const Port> port, const Settings& settings, Side side)
      : port_(std::move(port)), settings_(settings), side_(side) {}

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
    return moveTo({.qp_state = IBV_QPS_INIT,
                   .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                   .pkey_index = static_cast<uint16_t>(settings_.partitionIndex.value_or(0)),
                   .port_num = port_->number},
                  IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT);
  }

  Address address() const override { return repack<Address>(own_); }

  Status meet(const Address& peers, int trafficClass, Prime prime) override {
    peer_ = repack<DirectAddress>(peers);
    trafficClass_ = trafficClass;
    met_ = Clock::now();
    BRAID_TRY(prime(qp_.get()));
    const Status status = ready().status();
    return status.ok() ? status : Status(status.blame(), status.message() + "; " + pathAdvice());
  }

  Result<bool> ready() override {
    if (connected_) return true;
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
    // On RoCE this looks up the neighbour, which can time out while a large job starts.
    if (routed.errorNumber() == ETIMEDOUT && Clock::now() - met_ < maxWait()) return false;
    if (!routed.ok()) return routed;
    BRAID_TRY(moveTo(
        {.qp_state = IBV_QPS_RTS,
         .sq_psn = own_.firstPacket,
         .max_rd_atomic = reads,
         .timeout = static_cast<uint8_t>(settings_.ibTimeout.value_or(kStockIbTimeout)),
         .retry_cnt = static_cast<uint8_t>(settings_.ibRetries.value_or(kStockIbRetries)),
         .rnr_retry = kRetryForEver},
        IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY));
    return connected_ = true;
  }

  // As long as the queue pair's own retries take, within reason.
  Duration maxWait() const override {
    using namespace std::chrono_literals;
    return std::clamp<Duration>(settings_.ibTimeForAllTries() + 1s, 10s, 300s);
  }

  void describeRetries(Health& health) const override {
    if (settings_.ibTimeout) health.firstRetry = settings_.ibTimeForOneTry();
    health.lastRetry = settings_.ibTimeForAllTries();
  }

  ibv_qp* qp() const override { return qp_.get(); }
  uint32_t inlineBytes() const override { return inlineBytes_; }

  std::string pathAdvice() const override {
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
  Status moveTo(ibv_qp_attr attributes, int mask) {
    const int error = library().modifyQp(qp_.get(), &attributes, mask | IBV_QP_STATE);
    return error == 0 ? Status()
                      : Status::fromErrno(port_->name() + " cannot connect a queue pair", std::abs(error));
  }

  // As in stock NCCL, the communicator's class is both class and service level unless a variable is set.
  ibv_ah_attr path(int communicatorsClass) const {
    const int unset = std::max(communicatorsClass, 0);
    int trafficClass = settings_.trafficClass.value_or(unset);
    if (side_ == Side::kReceiver) trafficClass = settings_.controlTrafficClass.value_or(trafficClass);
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
  Side side_;
  Owned<ibv_qp> qp_;
  uint32_t inlineBytes_ = 0;
  DirectAddress own_{};
  DirectAddress peer_{};
  int trafficClass_ = -1;
  Time met_{};
  bool connected_ = false;
};

}  // namespace

ConnectorFactory directConnectors(const Port& port, const Settings& settings) {
  return [shared = std::make_shared<const Port>(port), &settings](
             Side side, const ibv_qp_init_attr& shape) -> Result<std::unique_ptr<Connector>> {
    auto connector = std::make_unique<DirectConnector>(shared, settings, side);
    BRAID_TRY(connector->create(shape));
    return {std::move(connector)};
  };
}

}  // namespace braid::verbs
