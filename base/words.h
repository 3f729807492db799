// Words that people type, which urxe takes in any letter case.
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

// The items of a list, between which stand white space or commas.
inline std::vector<std::string> split_list(std::string_view list) {
    std::vector<std::string> items;
    for (std::size_t start = 0; start < list.size();) {
        const std::size_t end = std::min(list.find_first_of(" \t\r\n,", start), list.size());
        if (end > start) {
            items.emplace_back(list.substr(start, end - start));
        }
        start = end + 1;
    }
    return items;
}

}  // namespace urxe
