#include "tools/manual/command.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "tools/common/plain_help.h"

namespace braid::tools {
namespace {

constexpr const char* kPageHead = R"(.TH BRAID 1 "" "Braid )" BRAID_VERSION R"(" "User Commands"
.SH NAME
braid \- check, measure and tune the Braid network plugin for NCCL
.SH SYNOPSIS
.B braid
.I COMMAND
.RI [ OPTION ...]
.SH DESCRIPTION
Braid is a plugin that gives NCCL its network and its tuner.
A job uses it only if
.B NCCL_ENV_PLUGIN=braid
or
.B NCCL_NET_PLUGIN=braid
is set on every rank.
This command is for the people who run such jobs, and needs no GPU.
.SH COMMANDS
)";

constexpr const char* kPageFoot = R"(.SH ENVIRONMENT
.TP
.B NCCL_ENV_PLUGIN=braid
Turns Braid on, with the settings that this host needs. For NCCL 2.28.7 and later.
.TP
.B NCCL_NET_PLUGIN=braid
Makes any NCCL load the plugin.
.TP
.B NCCL_NET=Braid
Makes a failed load an error, where NCCL would fall back to its own network.
.TP
.BI NCCL_BRAID_ NAME
The plugin's settings, which docs/settings.md lists.
.TP
.B BRAID_NCCL
The NCCL that this command uses, unless an option names one.
.SH EXIT STATUS
0 for success, 1 for a failed run and 2 for a wrong command line.
.SH SEE ALSO
The whole manual is in share/doc/braid, under the folder that Braid is installed in.
)";

// Text that roff takes as it is.
std::string roff(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool startsLine = escaped.empty() || escaped.back() == '\n';
    if (startsLine && (letter == '.' || letter == '\'')) escaped += "\\&";
    if (letter == '-' || letter == '\\') escaped += '\\';
    escaped += letter == '\\' ? 'e' : letter;
  }
  return escaped;
}

void printOption(const CLI::Option& option) {
  std::string title;
  for (const std::string& spelling : spellingsOf(option))
    title += fmt::format("{}\\fB{}\\fR", title.empty() ? "" : ", ", roff(spelling));
  if (title.empty()) {
    title = fmt::format("\\fI{}\\fR", roff(valueNameOf(option)));
  } else if (takesValue(option)) {
    title += fmt::format(" \\fI{}\\fR", roff(valueNameOf(option)));
  }
  fmt::print(".TP\n{}\n{}\n", title, roff(descriptionOf(option)));
}

void printCommands(const CLI::App& parent, const std::string& parentName) {
  for (const CLI::App* command : subcommandsOf(parent)) {
    const std::string name = parentName + " " + command->get_name();
    fmt::print(".SS {}\n{}.\n", roff(name), roff(command->get_description()));
    for (const CLI::Option* option : optionsOf(*command)) {
      if (option != command->get_help_ptr()) printOption(*option);
    }
    if (const std::string footer = command->get_footer(); !footer.empty())
      fmt::print(".PP\n.nf\n{}\n.fi\n", roff(footer));
    printCommands(*command, name);
  }
}

// addChoices() ends an option's help with its words, after a colon.
std::vector<std::string> wordsOf(const CLI::Option& option) {
  const std::string& help = option.get_description();
  const size_t colon = help.rfind(": ");
  if (option.get_type_name() != "NAME" || colon == std::string::npos) return {};
  std::vector<std::string> words = CLI::detail::split(help.substr(colon + 1), ',');
  for (std::string& word : words) CLI::detail::trim(word);
  return words;
}

// What may follow `typed`, the whole words before the one that starts with `start`.
std::vector<std::string> candidates(const CLI::App& app, const std::vector<std::string>& typed,
                                    const std::string& start) {
  const CLI::App* command = &app;
  for (const std::string& word : typed) {
    if (word == "--") return {};
    for (const CLI::App* subcommand : subcommandsOf(*command)) {
      if (subcommand->get_name() == word) command = subcommand;
    }
  }
  std::vector<std::string> found;
  for (const CLI::Option* option : optionsOf(*command)) {
    const std::vector<std::string> spellings = spellingsOf(*option);
    if (!typed.empty() && takesValue(*option) && std::ranges::count(spellings, typed.back()) > 0)
      return wordsOf(*option);
    if (start.starts_with('-')) found.insert(found.end(), spellings.begin(), spellings.end());
    if (spellings.empty()) std::ranges::copy(wordsOf(*option), std::back_inserter(found));
  }
  for (const CLI::App* subcommand : subcommandsOf(*command)) found.push_back(subcommand->get_name());
  return found;
}

// The line comes on standard input, a word on each line, so that none of it is parsed as an option.
void complete(const CLI::App& app) {
  std::vector<std::string> typed;
  for (std::string word; std::getline(std::cin, word);) typed.push_back(word);
  if (typed.empty()) return;
  const std::string start = typed.back();
  typed.pop_back();
  for (const std::string& candidate : candidates(app, typed, start)) {
    if (candidate.starts_with(start)) fmt::print("{}\n", candidate);
  }
}

}  // namespace

void addManualCommands(CLI::App& app) {
  app.add_subcommand("manual", "Print the manual page")->group("")->callback([&app] {
    std::fputs(kPageHead, stdout);
    printCommands(app, app.get_name());
    std::fputs(kPageFoot, stdout);
  });
  app.add_subcommand("complete", "Complete the last of the words on standard input")
      ->group("")
      ->callback([&app] { complete(app); });
}

}  // namespace braid::tools
