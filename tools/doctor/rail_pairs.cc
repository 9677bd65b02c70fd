#include "tools/doctor/rail_pairs.h"

#include <algorithm>

#include "plugin/base/net/address.h"

namespace braid::doctor {
namespace {

std::vector<Subnet> subnetsOf(const Checkup& host, const RailFacts& rail) {
  std::vector<Subnet> subnets;
  for (const std::string& address : addressesOf(host, rail)) {
    if (const auto subnet = Subnet::parse(address)) subnets.push_back(*subnet);
  }
  return subnets;
}

// The other host's rail of the same fabric that shares a subnet with this one; of several or none, by order.
const RailFacts* partnerOf(const RailFacts& rail, const Checkup& host, const Checkup& other) {
  const auto candidates = other.railsOn(rail.fabric);
  const size_t place = host.placeOf(rail);
  for (size_t step = 0; step < candidates.size(); ++step) {
    const RailFacts* candidate = candidates[(place + step) % candidates.size()];
    for (const Subnet& own : subnetsOf(host, rail)) {
      const auto isNear = [&](const Subnet& theirs) { return own.contains(theirs.address); };
      if (std::ranges::any_of(subnetsOf(other, *candidate), isNear)) return candidate;
    }
  }
  return candidates.empty() ? nullptr : candidates[place % candidates.size()];
}

}  // namespace

std::vector<std::string> addressesOf(const Checkup& host, const RailFacts& rail) {
  const auto nic = std::ranges::find(host.nics, rail.name, &NicFacts::name);
  return nic == host.nics.end() ? std::vector<std::string>{} : nic->addresses;
}

std::vector<RailPair> pairRails(const Checkup& leader, const Checkup& listener) {
  std::vector<RailPair> pairs;
  for (const RailFacts& rail : leader.rails) {
    if (const RailFacts* partner = partnerOf(rail, leader, listener)) pairs.push_back({&rail, partner});
  }
  for (const RailFacts& rail : listener.rails) {
    const RailFacts* partner = partnerOf(rail, listener, leader);
    const auto holdsRail = [&](const RailPair& pair) { return pair[1] == &rail; };
    if (partner != nullptr && std::ranges::none_of(pairs, holdsRail)) pairs.push_back({partner, &rail});
  }
  return pairs;
}

}  // namespace braid::doctor
