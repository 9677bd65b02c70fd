// The --help of every subcommand, without the parser's own notation. A wrong value or combination of
// options is explained when it is typed.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

namespace braid::tools {

template <class Item>
bool isShown(const Item* item) {
  return !item->get_group().empty();
}

inline std::vector<const CLI::App*> subcommandsOf(const CLI::App& command) {
  return command.get_subcommands(isShown<CLI::App>);
}

inline std::vector<const CLI::Option*> optionsOf(const CLI::App& command) {
  return command.get_options(isShown<CLI::Option>);
}

// None for an argument that is known by its place.
inline std::vector<std::string> spellingsOf(const CLI::Option& option) {
  std::vector<std::string> spellings;
  for (const std::string& name : option.get_snames()) spellings.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) spellings.push_back("--" + name);
  return spellings;
}

inline bool takesValue(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

inline std::string valueNameOf(const CLI::Option& option) {
  if (!option.nonpositional()) {
    std::string name = option.get_name(true);
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    return name;
  }
  const std::string type = option.get_type_name();
  if (type == "INT" || type == "UINT" || type == "FLOAT") return "N";
  return type == "TEXT" || type == "ENUM" || type == "BOOLEAN" ? "VALUE" : type;
}

inline std::string descriptionOf(const CLI::Option& option) {
  const std::string& help = option.get_description();
  if (option.get_required() && option.nonpositional()) return help + " (required)";
  const std::string preset = takesValue(option) ? option.get_default_str() : "";
  return preset.empty() ? help : fmt::format("{} (default {})", help, preset);
}

namespace help {

constexpr size_t kIndent = 26;
constexpr size_t kWidth = 80;

inline std::string row(const std::string& title, const std::string& text) {
  std::string done;
  std::string line = "  " + title + " ";
  bool mustBreak = line.size() >= kIndent;
  std::istringstream words(text);
  for (std::string word; words >> word; mustBreak = false) {
    if (mustBreak || (line.size() > kIndent && line.size() + 1 + word.size() > kWidth)) {
      done += CLI::detail::rtrim(line) + "\n";
      line.clear();
    }
    line = fmt::format("{:{}} {}", line, kIndent - 1, word);
  }
  return done + line + "\n";
}

inline std::string titleOf(const CLI::Option& option) {
  if (!option.nonpositional()) return valueNameOf(option);
  return CLI::detail::join(spellingsOf(option), ", ") + (takesValue(option) ? " " + valueNameOf(option) : "");
}

inline std::string usageOf(const CLI::App& command, const std::string& name) {
  std::string usage = "Usage: " + name + (subcommandsOf(command).empty() ? " [OPTIONS]" : " SUBCOMMAND ...");
  for (const CLI::Option* option : optionsOf(command)) {
    const bool isArgument = !option->nonpositional();
    const std::string title =
        titleOf(*option) + (isArgument && option->get_items_expected_max() > 1 ? "..." : "");
    if (option->get_required()) {
      usage += " " + title;
    } else if (isArgument) {
      usage += " [" + title + "]";
    }
  }
  return usage;
}

inline std::string pageOf(const CLI::App& command, const std::string& name) {
  std::string page = fmt::format("{}\n\n{}\n", command.get_description(), usageOf(command, name));
  const auto addSection = [&](const std::string& heading, const std::string& rows) {
    if (!rows.empty()) page += fmt::format("\n{}:\n{}", heading, rows);
  };
  std::string subcommands;
  for (const CLI::App* subcommand : subcommandsOf(command))
    subcommands += row(subcommand->get_name(), subcommand->get_description());
  addSection("Subcommands", subcommands);

  std::vector<std::string> headings = command.get_groups();
  headings.insert(headings.begin(), "Arguments");
  for (const std::string& heading : headings) {
    std::string rows;
    for (const CLI::Option* option : optionsOf(command)) {
      if (heading == (option->nonpositional() ? option->get_group() : headings.front()))
        rows += row(titleOf(*option), descriptionOf(*option));
    }
    addSection(heading, rows);
  }
  if (const std::string footer = command.get_footer(); !footer.empty()) page += "\n" + footer + "\n";
  if (!subcommands.empty()) page += fmt::format("\nEach has its own help: {} SUBCOMMAND --help\n", name);
  return page;
}

// CLI11 appends these to the value's name, and tells their number only by throwing.
inline void hideValidators(CLI::Option& option) {
  try {
    for (int index = 0; option.get_type_name().find(':') != std::string::npos; ++index)
      option.get_validator(index)->description("");
  } catch (const CLI::OptionNotFound&) {
    return;  // The colon is the name's own, as in HOST:PORT.
  }
}

}  // namespace help

// For `command` and all below it. Call it once they have all their options.
inline void usePlainHelp(CLI::App& command) {
  command.formatter_fn([](const CLI::App* shown, const std::string& name, CLI::AppFormatMode) {
    return help::pageOf(*shown, name);
  });
  for (CLI::Option* option : command.get_options()) help::hideValidators(*option);
  for (CLI::App* subcommand : command.get_subcommands(isShown<CLI::App>)) usePlainHelp(*subcommand);
}

}  // namespace braid::tools
