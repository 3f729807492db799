// Words that people type, which urxe takes in any letter case.
#pragma once

#include <string>
#include <string_view>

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

}  // namespace urxe
