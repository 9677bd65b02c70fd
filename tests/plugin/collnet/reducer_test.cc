// `braid reducer`: whom it admits, what it holds, and its command line.
#include "plugin/base/net/tcp.h"
#include "plugin/base/util/text.h"
#include "plugin/collnet/bootstrap/admission.h"
#include "plugin/collnet/stream.h"
#include "tests/fixtures/support/isolated.h"
#include "tests/plugin/collnet/member.h"

namespace braid::test {
namespace {

using collnet::AuthTranscript;
using collnet::Decision;

template <class Step>
void complete(Step step) {
  await([&] {
    auto done = step();
    EXPECT(done.ok());
    return *done;
  });
}

collnet::Dialogue call(const Reducer& reducer) {
  const auto address = HostAndPort::parse(reducer.address());
  auto socket = tcp::connect({}, {*IpAddress::parse(address->host), address->port}, {});
  EXPECT(socket.ok());
  collnet::Dialogue dialogue(std::move(*socket));
  complete([&] { return dialogue.hear(dialogue.transcript().challenge); });
  return dialogue;
}

collnet::Secret secretIn(const std::string& contents) {
  auto secret = collnet::Secret::read(TemporaryFile(contents).path());
  EXPECT(secret.ok());
  return *secret;
}

// Without `prove`, the application goes as it is.
const Decision& submit(collnet::Dialogue& dialogue, const collnet::Application& application,
                       bool prove = true) {
  AuthTranscript& transcript = dialogue.transcript();
  transcript.application = application;
  if (prove) transcript.application.proof = secretIn(kSecret).proveApplication(transcript);
  complete([&] { return dialogue.say(transcript.application); });
  complete([&] { return dialogue.hear(transcript.decision); });
  return transcript.decision;
}

collnet::Application applicationFrom(const Listener& listener, uint32_t workers) {
  return {.group = collnet::sha256(std::as_bytes(std::span(listener.handle))),
          .workers = workers,
          .reducers = 1,
          .address = std::bit_cast<collnet::Address>(listener.handle)};
}

void expectService() {
  const Exercise exercise(allReduce(1 << 20), 2);
  runGroup(2, [&](Member& member) { EXPECT(member.run(exercise) == Result::kSuccess); });
}

std::string hexOf(const collnet::Digest& digest) {
  std::string text;
  for (const std::byte byte : digest) text += format("%02x", std::to_integer<int>(byte));
  return text;
}

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

// One line for each of its TCP sockets that `ss` shows with these options.
std::vector<std::string> socketsOf(const Reducer& reducer, const char* options) {
  std::vector<std::string> lines = split(runCommand({"ss", "-Htnp", options}).out, '\n');
  std::erase_if(lines, [&](const std::string& line) { return !has(line, format("pid=%d,", reducer.pid())); });
  return lines;
}

}  // namespace

ISOLATED_TEST("SHA-256 and HMAC give the values of FIPS 180-4 and RFC 4231", "[reducer]") {
  const auto bytes = [](const std::string& text) { return std::as_bytes(std::span(text)); };
  EXPECT(hexOf(collnet::sha256(bytes("abc"))) ==
         "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT(hexOf(collnet::sha256(bytes("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"))) ==
         "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  EXPECT(hexOf(collnet::hmac(bytes("Jefe"), bytes("what do ya want for nothing?"))) ==
         "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  EXPECT(hexOf(collnet::hmac(bytes(std::string(131, '\xaa')),
                             bytes("Test Using Larger Than Block-Size Key - Hash Key First"))) ==
         "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
}

ISOLATED_TEST("a secret reads the same however it was saved, and a poor one is refused", "[reducer]") {
  const std::string secret = kSecret;
  std::string utf16 = "\xff\xfe";
  for (const char letter : secret + "\r\n") utf16 += {letter, '\0'};
  const collnet::Digest proof = secretIn(secret).proveApplication({});
  for (const std::string& saved : {secret + "\n", " " + secret + "\r\n\r\n", "\xef\xbb\xbf" + secret, utf16})
    EXPECT(secretIn(saved).proveApplication({}) == proof);
  EXPECT(secretIn(secret + "!").proveApplication({}) != proof);
  for (const std::string& poor : {std::string(), std::string("too short\n"), std::string(5000, 'x')})
    EXPECT(has(collnet::Secret::read(TemporaryFile(poor).path()).status().message(), "16 to 4096 bytes"));
}

