#pragma once

#include <optional>

#include "net_ib/verbs/cells.h"

namespace braid::verbs {

// Hands the records of a lane's cells to its sink.
class CellReader {
 public:
  explicit CellReader(bool staged = false) : staged_(staged) {}

  // `records` is what follows the cell's header.
  Status read(std::span<const std::byte> records, LaneSink& sink);

  // What the sender has told.
  std::optional<Window> peersScratch;
  std::optional<Window> peersRing;
  bool wantsPieceBuffer = false;

  const std::byte* pieceBuffer = nullptr;
  WireCounters* counters = nullptr;

 private:
  Status deliver(const Record& record, const std::byte* payload, LaneSink& sink);
  Status deliverPart(const Record& record, const std::byte* payload, LaneSink& sink);
  Status decompress(const Part& part, std::span<std::byte> place);

  bool staged_;
  uint32_t pieces_ = 0;
};

}  // namespace braid::verbs
