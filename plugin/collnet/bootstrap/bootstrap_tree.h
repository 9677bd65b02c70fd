// The members of a group during set-up, joined in a tree by the one address that NCCL carries for each.
//
// NCCL shares the verdict of `connect` only within a node, so all members must reach the same one. A member
// that fails abandons the tree, whose neighbours do the same; success comes only from the root, once all have
// reported. Calls block, until a deadline.
#pragma once

#include <functional>

#include "plugin/base/util/clock.h"
#include "plugin/collnet/bootstrap/sha256.h"
#include "plugin/collnet/channel.h"

namespace braid::collnet {

// An address that one member hands to another.
struct AddressMessage {
  int32_t from;
  int32_t to;
  Address address;
};

class BootstrapTree {
 public:
  BootstrapTree(const Site& site, int members, int rank);

  // `terms` is a digest of the reducers, which must be the same everywhere.
  Status connect(std::span<const Address> addresses, uint64_t listener, const Digest& terms);

  // Returns when all members have called it, with the messages for this one.
  Result<std::vector<AddressMessage>> exchange(std::vector<AddressMessage> messages);

  // Polls `step` until it is true, or until another member fails.
  Status await(const std::string& what, const std::function<Result<bool>()>& step);

  // Ends the set-up for all. Gives the first cause, which may be another member's.
  Status abort(const Status& cause);

 private:
  Status joinParent(Channel& parent, const Digest& terms);
  Status inviteChild(Channel& child, const Digest& terms);
  Status poll(const std::string& what, const std::function<Result<bool>()>& step);
  Status checkNeighbours();

  Status tell(Channel& channel, std::span<std::byte> bytes);
  Status hear(Channel& channel, std::span<std::byte> room);
  Status sendMessages(Channel& channel, std::vector<AddressMessage>& messages);
  Status receiveMessages(Channel& channel, std::vector<AddressMessage>& messages);

  const int members_;
  const int rank_;
  const Time deadline_;
  bool convened_ = false;
  std::vector<int> children_;
  // Messages go through these, so that a request which a failure leaves open has memory until the close.
  std::vector<std::pair<std::vector<std::byte>, Regions>> messages_;
  Channels channels_;  // the children's, and then the parent's
};

inline std::string nameOfNode(int rank) { return "node " + std::to_string(rank); }

}  // namespace braid::collnet
