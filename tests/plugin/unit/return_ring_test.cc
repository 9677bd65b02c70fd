// The ring into which an RDMA receiver writes its reports.
#include "net_ib/verbs/return_ring.h"

#include <cstring>
#include <numeric>
#include <random>

#include "tests/fixtures/support/catch.h"

namespace braid::verbs {

TEST_CASE("a ring's entry shows only when whole, in whatever order its bytes land, lap after lap") {
  constexpr LaneRole kRole = LaneRole::kMessages;
  std::vector<std::byte> built(ringRoom(kRole));
  std::vector<std::byte> landed(ringRoom(kRole));
  RingWriter writer(built.data(), kRole);
  RingReader reader(landed.data(), kRole);
  std::mt19937 random(1);
  for (uint32_t number = 0; number < 400; ++number) {
    std::vector<std::byte> payload(number % 8 == 0 ? random() % (kMaxControlBytes + 1) : 32);
    for (std::byte& byte : payload) byte = static_cast<std::byte>(random());
    const auto size = static_cast<uint16_t>(payload.size());
    const auto range =
        writer.add({.kind = RingEntry::Kind::kPacket, .size = size, .label = {number}}, payload.data())
            .value();
    std::vector<uint32_t> places(range.size);
    std::iota(places.begin(), places.end(), range.offset);
    std::erase_if(places, [&](uint32_t place) { return landed[place] == built[place]; });
    std::ranges::shuffle(places, random);
    bool early = false;
    for (const uint32_t place : places) {
      early |= reader.next() != nullptr;
      landed[place] = built[place];
    }
    const RingEntry* entry = reader.next();
    REQUIRE((!early && entry != nullptr && entry->label[0] == number && entry->size == size));
    REQUIRE(std::equal(payload.begin(), payload.end(), reader.payload()));
    REQUIRE(writer.creditsArrived(reader.takeCredits(1)));
  }
}

TEST_CASE("a ring is never written beyond what has been read, and takes no false credit") {
  constexpr LaneRole kRole = LaneRole::kBulk;
  std::vector<std::byte> ring(ringRoom(kRole));
  RingWriter writer(ring.data(), kRole);
  CHECK_FALSE(writer.creditsArrived(1));
  uint32_t entries = 0;
  while (writer.add({.kind = RingEntry::Kind::kCredits})) ++entries;
  CHECK(entries == ringBytes(kRole) / 64);
  CHECK_FALSE(writer.creditsArrived(kRingQuarters + 1));
  CHECK(writer.creditsArrived(1));
  CHECK(writer.add({.kind = RingEntry::Kind::kCredits}).value().offset == 0);
}

}  // namespace braid::verbs
