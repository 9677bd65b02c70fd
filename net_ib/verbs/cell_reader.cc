#include "net_ib/verbs/cell_reader.h"

#include "plugin/base/util/bytes.h"
#include "plugin/base/util/ordered_copy.h"
#include "plugin/base/util/text.h"
#include "plugin/codec/stage.h"

namespace braid::verbs {

Status CellReader::read(std::span<const std::byte> records, LaneSink& sink) {
  for (Record record{}; !records.empty();) {
    const bool whole = takeFrom(records, record);
    const uint32_t payloadBytes = record.hasPayload() ? record.size : 0;
    if (!whole || payloadBytes > records.size())
      return malformed("an RDMA message that ends inside a record");
    BRAID_TRY(deliver(record, records.data(), sink));
    records = records.subspan(std::min<size_t>(padded(payloadBytes), records.size()));
  }
  return {};
}

Status CellReader::deliver(const Record& record, const std::byte* payload, LaneSink& sink) {
  switch (record.kind) {
    case Record::Kind::kPacket: {
      auto place = sink.placePacket(record.label, record.size);
      BRAID_TRY(place.status());
      copyInOrder(*place, payload, record.size);
      return sink.packetLanded(record.label, record.size);
    }
    case Record::Kind::kStaged:
    case Record::Kind::kWritten:
    case Record::Kind::kCompressed:
      return deliverPart(record, payload, sink);
    case Record::Kind::kScratch:
      peersScratch = std::bit_cast<Window>(record.label);
      return {};
    case Record::Kind::kRing:
      peersRing = std::bit_cast<Window>(record.label);
      return {};
    case Record::Kind::kWantsPieceBuffer:
      wantsPieceBuffer = true;
      return {};
  }
  return malformed(format("an RDMA record of kind %u", static_cast<unsigned>(record.kind)));
}

Status CellReader::deliverPart(const Record& record, const std::byte* payload, LaneSink& sink) {
  const auto part = std::bit_cast<Part>(record.label);
  if (part.claimedBytes > 0) BRAID_TRY(sink.claimed(record.slot, part.claimedBytes));
  if (record.kind != Record::Kind::kWritten) {
    const bool isStaged = record.kind == Record::Kind::kStaged;
    std::byte* place =
        staged_ || !isStaged ? sink.locateChunk(record.slot, part.offset, record.size) : nullptr;
    if (place == nullptr) return malformed("no grant covers a part of a chunk");
    if (isStaged) {
      copyInOrder(place, payload, record.size);
    } else {
      BRAID_TRY(decompress(part, {place, record.size}));
    }
  }
  return sink.chunkLanded(record.slot, record.size);
}

Status CellReader::decompress(const Part& part, std::span<std::byte> place) {
  if (pieceBuffer == nullptr || place.size() > codec::kPieceBytes || part.codedBytes >= place.size())
    return malformed("a compressed piece that was not offered room");
  return codec::decodePiece({part.codedBytes, part.checksum}, pieceBuffer + pieces_++ % kCells * kPlaceBytes,
                            place, counters);
}

}  // namespace braid::verbs
