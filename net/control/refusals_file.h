// A process keeps the explanations that it holds back in a file in memory, one on each line.
#pragma once

namespace urxe {

inline constexpr const char* refusals_file_name = "urxe-refusals";

}  // namespace urxe
