#include "tools/reducer/command.h"

#include <CLI/CLI.hpp>

#include "tools/common/byte_size.h"
#include "tools/reducer/run.h"

namespace braid::tools {
namespace {

Endpoint parseListenAddress(const std::string& text) {
  const auto parsed = HostAndPort::parse(text);
  const auto address = parsed ? IpAddress::parse(parsed->host) : std::nullopt;
  if (!address) {
    throw CLI::ValidationError("--listen",
                               "write an address of this host and a port, such as 10.0.0.9:7420, "
                               "[fd00::9]:7420 or 0.0.0.0:7420");
  }
  return {*address, parsed->port};
}

size_t parseMemory(const std::string& text) {
  try {
    if (const size_t bytes = parseByteSize(text); bytes >= reducer::minMemoryBytes()) return bytes;
  } catch (const std::invalid_argument& error) {
    throw CLI::ValidationError("--memory", error.what());
  }
  throw CLI::ValidationError("--memory", "too little for any group; write a size such as 512M or 8G");
}

}  // namespace

void addReducerCommand(CLI::App& app) {
  CLI::App* command = app.add_subcommand("reducer", "Run a reduction server for CollNet");
  const auto options = std::make_shared<reducer::Options>();
  command
      ->add_option_function<std::string>(
          "--listen", [options](const std::string& text) { options->listen = parseListenAddress(text); },
          "The address that the job's ranks connect to; port 0 takes any free one")
      ->type_name("ADDRESS:PORT")
      ->required();
  command->add_option("--secret-file", options->secretFile, "A file with the secret that the ranks must know")
      ->type_name("PATH")
      ->required();
  command
      ->add_option_function<std::string>(
          "--memory", [options](const std::string& text) { options->memoryBytes = parseMemory(text); },
          "Memory for the buffers of all groups of ranks; a group that does not fit is refused")
      ->type_name("SIZE")
      ->default_str("4G");
  command->add_flag("--verbose", options->verbose, "Also print each connection's details");
  command->footer(
      "Examples:\n  (umask 077; head -c 32 /dev/urandom | base64 > secret)   # the job needs a copy\n"
      "  braid reducer --listen 10.0.0.9:7420 --secret-file secret");
  command->callback([options] {
    if (const Status status = reducer::run(*options); !status.ok())
      throw std::runtime_error(status.message());
  });
}

}  // namespace braid::tools
