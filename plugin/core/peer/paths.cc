#include "plugin/core/peer/paths.h"

#include <algorithm>

namespace braid {
namespace {

constexpr size_t kMaxCrossings = 8;
constexpr size_t kMaxLastResorts = 4;

bool sameRoute(const Route& one, const Route& other) {
  return one.source.device == other.source.device && one.destination.address == other.destination.address;
}

bool sharesSubnet(const RailInfo& own, const RailList::Entry& theirs) {
  return own.subnet && own.subnet->contains(theirs.address);
}

class PathPlanner {
 public:
  PathPlanner(const Host& host, const Device& device, const RailList& peer)
      : host_(host), device_(device), peer_(peer) {}

  std::vector<Path> plan(const std::optional<Path>& first) {
    if (first) addFirst(*first);
    for (size_t turn = 0; turn < std::max<size_t>(device_.members, peer_.members); ++turn)
      addPair(turn % device_.members, partnerIn(turn), true);
    if (!paths_.empty() && !rides(0)) addOtherHandshakes();

    // Rails pair by subnet, and then by their order. Crossed pairs help when each end has lost a different
    // NIC.
    for (const bool wantsOrder : {true, false}) {
      forEachPair([&](size_t own, size_t theirs, bool inOrder) {
        if (sharesSubnet(own, theirs) &&
            (wantsOrder ? inOrder : !sharesSubnet(own, std::min<size_t>(own, peer_.count - 1))))
          addPair(own, theirs, false);
      });
    }
    forEachPair([&](size_t own, size_t theirs, bool inOrder) {
      if (inOrder) addPair(own, theirs, false);
    });
    const size_t maximum = paths_.size() + kMaxCrossings;
    forEachPair([&](size_t own, size_t theirs, bool /*inOrder*/) {
      if (paths_.size() < maximum) addPair(own, theirs, false);
    });
    addLastResorts();
    return std::move(paths_);
  }

 private:
  bool rides(size_t own) const { return device_.can(own).ridesHandshake; }
  const Fabric& fabricOf(size_t own) const { return device_.rail(own).info().fabric; }

  bool sharesSubnet(size_t own, size_t theirs) const {
    return braid::sharesSubnet(device_.rail(own).info(), peer_.rails[theirs]);
  }

  // The member of the peer's bond that this turn's own member pairs with.
  size_t partnerIn(size_t turn) const {
    const size_t first = turn % peer_.members;
    for (size_t step = 0; step < peer_.members; ++step) {
      if (const size_t theirs = (first + step) % peer_.members; sharesSubnet(turn % device_.members, theirs))
        return theirs;
    }
    return first;
  }

  std::vector<Route> routesOf(size_t own, size_t theirs) const {
    return planRoutes(host_, device_.rail(own).info().interface, peer_.rails[theirs].listenAddresses);
  }

  template <class Visit>
  void forEachPair(Visit visit) const {
    size_t ownPlace = 0;
    for (size_t own = 0; own < device_.rails.size(); ++own, ++ownPlace) {
      if (own > 0 && fabricOf(own) != fabricOf(own - 1)) ownPlace = 0;
      size_t theirPlace = 0;
      for (size_t theirs = 0; theirs < peer_.count; ++theirs) {
        if (peer_.rails[theirs].fabric == fabricOf(own)) visit(own, theirs, ownPlace == theirPlace++);
      }
    }
  }

  // Where the socket is the lane, the route says which NICs it really joins.
  void addFirst(Path path) {
    for (size_t theirs = peer_.count; rides(path.ownRail) && theirs-- > 0;) {
      const RailList::Entry& entry = peer_.rails[theirs];
      if (entry.fabric == fabricOf(path.ownRail) &&
          std::ranges::count(entry.listenAddresses, path.route.destination.address,
                             &ListenAddress::address) != 0) {
        path.peerRail = theirs;
      }
    }
    const bool isHome = path.ownRail == 0 && path.peerRail == 0;
    const size_t own = railOf(path.route, path.ownRail);
    bool isMember = isHome;
    for (size_t turn = 0; turn < std::max<size_t>(device_.members, peer_.members); ++turn)
      isMember |= own == turn % device_.members && path.peerRail == partnerIn(turn) &&
                  (!rides(own) || path.route.bound());
    add(path.route, path.ownRail, path.peerRail, isMember);
    homeIsSettled_ = isHome && rides(0);
  }