ISOLATED_TEST("the secret stays off the wire and out of the log, and an admission cannot be replayed",
              "[reducer]") {
  Mode mode(1);
  Reducer& reducer = mode.reducer(0);
  const Net net;
  collnet::Dialogue first = call(reducer);
  EXPECT(submit(first, applicationFrom(net.listen(), 2)).verdict == Decision::Verdict::kAdmitted);
  const AuthTranscript& heard = first.transcript();
  EXPECT(heard.decision.proof == secretIn(kSecret).proveDecision(heard));
  EXPECT(!has({reinterpret_cast<const char*>(&heard), sizeof heard}, "sesame"));

  collnet::Dialogue replay = call(reducer);
  const Decision& refusal = submit(replay, heard.application, false);
  EXPECT(refusal.verdict == Decision::Verdict::kWrongSecret && refusal.address == collnet::Address());
  first.socket().close();
  reducer.awaitLine("group 1 ended: node 0 at 127.0.0.1 gave up");
  EXPECT(!has(reducer.errSoFar(), "sesame") && !logged("sesame"));
}

ISOLATED_TEST("applications that make no sense are refused, and silent callers hold nobody up", "[reducer]") {
  Mode mode(1);
  const Net net;
  const collnet::Application good = applicationFrom(net.listen(), 2);
  const collnet::Dialogue silent = call(mode.reducer(0));
  collnet::Dialogue admitted = call(mode.reducer(0));
  EXPECT(submit(admitted, good).verdict == Decision::Verdict::kAdmitted);
  for (const auto& [workers, rank, reducers, index] :
       std::initializer_list<std::array<uint32_t, 4>>{{0, 0, 1, 0},
                                                      {2, 2, 1, 0},
                                                      {1U << 31, 1, 1, 0},
                                                      {2, 1, 0, 0},
                                                      {2, 1, 1, 1},
                                                      {2, 1, 1U << 31, 1},
                                                      {3, 2, 1, 0},
                                                      {2, 0, 1, 0}}) {
    collnet::Dialogue dialogue = call(mode.reducer(0));
    const Decision& decision =
        submit(dialogue, {{}, good.group, workers, rank, reducers, index, good.address});
    EXPECT(decision.verdict == Decision::Verdict::kRefused && decision.reason[0] != '\0');
  }
  expectService();
}

ISOLATED_TEST("a malformed record ends its own group only", "[reducer]") {
  Mode mode(1);
  const Net net;
  Operation unknownType = allReduce(64);
  unknownType.type = DataType{200};
  const std::tuple<collnet::Record, size_t, const char*> cases[] = {
      {{allReduce(64), 0, 64}, 39, "ends within a record"},
      {{allReduce(64), 0, 64}, 100, "ends within a record"},
      {{allReduce(64), 0, 60}, 100, "another piece"},
      {{allReduce(64), 0, UINT32_MAX}, 40, "another piece"},
      {{allReduce(64), 1U << 30, 0}, 40, "a slice outside"},
      {{allReduce(size_t{1} << 40), 0, 0}, 40, "over the limit"},
      {{allGather(size_t{1} << 60, 0, 64), 0, 0}, 40, "beyond the blocks"},
      {{unknownType, 0, 0}, 40, "not supported"}};
  int group = 0;
  for (const auto& [record, size, cause] : cases) {
    const Listener listener = net.listen();
    collnet::Dialogue dialogue = call(mode.reducer(0));
    void* sender =
        net.connect(std::bit_cast<HandleBytes>(submit(dialogue, applicationFrom(listener, 1)).address));
    void* receiver = net.accept(listener);
    std::array<collnet::Record, 3> bundle{record};
    void* request = nullptr;
    EXPECT(net->isend(sender, &bundle, size, 0, nullptr, nullptr, &request) == Result::kSuccess);
    int done = 0;
    await([&] { return net->test(request, &done, nullptr) != Result::kSuccess || done != 0; });
    const std::string ending = format("group %d ended: ", ++group);
    mode.reducer(0).awaitLine(ending);
    const std::string log = mode.reducer(0).errSoFar();
    EXPECT(has(log.substr(log.find(ending)), cause));
    net->closeSend(sender);
    net->closeRecv(receiver);
  }
  expectService();
}

