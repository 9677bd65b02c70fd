#include "net_ib/verbs/cell_reader.h"

#include "plugin/base/util/bytes.h"
#include "plugin/base/util/ordered_copy.h"
#include "plugin/base/util/text.h"

namespace braid::verbs {

Status CellReader::read(std::span<const std::byte> records, LaneSink& sink) {
  for (Record record{}; !records.empty();) {
    const bool whole = takeFrom(records, record);
    const uint32_t payloadBytes = record.kind == Record::Kind::kWritten ? 0 : record.size;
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
    case Record::Kind::kStaged: {
      std::byte* place = staged_ ? sink.locateChunk(record.slot, record.label[0], record.size) : nullptr;
      if (place == nullptr) return malformed("no grant covers a staged chunk");
      copyInOrder(place, payload, record.size);
      return sink.chunkLanded(record.slot, record.size);
    }
    case Record::Kind::kWritten:
      return sink.chunkLanded(record.slot, record.size);
    case Record::Kind::kScratch:
      peersScratch = std::bit_cast<Window>(record.label);
      return {};
  }
  return malformed(format("an RDMA record of kind %u", static_cast<unsigned>(record.kind)));
}

}  // namespace braid::verbs
