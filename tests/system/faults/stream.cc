#include "tests/system/faults/stream.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <random>
#include <sstream>
#include <utility>

#include "tests/fixtures/support/comm.h"

namespace braid::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kWindow = 8;  // as NCCL's
constexpr useconds_t kNap = 1000;

}  // namespace

struct Stream::Board {
  struct Notes {
    std::atomic<Result> error{Result::kSuccess};
    std::atomic<size_t> logBytes{0};
    std::array<char, 4 << 20> log;
  };

  std::atomic<bool> ending{false};
  std::atomic<uint64_t> total{UINT64_MAX};  // of messages, once the sender knows
  std::atomic<uint64_t> messages{0};
  std::atomic<uint64_t> bytes{0};
  std::atomic<Clock::duration> longestGap{};
  std::array<Notes, 2> notes;
};

class Stream::End {
 public:
  End(Board& board, int host, size_t messageBytes)
      : board_(board), notes_(board.notes[host]), messageBytes_(messageBytes) {}

  void send(const Channel& parent) {
    Sender sender(net_, connectThrough(net_, parent, 0));
    const Piece memory = sender.allocate(kWindow * kMaxBytes);
    const auto post = [&](uint64_t number, void*& request) {
      const Piece piece = slotIn(memory, number).part(0, sizeOf(number)).fill(number);
      return net_->isend(sender.get(), piece.data, piece.size, 0, piece.mhandle, nullptr, &request);
    };
    const auto land = [&](uint64_t number, int /*size*/) {
      if (board_.ending && board_.total == UINT64_MAX) board_.total = number + 4 * kWindow;
      slotIn(memory, number).part(0, sizeOf(number)).fill(~number);  // a late read would show
    };
    if (run(post, land)) sender.close();
  }

  void receive(const Channel& parent) {
    Receiver receiver(net_, acceptThrough(net_, parent, 0));
    const Piece memory = receiver.allocate(kWindow * kMaxBytes);
    const auto post = [&](uint64_t number, void*& request) {
      Piece piece = slotIn(memory, number);
      void* data = piece.data;
      int tag = 0;
      return net_->irecv(receiver.get(), 1, &data, &piece.size, &tag, &piece.mhandle, nullptr, &request);
    };
    Clock::time_point last = Clock::now();
    run(post, [&](uint64_t number, int size) {
      EXPECT(static_cast<size_t>(size) == sizeOf(number) &&
             slotIn(memory, number).part(0, size).holds(number));
      const Clock::time_point now = Clock::now();
      board_.longestGap = std::max(board_.longestGap.load(), now - std::exchange(last, now));
      board_.bytes += size;
      ++board_.messages;
    });
  }

 private:
  static Piece slotIn(const Piece& memory, uint64_t number) {
    return memory.part(number % kWindow * kMaxBytes, kMaxBytes);
  }

  // A third each are tiny, eager on TCP, and mostly cut into chunks.
  size_t sizeOf(uint64_t number) const {
    std::minstd_rand random(number * 2654435761U + 1);
    random.discard(2);
    const size_t maximum = std::array<size_t, 3>{256, 64 << 10, kMaxBytes}[random() % 3];
    return messageBytes_ != kMixedSizes ? messageBytes_ : random() % (maximum + 1);
  }

  // False if the connection has failed.
  template <class Post, class Land>
  bool run(Post post, Land land) {
    std::deque<void*> open;
    Result result = Result::kSuccess;
    uint64_t landed = 0;
    while (result == Result::kSuccess && landed < board_.total) {
      if (const uint64_t next = landed + open.size(); open.size() < kWindow && next < board_.total) {
        result = post(next, open.emplace_back());
        EXPECT(result != Result::kSuccess || open.back() != nullptr);
        continue;
      }
      int done = 0;
      int size = 0;
      result = net_->test(open.front(), &done, &size);
      if (done != 0) {
        open.pop_front();
        land(landed++, size);
      } else {
        usleep(kNap);
      }
      if (Clock::now() - published_ > 50ms) publishLog();
    }
    if (result != Result::kSuccess) {
      void* later = nullptr;
      int done = 0;
      EXPECT(post(landed + open.size(), later) == result || net_->test(later, &done, nullptr) == result);
    }
    publishLog();
    notes_.error = result;
    return result == Result::kSuccess;
  }

  void publishLog() {
    const size_t known = notes_.logBytes;
    notes_.logBytes += pluginLog().copy(notes_.log.data() + known, notes_.log.size() - known, known);
    published_ = Clock::now();
  }

  Board& board_;
  Board::Notes& notes_;
  const size_t messageBytes_;
  const Net net_;
  Clock::time_point published_;
};

Stream::Stream(const Testbed& bed, size_t messageBytes) {
  void* shared = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  EXPECT(shared != MAP_FAILED);
  board_ = new (shared) Board;
  for (const int host : {kNear, kFar}) {
    ends_[host].emplace([&](const Channel& parent) {
      alarm(0);
      bed.enter(host);
      End end(*board_, host, messageBytes);
      host == kNear ? end.send(parent) : end.receive(parent);
      parent.hear();  // a process that ends would refuse its peer's calls
    });
  }
  ends_[kNear]->tell(ends_[kFar]->hear());
  awaitFlow();
}

Stream::~Stream() {
  if (std::uncaught_exceptions() > 0)
    std::fprintf(stderr, "The sender's log:\n%sThe receiver's log:\n%s", log(kNear).c_str(),
                 log(kFar).c_str());
  munmap(board_, sizeof(Board));
}

uint64_t Stream::bytes() const { return board_->bytes; }

Stream::Seconds Stream::takeLongestGap() { return board_->longestGap.exchange({}); }

bool Stream::warned(int host, const std::string& text) const {
  std::istringstream lines(log(host));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("WARN") && line.find(text) != std::string::npos) return true;
  }
  return false;
}

std::string Stream::log(int host) const {
  return {board_->notes[host].log.data(), board_->notes[host].logBytes};
}

Result Stream::error(int host) const { return board_->notes[host].error; }

void Stream::awaitFlow() const {
  const uint64_t wanted = board_->messages + 2 * kWindow;
  awaitIdly([&] {
    EXPECT(error(kNear) == Result::kSuccess && error(kFar) == Result::kSuccess);
    EXPECT(!ends_[kNear]->hasNews() && !ends_[kFar]->hasNews());
    return board_->messages >= wanted;
  });
}

void Stream::awaitWarning(int host, const std::string& text) const {
  awaitIdly([&] { return warned(host, text); }, ("the warning '" + text + "'").c_str(), 0);
}

void Stream::finish() {
  awaitFlow();
  board_->ending = true;
  awaitIdly([&] { return board_->messages == board_->total; });
  for (std::optional<Child>& end : ends_) {
    end->tell();
    end->join();
  }
  EXPECT(error(kNear) == Result::kSuccess && error(kFar) == Result::kSuccess);
}

}  // namespace braid::test
