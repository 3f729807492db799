// Words and lists that people type. urxe takes them in any letter case.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace urxe {

// Of ASCII letters only, whatever the host program's locale: in a Turkish one, tolower('I') != 'i'.
inline std::string lower_case(std::string_view word) {
    std::string lower(word);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') {
            letter = static_cast<char>(letter - 'A' + 'a');
        }
    }
    return lower;
}

// The parts of `text` between any of the `separators`, without the empty ones.
inline std::vector<std::string> split_at(std::string_view text, std::string_view separators) {
    std::vector<std::string> parts;
    for (std::size_t start = 0; start < text.size();) {
        const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
        if (end > start) {
            parts.emplace_back(text.substr(start, end - start));
        }
        start = end + 1;
    }
    return parts;
}

// The items of a list, separated by white space or commas.
inline std::vector<std::string> split_list(std::string_view list) {
    return split_at(list, " \t\r\n,");
}

}  // namespace urxe