  size_t railOf(const Route& route, size_t intended) const {
    for (size_t rail = 0; rides(intended) && rail < device_.rails.size(); ++rail) {
      if (rides(rail) && host_.interfaces[device_.rail(rail).info().interface].name == route.source.device)
        return rail;
    }
    return intended;
  }

  void addPair(size_t own, size_t theirs, bool member) {
    if (fabricOf(own) != peer_.rails[theirs].fabric || (member && own + theirs == 0 && homeIsSettled_))
      return;
    if (isCabledElsewhere(host_.settings, device_.rail(own).info(), peer_, theirs)) return;
    if (const auto routes = routesOf(own, theirs); !routes.empty()) add(routes[0], own, theirs, member);
  }

  // An RDMA port may have no TCP route of its own.
  void addOtherHandshakes() {
    const std::vector<Path> known = paths_;
    for (const Path& path : known) {
      if (path.rank == Path::Rank::kMember) add(known[0].route, path.ownRail, path.peerRail, true);
    }
  }

  // Unbound sockets: for the data if some rail is TCP, and otherwise for the first pair's handshake.
  void addLastResorts() {
    size_t own = 0;
    while (own < device_.rails.size() && !rides(own)) ++own;
    const bool carriesData = own < device_.rails.size() && peer_.has(fabricOf(own));
    const size_t maximum = paths_.size() + kMaxLastResorts;
    for (size_t theirs = 0; theirs < peer_.count; ++theirs) {
      if (carriesData && peer_.rails[theirs].fabric != fabricOf(own)) continue;
      for (const Route& route : routesOf(0, theirs)) {
        if (route.bound() || paths_.size() >= maximum) continue;
        carriesData ? add(route, own, theirs, false) : add(route, 0, 0, true);
      }
    }
  }

  void add(const Route& route, size_t own, size_t theirs, bool member) {
    Path path{route, static_cast<uint8_t>(railOf(route, own)), static_cast<uint8_t>(theirs)};
    path.needsOwnLink = !rides(own) || route.bound();
    path.ownRailId = device_.rails[path.ownRail]->id();
    path.peerRailId = peer_.rails[theirs].id;
    if (!rides(own) && theirs < peer_.members) path.window = theirs;
    if (!member) path.rank = fabricOf(own) == fabricOf(0) ? Path::Rank::kStandby : Path::Rank::kFallback;

    const auto samePair = [&](const Path& other) {
      return other.peerRail == path.peerRail && (other.ownRail == path.ownRail || !path.needsOwnLink);
    };
    if (std::ranges::any_of(paths_, [&](const Path& other) {
          return samePair(other) && fabricOf(other.ownRail) == fabricOf(own) &&
                 (sameRoute(other.route, route) || (!rides(own) && !member));
        })) {
      return;
    }
    if (member) {
      const auto twin = std::ranges::find_if(
          paths_, [&](const Path& other) { return other.rank == Path::Rank::kMember && samePair(other); });
      path.strand = twin == paths_.end() ? strands_++ : twin->strand;
    }
    paths_.push_back(std::move(path));
  }

  const Host& host_;
  const Device& device_;
  const RailList& peer_;
  std::vector<Path> paths_;
  uint8_t strands_ = 0;
  bool homeIsSettled_ = false;
};

}  // namespace

std::string Path::text(const Device& device) const {
  const bool named = needsOwnLink || route.destination.address.isLoopback();
  return (named ? device.rail(ownRail).info().name : "any interface") + " to " +
         route.destination.address.text();
}

bool isCabledElsewhere(const Settings& settings, const RailInfo& own, const RailList& peer, size_t theirs) {
  const auto isNeighbour = [&](const RailList::Entry& entry) { return sharesSubnet(own, entry); };
  return settings.subnetAware == 1 && !isNeighbour(peer.rails[theirs]) &&
         std::ranges::any_of(std::span(peer.rails).first(peer.count), isNeighbour);
}

std::vector<Path> planPaths(const Host& host, const Device& device, const RailList& peer,
                            const std::optional<Path>& first) {
  return PathPlanner(host, device, peer).plan(first);
}

}  // namespace braid