ISOLATED_TEST("a frozen job holds up no other, and a dead one is freed", "[reducer][plain]") {
  Mode mode(1, {"--memory", "80M"});  // two groups of two
  Reducer& reducer = mode.reducer(0);
  const Exercise exercise(allReduce(8 << 20), 2);
  const auto serviceElsewhere = [] { Child([](const Channel&) { expectService(); }).join(); };
  serviceElsewhere();
  reducer.awaitLine("group 1 ended\n");

  const auto getStuck = [&](Member& member, Result verdict, const Channel& parent) {
    EXPECT(verdict == Result::kSuccess);
    parent.tell();
    if (member.rank() == 0) EXPECT(member.run(exercise) == Result::kRemoteError);
    if (member.rank() == 1) parent.hear();
  };
  ProcessGroup frozen(2, getStuck);
  frozen[1].hear();
  kill(frozen[1].pid(), SIGSTOP);
  serviceElsewhere();
  reducer.awaitLine("group 3 ended\n");

  ProcessGroup second(2, getStuck);
  second[1].hear();
  ProcessGroup(2, [](Member&, Result verdict, const Channel&) {
    EXPECT(verdict == Result::kInvalidUsage && logged("raise the reducer's --memory"));
  }).join();

  for (ProcessGroup* job : {&frozen, &second}) (*job)[1].kill();
  for (ProcessGroup* job : {&frozen, &second}) job->join();
  await([&] { return socketsOf(reducer, "--all").size() == 2; });  // its ports
  serviceElsewhere();
}

ISOLATED_TEST("a reducer listens only on the address that it was given", "[reducer][plain]") {
  Mode mode(1);
  expectService();
  const std::vector<std::string> ports = socketsOf(mode.reducer(0), "--listening");
  EXPECT(ports.size() == 2 && has(ports[0], " 127.0.0.1:") && has(ports[1], " 127.0.0.1:"));
}

ISOLATED_TEST("a wrong command line names the option and the cure", "[reducer][plain]") {
  Mode mode(1);
  const TemporaryFile secret(kSecret);
  const auto fails = [](int status, const std::string& cause, std::vector<std::string> words) {
    words.insert(words.begin(), {testSetting("BRAID_TEST_COMMAND"), "reducer"});
    const CommandResult result = runCommand(words);
    EXPECT(result.status == status && has(result.err, cause) && !has(result.err, "sesame"));
  };
  const std::string file = "--secret-file=" + secret.path();
  fails(2, "--listen is required", {file});
  fails(2, "--secret-file is required", {"--listen=127.0.0.1:0"});
  for (const std::string address : {"7420", "127.0.0.1", "127.0.0.1:70000", "localhost:1", "::1:7420"})
    fails(2, "such as 10.0.0.9:7420", {file, "--listen=" + address});
  fails(2, "too little", {file, "--listen=127.0.0.1:0", "--memory=4"});
  fails(2, "'lots'", {file, "--listen=127.0.0.1:0", "--memory=lots"});
  fails(1, "is in use", {file, "--listen=" + mode.reducer(0).address()});
  fails(1, "--secret-file: cannot read", {"--listen=127.0.0.1:0", "--secret-file", kSecret});
}

ISOLATED_TEST("reducers are listed as people write them", "[reducer]") {
  auto settings =
      parseSettings({{"NCCL_BRAID_REDUCERS", " Reducer-0.example:7420, 10.0.0.9:1,[FD00::9]:65535,"}});
  EXPECT(settings.ok() && settings->reducers.size() == 3);
  EXPECT(settings->reducers[0].text() == "reducer-0.example:7420" && settings->reducers[2].host == "fd00::9");
  for (const char* list :
       {"host", "host:", ":1", "host:0", "host:65536", "a:1 b:1", "a:1;b:1", "fd00::9:1", "[a]:1"})
    EXPECT(has(parseSettings({{"NCCL_BRAID_REDUCERS", list}}).status().message(), "write HOST:PORT"));
}

}  // namespace braid::test
