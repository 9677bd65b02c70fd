#include "plugin/core/wire/hello.h"

#include <unistd.h>

#include "plugin/base/util/bytes.h"
#include "plugin/base/util/text.h"

namespace braid {
namespace {

constexpr size_t kMaxTextBytes = 640;

struct HelloPrefix {
  Signature signature;
  uint32_t bytes = 0;  // of the whole hello
};

class HelloEncoder {
 public:
  template <class... T>
  void values(const T&... value) {
    (append(std::as_bytes(std::span(&value, 1))), ...);
  }
  void text(const std::string& words) {
    const auto size = static_cast<uint16_t>(std::min(words.size(), kMaxTextBytes));
    values(size);
    append(std::as_bytes(std::span(words).first(size)));
  }

  std::vector<std::byte> bytes;

 private:
  void append(std::span<const std::byte> more) { bytes.insert(bytes.end(), more.begin(), more.end()); }
};

class HelloDecoder {
 public:
  explicit HelloDecoder(std::span<const std::byte> bytes) : rest_(bytes) {}

  template <class... T>
  void values(T&... value) {
    whole = whole && (takeFrom(rest_, value) && ...);
  }
  void text(std::string& words) {
    uint16_t size = 0;
    values(size);
    whole = whole && size <= rest_.size();
    if (!whole) return;
    words = printable({reinterpret_cast<const char*>(rest_.data()), size});
    rest_ = rest_.subspan(size);
  }

  bool whole = true;

 private:
  std::span<const std::byte> rest_;
};

struct FlatFailure {
  Blame blame{};  // 0 for none
  Code code{};
  std::string message;
};

// The one statement of the layout, for both directions.
template <class Coder, class SomeHello, class SomeFailure>
void codeHello(Coder& coder, SomeHello& hello, SomeFailure& failure) {
  coder.values(hello.kind, hello.token, hello.caller, hello.fabric, hello.role, hello.bulkIndex, hello.rail,
               hello.condition, hello.epoch, hello.landed, hello.controlSocket, hello.returnLane, hello.offer,
               hello.tuner.digest, failure.blame, failure.code, hello.railList.count, hello.railList.members);
  for (size_t rail = 0; rail < std::min<size_t>(hello.railList.count, kMaxRails); ++rail)
    coder.values(hello.railList.rails[rail]);
  coder.text(hello.name);
  coder.text(hello.rank);
  coder.text(hello.tuner.summary);
  coder.text(failure.message);
}

Status notBraid() {
  return {Blame::kPeer, "it does not speak this version of Braid's protocol", Code::kRefused};
}

}  // namespace

static_assert(std::has_unique_object_representations_v<RailList::Entry>);

RailList RailList::of(std::span<const Entry> entries, size_t members) {
  RailList railList{static_cast<uint8_t>(entries.size()), static_cast<uint8_t>(members)};
  std::ranges::copy(entries, railList.rails.begin());
  return railList;
}

bool RailList::isSound() const {
  return members > 0 && members <= std::min<size_t>(count, kMaxMembers) && count <= rails.size() &&
         std::ranges::all_of(rails, [](const Entry& entry) {
           return std::ranges::all_of(entry.listenAddresses, &ListenAddress::isSound);
         });
}

bool RailList::has(const Fabric& fabric) const {
  return std::ranges::count(std::span(rails).first(count), fabric, &Entry::fabric) != 0;
}

std::vector<std::byte> Hello::encode() const {
  const FlatFailure flat =
      failure.ok() ? FlatFailure() : FlatFailure{failure.blame(), failure.code(), failure.message()};
  HelloEncoder encoder;
  encoder.bytes.reserve(kMinBytes);
  encoder.values(HelloPrefix());
  codeHello(encoder, *this, flat);
  encoder.bytes.resize(std::max(encoder.bytes.size(), kMinBytes));
  put(encoder.bytes.data(), HelloPrefix{.bytes = static_cast<uint32_t>(encoder.bytes.size())});
  return std::move(encoder.bytes);
}

Status HelloReader::take(size_t bytes) {
  filled_ += bytes;
  const Signature ours;
  if (std::memcmp(bytes_.data(), &ours, std::min(filled_, sizeof ours)) != 0) return notBraid();
  if (filled_ < bytes_.size()) return {};

  HelloPrefix prefix;
  std::memcpy(&prefix, bytes_.data(), sizeof prefix);
  if (prefix.bytes < Hello::kMinBytes || prefix.bytes > Hello::kMaxBytes) return notBraid();
  bytes_.resize(prefix.bytes);
  if (filled_ < bytes_.size()) return {};

  Hello hello;
  FlatFailure flat;
  HelloDecoder decoder{std::span(bytes_).subspan(sizeof prefix)};
  codeHello(decoder, hello, flat);
  if (!decoder.whole) return notBraid();
  if (flat.blame != Blame{})
    hello.failure = {wire::checkedBlame(flat.blame), "the peer reports: " + flat.message, flat.code};
  hello_ = std::move(hello);
  return {};
}

std::string processName() { return format("%s (pid %d)", hostName().c_str(), getpid()); }

}  // namespace braid
