// Kinds of option that several subcommands take: words from a list, sizes and numbers.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "tools/common/byte_size.h"

namespace braid::tools {

template <class T>
using Choices = std::vector<std::pair<std::string, std::vector<T>>>;

// So that all-reduce, all_reduce and AllReduce are one word.
inline std::string normalized(const std::string& word) {
  std::string letters;
  for (const unsigned char letter : word) {
    if (std::isalnum(letter)) letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

template <class T>
std::string listOf(const Choices<T>& choices) {
  std::string list;
  for (const auto& [name, values] : choices) list += (list.empty() ? "" : ", ") + name;
  return list;
}

// The values that the words stand for, each once.
template <class T>
std::vector<T> choose(const char* option, const std::vector<std::string>& words, const Choices<T>& choices) {
  std::vector<T> chosen;
  for (const std::string& word : words) {
    const auto found = std::ranges::find(choices, normalized(word),
                                         [](const auto& entry) { return normalized(entry.first); });
    if (found == choices.end()) {
      throw CLI::ValidationError(option,
                                 fmt::format("this command has no '{}'; it has {}", word, listOf(choices)));
    }
    for (const T& value : found->second) {
      if (std::ranges::find(chosen, value) == chosen.end()) chosen.push_back(value);
    }
  }
  return chosen;
}

template <class T>
Choices<T> withAll(Choices<T> choices) {
  std::vector<T> all;
  for (const auto& [name, values] : choices) all.push_back(values.front());
  choices.emplace_back("all", all);
  return choices;
}

template <class T, class Store>
CLI::Option* addChoices(CLI::App& command, const char* name, const std::string& help,
                        const Choices<T>& choices, const Store& store) {
  const auto parse = [=](const std::vector<std::string>& words) { store(choose(name, words, choices)); };
  return command.add_option_function<std::vector<std::string>>(name, parse, help + ": " + listOf(choices))
      ->type_name("NAME")
      ->delimiter(',');
}

template <class T, class Store>
void addChoice(CLI::App& command, const char* name, const std::string& help, const Choices<T>& choices,
               const Store& store) {
  const auto parse = [=](const std::string& word) { store(choose(name, {word}, choices)); };
  command.add_option_function<std::string>(name, parse, help + ": " + listOf(choices))->type_name("NAME");
}

inline void addSize(CLI::App& command, const char* names, size_t& bytes, const char* help,
                    size_t maximum = size_t{1} << 30) {
  const auto parse = [names, &bytes, maximum](const std::string& text) {
    try {
      bytes = parseByteSize(text);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(names, error.what());
    }
    if (bytes == 0 || bytes > maximum) {
      throw CLI::ValidationError(names, fmt::format("sizes run from 1 B to {}", formatByteSize(maximum)));
    }
  };
  command.add_option_function<std::string>(names, parse, help)
      ->type_name("SIZE")
      ->default_str(bytes == 0 ? "" : formatByteSize(bytes));
}

inline CLI::Option* addNumber(CLI::App& command, const char* names, int& value, int minimum, int maximum,
                              const char* help) {
  return command.add_option(names, value, help)->check(CLI::Range(minimum, maximum))->capture_default_str();
}

}  // namespace braid::tools
