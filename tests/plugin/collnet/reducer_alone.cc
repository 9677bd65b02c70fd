// `braid reducer --listen 127.0.0.1:0 --secret-file PATH` without the rest of the command, which the builds
// with sanitizers have no time to compile.
#include <cstdio>

#include "tools/reducer/run.h"

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const braid::Status status =
      braid::tools::reducer::run({.listen = {*braid::IpAddress::parse("127.0.0.1")}, .secretFile = argv[5]});
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
