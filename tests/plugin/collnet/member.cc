#include "tests/plugin/collnet/member.h"

#include <dlfcn.h>

#include <mutex>

namespace braid::test {
namespace {

std::vector<std::string> reducerCommand(const TemporaryFile& secret,
                                        const std::vector<std::string>& options) {
  // setpriv ends it even if the test is killed.
  std::vector<std::string> words{
      "setpriv",     "--pdeathsig",   "KILL",       testSetting("BRAID_TEST_COMMAND"), "reducer", "--listen",
      "127.0.0.1:0", "--secret-file", secret.path()};
  words.insert(words.end(), options.begin(), options.end());
  return words;
}

}  // namespace

const void* collNetSymbol(int version) {
  static void* const library = openPlugin();
  const void* table = dlsym(library, ("ncclCollNetPlugin_v" + std::to_string(version)).c_str());
  EXPECT(table != nullptr);
  return table;
}

Member::Member(int rank) : table_(static_cast<const nccl::CollNetV12*>(collNetSymbol(12))), rank_(rank) {
  EXPECT(table_->init(&context_, 1, logger) == Result::kSuccess);
  EXPECT(table_->listen(context_, 0, listener_.handle.data(), &listener_.comm) == Result::kSuccess);
}

Member::~Member() {
  close();
  table_->finalize(context_);
}

Result Member::connect(std::string handles) {
  std::vector<void*> pointers;
  for (size_t at = 0; at < handles.size(); at += nccl::kHandleBytes) pointers.push_back(&handles[at]);
  comm_ = &comm_;
  const Result verdict =
      table_->connect(pointers.data(), static_cast<int>(pointers.size()), rank_, listener_.comm, &comm_);
  EXPECT((verdict == Result::kSuccess) == (comm_ != nullptr));
  if (comm_ != nullptr) EXPECT(table_->closeListen(listener_.comm) == Result::kSuccess);
  return verdict;
}

// In the order of an abort.
void Member::close() {
  for (const Posted& posted : posted_) table_->deregMr(comm_, posted.mhandle);
  posted_.clear();
  table_->closeColl(std::exchange(comm_, nullptr));
}

Member::Posted& Member::post(const Exercise& exercise) {
  Posted& posted = posted_.emplace_back(Posted{&exercise, exercise.deskOf(rank_)});
  Bytes& memory = posted.desk.memory;
  void*& mhandle = posted.mhandle;
  EXPECT(table_->regMr(comm_, memory.data(), memory.size(), nccl::kPtrHost, &mhandle) == Result::kSuccess);
  const auto& [collective, type, op, unused, bytesPerRank, offset, bytes] = exercise.operation();
  void* input = &memory[posted.desk.input];
  void* output = &memory[posted.desk.output];
  nccl::PartV9 part{mhandle, collective == Collective::kAllGather ? output : input, bytes};
  Result result{};
  if (collective == Collective::kAllReduce) {
    result = table_->iallreduce(comm_, input, output, bytes / bytesOf(type), static_cast<int>(type),
                                static_cast<int>(op), mhandle, mhandle, &posted.request);
  } else if (collective == Collective::kAllGather) {
    result =
        table_->iallgather(comm_, input, 1, &part, bytesPerRank, offset, bytes, mhandle, &posted.request);
  } else {
    result = table_->ireducescatter(comm_, 1, &part, output, bytesPerRank, offset, bytes,
                                    static_cast<int>(type), static_cast<int>(op), mhandle, &posted.request);
  }
  EXPECT(result == Result::kSuccess && posted.request != nullptr);
  return posted;
}

Result Member::finish(Posted& posted) {
  Result result{};
  int bytes = -1;
  await([&] {
    int done = 7;
    result = table_->test(posted.request, &done, &bytes);
    return result != Result::kSuccess || done != 0;
  });
  if (result != Result::kSuccess) return result;
  const Operation& operation = posted.exercise->operation();
  EXPECT(static_cast<size_t>(bytes) == operation.bytes);
  if (!posted.exercise->solvedAt(rank_, posted.desk))
    throw std::runtime_error("node " + std::to_string(rank_) + " has a wrong result of " + operation.text());
  EXPECT(table_->deregMr(comm_, posted.mhandle) == Result::kSuccess);
  posted_.remove_if([&](const Posted& other) { return &other == &posted; });
  return result;
}

void inParallel(int count, const std::function<void(int)>& body) {
  std::mutex mutex;
  std::string failures;
  std::vector<std::thread> threads(count);
  for (int index = 0; index < count; ++index) {
    threads[index] = std::thread([&, index] {
      try {
        body(index);
      } catch (const std::exception& error) {
        const std::lock_guard lock(mutex);
        failures.append(error.what()).append("\n");
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  if (!failures.empty()) throw std::runtime_error(failures);
}

void runGroup(int members, const std::function<void(Member&)>& body) {
  std::vector<std::unique_ptr<Member>> group;
  std::string handles;
  for (int rank = 0; rank < members; ++rank)
    handles += group.emplace_back(std::make_unique<Member>(rank))->handle();
  inParallel(members, [&](int rank) {
    const std::unique_ptr<Member> member = std::move(group[rank]);  // closes when it is through, as in NCCL
    EXPECT(member->connect(handles) == Result::kSuccess);
    body(*member);
  });
}

ProcessGroup::ProcessGroup(int members, const Body& body, const std::function<void(int)>& prepare) {
  std::string handles;
  for (int rank = 0; rank < members; ++rank) {
    children_.push_back(std::make_unique<Child>([&](const Channel& parent) {
      if (prepare) prepare(rank);
      Member member(rank);
      parent.tell(member.handle());
      body(member, member.connect(parent.hear()), parent);
    }));
    handles += children_.back()->hear();
  }
  for (const auto& child : children_) child->tell(handles);
}

void ProcessGroup::join() {
  for (const auto& child : children_) {
    if (child->pid() > 0) child->join();
  }
}

TemporaryFile::TemporaryFile(const std::string& contents) : path_(P_tmpdir "/braid-test-XXXXXX") {
  const int file = mkstemp(path_.data());
  EXPECT(write(file, contents.data(), contents.size()) == std::ssize(contents));
  ::close(file);
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

Reducer::Reducer(const TemporaryFile& secret, const std::vector<std::string>& options)
    : RunningCommand(reducerCommand(secret, options)) {
  const std::string announcement = "\nlistening on ";
  awaitLine(announcement);
  const std::string log = errSoFar();
  const size_t start = log.find(announcement) + announcement.size();
  address_ = log.substr(start, log.find('\n', start) - start);
}

void Reducer::awaitLine(const std::string& text) const {
  try {
    await([&] {
      std::this_thread::sleep_for(2ms);
      return errSoFar().find(text) != std::string::npos;
    });
  } catch (const std::runtime_error&) {
    throw std::runtime_error("the reducer did not say '" + text + "', but:\n" + errSoFar());
  }
}

Mode::Mode(int reducers, const std::vector<std::string>& options) {
  std::string list;
  for (int index = 0; index < reducers; ++index)
    list += reducers_.emplace_back(std::make_unique<Reducer>(secret_, options))->address() + ",";
  setenv("NCCL_COLLNET_ENABLE", "1", 1);
  setenv("NCCL_BRAID_REDUCERS", list.c_str(), 1);
  setenv("NCCL_BRAID_REDUCER_SECRET_FILE", secret_.path().c_str(), 1);
}

void inBothModes(const std::function<void(bool)>& body) {
  for (const int reducers : {0, 3}) {
    Child([&](const Channel&) {
      const Mode mode(reducers);
      body(reducers > 0);
    }).join();
  }
}

}  // namespace braid::test
